// The launcher's Node-API addon: it reseeds OpenSSL, counts libuv's requests, and passes on the functions of ../clones.
// It declares what it uses, so that building it needs no headers: the node process supplies every symbol.

typedef void *napi_env, *napi_value, *napi_callback_info;
typedef napi_value (*napi_callback)(napi_env, napi_callback_info);
typedef unsigned long size_t;

int napi_create_function(napi_env, const char *, size_t, napi_callback, void *, napi_value *);
int napi_set_named_property(napi_env, napi_value, const char *, napi_value);
int napi_get_cb_info(napi_env, napi_callback_info, size_t *, napi_value *, napi_value *, void **);
int napi_get_value_string_utf8(napi_env, napi_value, char *, size_t, size_t *);
int napi_get_boolean(napi_env, _Bool, napi_value *);
int napi_create_array(napi_env, napi_value *);
int napi_create_string_utf8(napi_env, const char *, size_t, napi_value *);
int napi_set_element(napi_env, napi_value, unsigned, napi_value);
int napi_create_uint32(napi_env, unsigned, napi_value *);
// The public start of libuv's uv_loop_t.
struct loop { void *data; unsigned active_handles; void *handle_queue[2]; unsigned active_requests; };
int napi_get_uv_event_loop(napi_env, struct loop **);
int RAND_poll(void);
int RAND_status(void);

void fireworks_watch(const char *);
int fireworks_before_snapshot(int);
void fireworks_after_restore(void);
extern const char *fireworks_drawers[];

static const size_t TO_THE_NULL = -1;

static napi_value boolean(napi_env env, _Bool value) {
	napi_value result = 0;
	napi_get_boolean(env, value, &result);
	return result;
}

// RAND_poll reseeds the primary generator. Every thread's generators notice, and reseed before their next draw.
static napi_value reseed(napi_env env, napi_callback_info info) { return boolean(env, RAND_poll() == 1 && RAND_status() == 1); }

static napi_value watch(napi_env env, napi_callback_info info) {
	char folder[4096] = "";
	size_t count = 1;
	napi_value argument = 0;
	napi_get_cb_info(env, info, &count, &argument, 0, 0);
	napi_get_value_string_utf8(env, argument, folder, sizeof folder, 0);
	fireworks_watch(folder);
	return 0;
}

static napi_value drawers(napi_env env, napi_callback_info info) {
	napi_value files = 0, file = 0;
	napi_create_array(env, &files);
	for (unsigned at = 0; fireworks_drawers[at]; at++) {
		napi_create_string_utf8(env, fireworks_drawers[at], TO_THE_NULL, &file);
		napi_set_element(env, files, at, file);
	}
	return files;
}

// Node.js lists only some of libuv's requests: not those of zlib, of crypto or of other addons.
static napi_value requests(napi_env env, napi_callback_info info) {
	struct loop *loop = 0;
	napi_value count = 0;
	napi_get_uv_event_loop(env, &loop);
	napi_create_uint32(env, loop->active_requests, &count);
	return count;
}

// Node.js always has several threads.
static napi_value beforeSnapshot(napi_env env, napi_callback_info info) { return boolean(env, fireworks_before_snapshot(0)); }

static napi_value afterRestore(napi_env env, napi_callback_info info) {
	fireworks_after_restore();
	return 0;
}

static void export(napi_env env, napi_value exports, const char *name, napi_callback callback) {
	napi_value function = 0;
	napi_create_function(env, name, TO_THE_NULL, callback, 0, &function);
	napi_set_named_property(env, exports, name, function);
}

napi_value napi_register_module_v1(napi_env env, napi_value exports) {
	export(env, exports, "reseed", reseed);
	export(env, exports, "watch", watch);
	export(env, exports, "drawers", drawers);
	export(env, exports, "requests", requests);
	export(env, exports, "beforeSnapshot", beforeSnapshot);
	export(env, exports, "afterRestore", afterRestore);
	return exports;
}
