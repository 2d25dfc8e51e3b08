/* The last functions that a thread went through. */
#pragma once

#include "client/bundle/bundle.h"

/* Append them, one to a line and oldest first, for the thread of @process that got the signal.
 * Returns 0 or a negative errno.
 */
int last_functions_describe(const struct bundle *bundle, const struct process *process,
                            struct buf *out, struct error *error);
