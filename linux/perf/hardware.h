/* The engine that uses the processor's Intel PT, through the kernel's perf events. */
#pragma once

#include "linux/engine.h"

extern const struct engine hardware_engine;
