// The library that is preloaded into each launcher, so that it stands between native code and the C library.
// It declares what it uses, because a guest has no headers to build it with.

typedef unsigned long size_t;

void *dlsym(void *, const char *);
int pthread_mutex_lock(void *);
int pthread_mutex_unlock(void *);
int strcmp(const char *, const char *);
char *strstr(const char *, const char *);

// NEXT(name) is the C library's function of that name, looked up at its first use.
#define DECLARE_NEXT(name) static long (*next_##name)()
#define NEXT(name) (next_##name ? next_##name : (next_##name = dlsym((void *)-1, #name)))
#define CALLER __builtin_return_address(0)

typedef struct { long opaque[5]; } mutex;

// watch.c
int fireworks_watching(void);
const char *fireworks_file_of(void *code);
int fireworks_is_foreign(const char *file);
void fireworks_stop_watching(void);

// draws.c
int fireworks_has_drawn(const char *file);
