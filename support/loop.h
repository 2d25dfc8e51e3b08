/* An epoll loop: the one place where the stub waits. */
#pragma once

#include "support/base.h"

struct watch {
	int fd; /* borrowed */
	void (*ready)(struct watch *watch);
	uint32_t events; /* what it is registered for */
};

struct loop {
	int fd;
};

/* Returns 0 or a negative errno. */
int loop_init(struct loop *loop);
void loop_free(struct loop *loop);

/* Wait for these epoll @events from now on; 0 ends the watch. Returns 0 or a negative errno. */
int loop_watch(struct loop *loop, struct watch *watch, uint32_t events);

/* Run one ready watch. Unless @block, return at once if there is none. */
void loop_turn(struct loop *loop, bool block);
