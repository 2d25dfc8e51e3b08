/* A stub of our own, started for one command. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "support/error.h"

/* Start ptstub (beside our executable, or else on PATH) with @command deferred, under the signal
 * @mask. Returns our end of its socket, or a negative errno.
 */
int local_stub_start(const char *engine, char *const *command, const sigset_t *mask, pid_t *pid,
                     struct error *error);

/* Wait for it to end, which it does when the socket is closed. True if it ended with an error of
 * its own, which it has then explained.
 */
bool local_stub_finish(pid_t pid);
