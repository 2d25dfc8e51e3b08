/* Finds the file that holds a module's symbols and debug information. */
#pragma once

#include "client/symbols/symbols.h"

/* Open it as @binary's debug file, if there is one. Those of another build are reported. */
void debug_file_find(struct binary *binary, const struct module *module);
