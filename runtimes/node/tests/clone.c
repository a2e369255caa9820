// Preloaded into a launcher, this copies it as a snapshot would. When the file named by CLONE_MARK exists, the next read
// of the control descriptor forks CLONES times, one child after another, and each child goes on as the launcher.
// Every copy reports the same process ID, as in a VM, which keeps OpenSSL from noticing and reseeding by itself.
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t original;
static int cloned;

pid_t getpid(void) {
	if (!original) original = syscall(SYS_getpid);
	return original;
}

// V8 asks for its heap to be left out of a fork.
int madvise(void *start, size_t length, int advice) {
	return advice == MADV_DONTFORK ? 0 : syscall(SYS_madvise, start, length, advice);
}

ssize_t read(int fd, void *buffer, size_t length) {
	if (fd == 3 && !cloned && access(getenv("CLONE_MARK"), F_OK) == 0) {
		cloned = 1;
		for (int left = atoi(getenv("CLONES")); fork() != 0;) {
			wait(0);
			if (--left == 0) _exit(0);
			// Tells the test that the last clone is gone, with a frame that has only a type.
			static const char frame[32] = {[20] = 'n', 'e', 'x', 't'};
			write(3, frame, sizeof frame);
		}
	}
	return syscall(SYS_read, fd, buffer, length);
}
