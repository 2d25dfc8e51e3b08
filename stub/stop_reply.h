/* Telling a debugger why something stopped. */
#pragma once

#include "stub/session.h"

/* Append the stop reply for @stop. */
void stop_format(struct session *session, const struct stop *stop, struct buf *out);

/* The last reported stop of the stopped @thread; STOP_NONE if it had no reason of its own. */
struct stop stop_of_thread(struct thread *thread);

/* Append the reply for that stop, and select the thread as an all-stop reply does. */
void stop_format_thread(struct session *session, struct thread *thread, struct buf *out);

/* Non-stop: append the next queued report, or OK if there is none. */
void stop_format_next(struct session *session, struct buf *out);

/* Append LLDB's jThreadsInfo reply, unescaped. */
void stop_format_all(struct session *session, struct buf *out);

/* Send the stop that the debugger waits for, or a notification. False if there is none. */
bool stop_report_if_ready(struct session *session);
