// Notes whether the process has turned to the network. The launcher on PyPy repeats a warm-up only until it has.
#include "preload.h"

enum { AF_UNIX = 1 };

// Both begin with what matters here.
struct address { unsigned short family; };
struct message { struct address *to; };

DECLARE_NEXT(connect);
DECLARE_NEXT(sendto);
DECLARE_NEXT(sendmsg);

int fireworks_contacts;

static void note(const struct address *to) {
	if (to && to->family != AF_UNIX) fireworks_contacts = 1;
}

int connect(int socket, const struct address *to, unsigned size) {
	note(to);
	return NEXT(connect)(socket, to, size);
}

long sendto(int socket, const void *data, size_t length, int flags, const struct address *to, unsigned size) {
	if (size) note(to);
	return NEXT(sendto)(socket, data, length, flags, to, size);
}

long sendmsg(int socket, const struct message *message, int flags) {
	if (message) note(message->to);
	return NEXT(sendmsg)(socket, message, flags);
}
