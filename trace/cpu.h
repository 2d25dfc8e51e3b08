/* The processor that a decoder is told a trace came from. It only selects errata workarounds. */
#pragma once

#include "support/base.h"

struct cpu_model {
	unsigned family;
	unsigned model;
	unsigned stepping;
};

/* An Intel model with no errata that affect decoding, named for software traces. */
#define CPU_MODEL_GENERIC ((struct cpu_model){ 6, 106, 6 })

/* False where libipt 2.0.5, and so the debuggers built on it, would refuse to decode. */
bool cpu_model_is_known(struct cpu_model cpu);

/* @cpu if it is known, or else the generic model. */
struct cpu_model cpu_model_for_decoders(struct cpu_model cpu);
