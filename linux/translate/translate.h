/* The engine that runs a program from a translated copy of its code, which logs its path. */
#pragma once

#include "linux/engine.h"

extern const struct engine translate_engine;
