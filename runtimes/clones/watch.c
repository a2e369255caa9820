// Says whether an action is loading for a snapshot, and whose code has made a call.
#include "preload.h"

struct link_map { size_t base; const char *name; };
struct dl_find_object { size_t flags; void *start, *end; struct link_map *map; size_t rest[8]; };

int _dl_find_object(void *, struct dl_find_object *);
char *strdup(const char *);
DECLARE_NEXT(getpid);

static int watched;
static const char *runtime;

// The launcher calls this before it loads an action that is to be snapshotted. The folder holds the interpreter.
void fireworks_watch(const char *folder) {
	runtime = strdup(folder);
	watched = NEXT(getpid)();
}

void fireworks_stop_watching(void) { watched = 0; }

// A child that the action forks is not watched.
int fireworks_watching(void) { return watched && watched == (int)NEXT(getpid)(); }

// The file is empty for the interpreter's program, and null for generated code or a library that has been unloaded.
// Unlike dladdr this takes no lock, so a signal handler or an allocator may be the caller.
const char *fireworks_file_of(void *code) {
	struct dl_find_object found;
	return _dl_find_object(code, &found) == 0 ? found.map->name : 0;
}

static int is_under(const char *file, const char *folder) { return strstr(file, folder) == file; }

// A foreign library is a package's or the action's. The launcher knows what the others need.
int fireworks_is_foreign(const char *file) {
	if (!file || !*file) return 0;
	return strstr(file, "/site-packages/") || !(is_under(file, runtime) || is_under(file, "/lib/") || is_under(file, "/usr/lib/"));
}
