#include "support/loop.h"

#include <errno.h>
#include <sys/epoll.h>

#include "support/file.h"

int loop_init(struct loop *loop)
{
	loop->fd = epoll_create1(EPOLL_CLOEXEC);
	return loop->fd < 0 ? -errno : 0;
}

void loop_free(struct loop *loop)
{
	close_fd(&loop->fd);
}

int loop_watch(struct loop *loop, struct watch *watch, uint32_t events)
{
	int operation = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (events == watch->events)
		return 0;
	if (epoll_ctl(loop->fd, operation, watch->fd,
	              &(struct epoll_event){ .events = events, .data.ptr = watch }) < 0)
		return -errno;
	watch->events = events;
	return 0;
}

void loop_turn(struct loop *loop, bool block)
{
	struct epoll_event event;

	/* One at a time, so that a callback may free other watches. The kernel takes turns. */
	if (epoll_wait(loop->fd, &event, 1, block ? -1 : 0) == 1) {
		struct watch *watch = event.data.ptr;

		watch->ready(watch);
	}
}
