#include "support/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct error *error, int code, bool describe_code, const char *format, ...)
{
	struct error fresh = { .code = code };
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(fresh.text, sizeof(fresh.text), format, arguments);
	va_end(arguments);
	if (describe_code) {
		size_t used = strlen(fresh.text);

		snprintf(fresh.text + used, sizeof(fresh.text) - used, ": %s", strerror(code));
	}
	*error = fresh;
}
