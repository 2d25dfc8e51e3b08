/* Between the TSC and the target's monotonic clock, for a bundle with at least one anchor. NTP
 * bends that clock, so these go by the anchors on both sides where there are two.
 */
#pragma once

#include "client/bundle/bundle.h"

uint64_t bundle_tsc_of_monotonic(const struct bundle *bundle, uint64_t ns);
uint64_t bundle_monotonic_of_tsc(const struct bundle *bundle, uint64_t tsc);
