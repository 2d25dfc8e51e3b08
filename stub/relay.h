/* Carries a launched program's terminal output to LLDB, which shows it in its console. */
#pragma once

#include "stub/session.h"

/* Output can be sent only while the program runs. Watch for it then, if @wanted. */
void relay_watch(struct session *session, bool wanted);

/* Send what the program has written so far. */
void relay_flush(struct session *session);
