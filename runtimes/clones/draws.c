// Notes which libraries draw entropy from the kernel before the snapshot, and tells the Python launcher of the
// interpreter's own draws.
#include "preload.h"

enum { MAX_DRAWERS = 1024, SYS_GETRANDOM = 318, GRND_INSECURE = 4 };

char *strdup(const char *);
DECLARE_NEXT(syscall);
DECLARE_NEXT(getrandom);
DECLARE_NEXT(getentropy);
DECLARE_NEXT(open);
DECLARE_NEXT(open64);
DECLARE_NEXT(fopen);
DECLARE_NEXT(fopen64);

static mutex lock;
// The launcher reads these files' names, up to the first null.
const char *fireworks_drawers[MAX_DRAWERS + 1];
// The Python launcher sets this, and finds the line itself. It gets a size in bytes, or else the generator drawn from.
void (*fireworks_on_draw)(size_t size, void *generator);

static const char **entry_for(const char *file) {
	const char **entry = fireworks_drawers;
	while (*entry && strcmp(*entry, file) != 0) entry++;
	return entry;
}

int fireworks_has_drawn(const char *file) { return *entry_for(file) != 0; }

static void note(void *caller, size_t size, unsigned flags) {
	// Rust's standard library asks for insecure bytes, and only to salt its hash tables.
	if (flags & GRND_INSECURE || !fireworks_watching()) return;
	const char *file = fireworks_file_of(caller);
	if (fireworks_is_foreign(file)) {
		pthread_mutex_lock(&lock);
		const char **entry = entry_for(file);
		if (!*entry && entry < fireworks_drawers + MAX_DRAWERS) *entry = strdup(file);
		pthread_mutex_unlock(&lock);
	} else if (fireworks_on_draw && file && (!*file || strstr(file, "/libpython") || (!size && strstr(file, "/libpypy")))) {
		// On PyPy the launcher needs only the opening of a device from here.
		fireworks_on_draw(size, 0);
	}
}

long syscall(long number, long a, long b, long c, long d, long e, long f) {
	// A draw of no bytes only asks whether the call exists.
	if (number == SYS_GETRANDOM && b != 0) note(CALLER, b, c);
	return NEXT(syscall)(number, a, b, c, d, e, f);
}

long getrandom(void *buffer, size_t size, unsigned flags) {
	if (size != 0) note(CALLER, size, flags);
	return NEXT(getrandom)(buffer, size, flags);
}

long getentropy(void *buffer, size_t size) {
	note(CALLER, size, 0);
	return NEXT(getentropy)(buffer, size);
}

// This is std::random_device, which would otherwise ask the processor unseen.
unsigned _ZNSt13random_device9_M_getvalEv(void *device) {
	unsigned value;
	note(CALLER, sizeof value, 0);
	NEXT(getentropy)(&value, sizeof value);
	return value;
}

#define NOTE_DEVICES(name) \
	long name(const char *path, long a, long b) { \
		if (fireworks_watching() && path && (!strcmp(path, "/dev/urandom") || !strcmp(path, "/dev/random"))) note(CALLER, 0, 0); \
		return NEXT(name)(path, a, b); \
	}

NOTE_DEVICES(open)
NOTE_DEVICES(open64)
NOTE_DEVICES(fopen)
NOTE_DEVICES(fopen64)

// The Python launcher puts these two in the place of the methods of `_random.Random`, and keeps the originals here.
#define NOTE_METHOD(name) \
	void *(*fireworks_original_##name)(void *, void *); \
	void *fireworks_noted_##name(void *generator, void *argument) { \
		if (fireworks_watching()) fireworks_on_draw(0, generator); \
		return fireworks_original_##name(generator, argument); \
	}

NOTE_METHOD(random)
NOTE_METHOD(getrandbits)
