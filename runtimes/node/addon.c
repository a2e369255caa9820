// A Node-API addon whose one export, reseed(), gives OpenSSL new entropy from the kernel and says whether that worked.
// It declares what it uses, so that building it needs no headers: the node process supplies every symbol.

typedef void *napi_env, *napi_value, *napi_callback_info;
typedef napi_value (*napi_callback)(napi_env, napi_callback_info);

int napi_create_function(napi_env, const char *, unsigned long, napi_callback, void *, napi_value *);
int napi_get_boolean(napi_env, _Bool, napi_value *);
int RAND_poll(void);
int RAND_status(void);

// RAND_poll reseeds the primary generator. Every thread's generators notice, and reseed before their next draw.
static napi_value reseed(napi_env env, napi_callback_info info) {
	napi_value worked = 0;
	napi_get_boolean(env, RAND_poll() == 1 && RAND_status() == 1, &worked);
	return worked;
}

napi_value napi_register_module_v1(napi_env env, napi_value exports) {
	napi_value function = 0;
	napi_create_function(env, "reseed", 6, reseed, 0, &function);
	return function;
}
