/* A Node-API addon whose export is the number 42. It declares what it uses, so that it needs no headers. */
int napi_create_int32(void *env, int value, void **result);

void *napi_register_module_v1(void *env, void *exports) {
	void *answer;
	napi_create_int32(env, 42, &answer);
	return answer;
}
