/* The records that the kernel writes beside a trace. */
#pragma once

#include "linux/engine.h"
#include "linux/perf/rings.h"

/* Take the records of a PT event, and tell @config's code map of new code.
 * Returns true if they show, or might have shown, that the trace was truncated.
 */
bool sideband_read(struct perf_rings *rings, const struct tracer_config *config);

/* Move context switches to @store, marking where any were lost. Unless @everything, stop when
 * it has no room.
 */
void sideband_read_switches(struct perf_rings *rings, struct store *store, bool everything);
