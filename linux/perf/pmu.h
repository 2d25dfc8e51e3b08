/* What the kernel's intel_pt driver offers, and configurations that it will accept. */
#pragma once

#include "support/error.h"
#include "trace/clock.h"

#define PMU_FOLDER "/sys/bus/event_source/devices/intel_pt"

/* Where a term goes in the config word. Its width is 0 if the driver lacks it. */
struct pmu_field {
	unsigned low;
	unsigned width;
};

struct pmu {
	uint32_t type;
	struct pmu_field tsc, mtc, mtc_period, psb_period;
	uint64_t psb_periods; /* bit N: that value is allowed */
	uint64_t mtc_periods;
	struct mtc_clock mtc_clock; /* what we use; all zero if MTC cannot be turned into time */
};

struct pmu_request {
	bool timestamps;
	bool fine_time; /* also MTC packets, where there are any */
	uint64_t psb_period;
};

/* Read the driver's folder in sysfs. Returns 0, -ENODEV if it is absent, or -EINVAL. */
int pmu_discover(const char *folder, struct pmu *pmu, struct error *error);

/* Returns 0, or -EINVAL naming the term that the driver would refuse. */
int pmu_config(const struct pmu *pmu, const struct pmu_request *request, uint64_t *config,
               struct error *error);
