/* Turning a plan into a fragment. */
#pragma once

#include "linux/translate/fragment.h"
#include "linux/translate/plan.h"

/* No fragment takes more of the cache than this. */
#define EMIT_MAX_SIZE (32 * KIB)

/* Both append a fragment to @code and return its id. Its links lead to their traps, and a pad's
 * chain is yet to be set.
 */
uint32_t emit_fragment(struct code *code, const struct plan *plan, enum gate gate);

/* Only a gate and a link to @start, for a fragment that lacks that gate. */
uint32_t emit_gateway(struct code *code, uint64_t start, enum gate gate);
