/* Recorded processes that no debugger has: following their forks, stopping them at a crash, and
 * letting go of those that cannot work under ptrace.
 */
#pragma once

#include "stub/control.h"

/* Record the newly forked @child as its @parent is. False if it cannot be. */
bool unattended_follow(struct control *control, const struct inferior *parent,
                       struct inferior *child);

/* The task has stopped for @event. True if it is to stay stopped, with nothing more to do. */
bool unattended_event(struct control *control, struct task *task, const struct event *event);

/* Move on those that had to become still first. */
void unattended_settle(struct control *control);

/* Let the held process have its signal. */
void unattended_deliver(struct control *control, struct inferior *inferior);

/* The task whose signal the process is held at, or NULL. */
struct task *unattended_culprit(const struct inferior *inferior);
