/* Which of a recorded program's descendants are worth keeping once they have ended. */
#pragma once

#include "stub/collector.h"

/* Of those that exited with a failure or were released, so many of the latest are kept. */
#define RECENT_FAILURES 16

/* The recorded @process was forked by @parent. */
void retention_note_child(struct collector *collector, struct process *process, pid_t parent);

/* @subject has just ended, and may be freed. */
void retention_judge(struct collector *collector, struct subject *subject);

/* Discard what is not worth keeping, unless a snapshot may still list it. */
void retention_sweep(struct collector *collector);
