// Makes a clone look like a forked child to native libraries. They tell a fork in three ways: by a new process ID, by
// their fork handlers, and by memory that the kernel wipes in a child. A real fork would end the action's threads, and
// would copy the page tables in every clone.
#include "preload.h"

enum { MAX_HANDLERS = 256, MAX_WIPED = 256, SYS_PAUSE = 34, SIG_SETMASK = 2, MADV_DONTNEED = 4 };
// CLONE_VM, CLONE_FS, CLONE_FILES, CLONE_SIGHAND and CLONE_THREAD
enum { AS_THREAD = 0x10f00 };

typedef void (*handler)(void);
typedef struct { long bits[16]; } signals;

int clone(int (*)(void *), void *, int, void *);
int sigfillset(signals *);
int pthread_sigmask(int, const signals *, signals *);
int madvise(void *, size_t, int);
void *fopen(const char *, const char *);
long getline(char **, size_t *, void *);
int fclose(void *);
void free(void *);
size_t strtoul(const char *, char **, int);
DECLARE_NEXT(getpid);
DECLARE_NEXT(syscall);
DECLARE_NEXT(__register_atfork);

static mutex lock;
static struct { handler prepare, child; int runs; } handlers[MAX_HANDLERS];
static struct { size_t start, end; } wiped[MAX_WIPED];
static int handler_count, wiped_count;

// The ID that loading sees, or 0 if nothing has asked. It is the ID of an idle thread, which signals and /proc take in
// the place of the process's. So an ID that was saved at load still works in a clone, where getpid tells the truth.
int fireworks_alias;

static int idle(void *unused) {
	for (;;) next_syscall(SYS_PAUSE);
}

// The C library does not know of the thread, since pthread_create cannot be called from all the places that getpid can.
int fireworks_pid_at_load(void) {
	static char stack[4096] __attribute__((aligned(16)));
	signals all, before;
	if (!fireworks_watching()) return NEXT(getpid)();
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_mutex_lock(&lock);
	if (fireworks_alias <= 0 && NEXT(syscall)) fireworks_alias = clone(idle, stack + sizeof stack, AS_THREAD, 0);
	pthread_mutex_unlock(&lock);
	pthread_sigmask(SIG_SETMASK, &before, 0);
	return fireworks_alias > 0 ? fireworks_alias : NEXT(getpid)();
}

int getpid(void) {
	return fireworks_watching() && fireworks_is_foreign(fireworks_file_of(CALLER)) ? fireworks_pid_at_load() : NEXT(getpid)();
}

// This is what pthread_atfork calls.
int __register_atfork(handler prepare, handler parent, handler child, void *library) {
	if (child && fireworks_watching() && fireworks_is_foreign(fireworks_file_of(child))) {
		int at;
		pthread_mutex_lock(&lock);
		if ((at = handler_count) < MAX_HANDLERS) handler_count++;
		pthread_mutex_unlock(&lock);
		if (at < MAX_HANDLERS) handlers[at].prepare = prepare, handlers[at].child = child;
	}
	return NEXT(__register_atfork)(prepare, parent, child, library);
}

static void find_wiped(void) {
	void *maps = fopen("/proc/self/smaps", "re");
	char *line = 0, *rest;
	for (size_t room = 0; wiped_count < MAX_WIPED && getline(&line, &room, maps) > 0;) {
		size_t start = strtoul(line, &rest, 16);
		if (*rest == '-') {
			wiped[wiped_count].start = start;
			wiped[wiped_count].end = strtoul(rest + 1, 0, 16);
		} else if (strstr(line, "VmFlags:") == line && strstr(line, " wf")) {
			wiped_count++;
		}
	}
	free(line);
	fclose(maps);
}

// Does what comes before a fork, and says whether a clone has to call fireworks_after_restore.
//
// A child's handler takes its library's threads for gone, and may free what they use. So unless the process has only one
// thread, handlers run only for libraries that have drawn entropy, which keep a snapshot only if packages.tsv lists them.
int fireworks_before_snapshot(int single_threaded) {
	int running = 0;
	for (int at = handler_count - 1; at >= 0; at--) {
		const char *file = fireworks_file_of(handlers[at].child);
		running += handlers[at].runs = file && (single_threaded || fireworks_has_drawn(file));
		if (handlers[at].runs && handlers[at].prepare) handlers[at].prepare();
	}
	find_wiped();
	if (running || wiped_count || fireworks_alias) return 1;
	fireworks_stop_watching();
	return 0;
}

void fireworks_after_restore(void) {
	fireworks_stop_watching();
	for (int at = 0; at < wiped_count; at++) madvise((void *)wiped[at].start, wiped[at].end - wiped[at].start, MADV_DONTNEED);
	for (int at = 0; at < handler_count; at++) {
		if (handlers[at].runs) handlers[at].child();
	}
}
