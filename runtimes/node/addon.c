// The launcher's Node-API addon: what it needs of OpenSSL, libuv, V8, inotify and the preloaded library (../clones).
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
int napi_get_value_bool(napi_env, napi_value, _Bool *);
int napi_create_external_arraybuffer(napi_env, void *, size_t, void *, void *, napi_value *);
int napi_create_typedarray(napi_env, int, size_t, napi_value, size_t, napi_value *);
void *memcpy(void *, const void *, size_t);
void *memmem(const void *, size_t, const void *, size_t);
int malloc_trim(size_t);
int inotify_init1(int);
int inotify_add_watch(int, const char *, unsigned);
int ioctl(int, unsigned long, ...);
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

static napi_value argument(napi_env env, napi_callback_info info) {
	size_t count = 1;
	napi_value first = 0;
	napi_get_cb_info(env, info, &count, &first, 0, 0);
	return first;
}

static napi_value watch(napi_env env, napi_callback_info info) {
	char folder[4096] = "";
	napi_get_value_string_utf8(env, argument(env, info), folder, sizeof folder, 0);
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

// The C library keeps what a compiler has freed, and a snapshot would hold it.
static napi_value trim(napi_env env, napi_callback_info info) { return boolean(env, malloc_trim(0)); }

// Node.js always has several threads.
static napi_value beforeSnapshot(napi_env env, napi_callback_info info) { return boolean(env, fireworks_before_snapshot(0)); }

static napi_value afterRestore(napi_env env, napi_callback_info info) {
	fireworks_after_restore();
	return 0;
}

// v8::JitCodeEvent, v8::Isolate::GetCurrent and v8::Isolate::SetJitCodeEventHandler, which are the same from V8 10.2 to 13.6.
struct code_event { int type, code_type; void *start; size_t size; void *script, *user_data, *wasm; const char *name; size_t length; };
void *_ZN2v87Isolate10GetCurrentEv(void);
void _ZN2v87Isolate22SetJitCodeEventHandlerENS_19JitCodeEventOptionsEPFvPKNS_12JitCodeEventEE(void *, int, void (*)(struct code_event *));
enum { CODE_ADDED = 0, BYTE_CODE = 0, UINT8_ARRAY = 1 };

static unsigned char news;
static size_t logged;
static char compiles[1 << 20];

// V8 finishes bytecode only on the main thread. Evaluated code has no file, and so no name that a snapshot could use.
static void note_compile(struct code_event *event) {
	if (event->type != CODE_ADDED || event->code_type != BYTE_CODE || logged + event->length >= sizeof compiles) return;
	if (!memmem(event->name, event->length, "/", 1) && !memmem(event->name, event->length, " node:", 6)) return;
	memcpy(compiles + logged, event->name, event->length);
	logged += event->length;
	compiles[logged++] = '\n';
	news = 1;
}

static napi_value logCompiles(napi_env env, napi_callback_info info) {
	_Bool on = 0;
	napi_get_value_bool(env, argument(env, info), &on);
	_ZN2v87Isolate22SetJitCodeEventHandlerENS_19JitCodeEventOptionsEPFvPKNS_12JitCodeEventEE(_ZN2v87Isolate10GetCurrentEv(), 0, on ? note_compile : 0);
	return 0;
}

static napi_value takeCompiles(napi_env env, napi_callback_info info) {
	napi_value lines = 0;
	napi_create_string_utf8(env, compiles, logged, &lines);
	logged = 0;
	return lines;
}

// Unlike fs.watch, this can be asked at once. The events are never read, so one change counts for good.
enum { IN_CLOEXEC = 0x80000, IN_ANY_CHANGE = 0xfc6, FIONREAD = 0x541b };
static int changes = -1;

static napi_value watchFolder(napi_env env, napi_callback_info info) {
	char folder[4096] = "";
	napi_get_value_string_utf8(env, argument(env, info), folder, sizeof folder, 0);
	if (changes < 0) changes = inotify_init1(IN_CLOEXEC);
	return boolean(env, inotify_add_watch(changes, folder, IN_ANY_CHANGE) >= 0);
}

static napi_value foldersChanged(napi_env env, napi_callback_info info) {
	int bytes = 0;
	return boolean(env, ioctl(changes, FIONREAD, &bytes) != 0 || bytes > 0);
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
	export(env, exports, "trim", trim);
	export(env, exports, "requests", requests);
	export(env, exports, "beforeSnapshot", beforeSnapshot);
	export(env, exports, "afterRestore", afterRestore);
	export(env, exports, "logCompiles", logCompiles);
	export(env, exports, "takeCompiles", takeCompiles);
	export(env, exports, "watchFolder", watchFolder);
	export(env, exports, "foldersChanged", foldersChanged);
	napi_value memory = 0, flag = 0;
	napi_create_external_arraybuffer(env, &news, 1, 0, 0, &memory);
	napi_create_typedarray(env, UINT8_ARRAY, 1, memory, 0, &flag);
	napi_set_named_property(env, exports, "news", flag);
	return exports;
}
