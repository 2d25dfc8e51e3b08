/* The engine that single-steps: slow, simple, and the reference for the others. */
#pragma once

#include "linux/engine.h"

extern const struct engine step_engine;
