/* Tells the runtime's code from the program's, so that stories and crash signatures agree. */
#pragma once

#include "client/symbols/symbols.h"

/* @patterns have the wildcards of a shell, and spaces between them. */
bool fits_any(const char *text, const char *patterns);

/* Whether it is a stub, or in a shared library of a language or a sanitizer. Reads no lines. */
bool function_is_runtime(const struct function *function);
