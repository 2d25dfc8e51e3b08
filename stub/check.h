/* ptstub --check */
#pragma once

#include "linux/engine.h"

/* Print which engines work. Returns the exit status: 0 if @wanted does, or with NULL, any. */
int check_engines(const struct engine *wanted, bool as_json);
