/* Messages for people, one line each. Control characters in them are shown as escapes. */
#pragma once

#include "support/base.h"

/* "PROGRAM: text" on stderr. */
void log_message(const char *format, ...) PRINTF_LIKE(1, 2);

/* The text alone on stderr, for lines whose form other tools depend on. */
void log_plain(const char *format, ...) PRINTF_LIKE(1, 2);

/* Send debug lines to @fd, or nowhere if it is negative. The caller keeps @fd open. */
void log_set_debug(int fd);
bool log_debugging(void);
void log_debug(const char *format, ...) PRINTF_LIKE(1, 2);
