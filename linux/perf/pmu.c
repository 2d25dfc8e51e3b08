#include "linux/perf/pmu.h"

#include <errno.h>
#include <stdlib.h>

#include "support/file.h"
#include "support/text.h"

/* A tick every 8 crystal cycles, about 300 ns: finer than any context switch. */
#define PREFERRED_MTC_PERIOD 3

/* Reads "PREFIX A" or "PREFIX A?B", with any one separator. Returns how many numbers there were. */
static int read_numbers(const char *folder, const char *name, const char *prefix, int base,
                        uint64_t values[2])
{
	char *path = xasprintf("%s/%s", folder, name), *end;
	struct buf text = { 0 };
	const char *at;
	int count = 0;

	values[0] = values[1] = 0;
	at = read_file(path, KIB, &text) == 0 ? skip_prefix(buf_string(&text), prefix) : NULL;
	for (; at && count < 2; at = *end ? end + 1 : NULL) {
		values[count] = strtoull(at, &end, base);
		if (end == at)
			break;
		count++;
	}
	buf_free(&text);
	free(path);
	return count;
}

static uint64_t read_capability(const char *folder, const char *name)
{
	uint64_t values[2];

	read_numbers(folder, name, "", 16, values);
	return values[0];
}

static struct pmu_field read_field(const char *folder, const char *name)
{
	uint64_t bits[2];
	int count = read_numbers(folder, name, "config:", 10, bits);
	uint64_t high = count == 2 ? bits[1] : bits[0];

	if (!count || high < bits[0] || high > 63)
		return (struct pmu_field){ 0 };
	return (struct pmu_field){ (unsigned)bits[0], (unsigned)(high - bits[0] + 1) };
}

/* The values that fit in @field, of those in @allowed. */
static uint64_t fitting(struct pmu_field field, uint64_t allowed)
{
	return field.width < 6 ? allowed & ((UINT64_C(1) << (1 << field.width)) - 1) : allowed;
}

static void choose_mtc(const char *folder, struct pmu *pmu)
{
	uint64_t ratio[2], coarse = pmu->mtc_periods >> PREFERRED_MTC_PERIOD;

	if (!pmu->mtc.width || !pmu->mtc_periods ||
	    read_numbers(folder, "tsc_art_ratio", "", 10, ratio) != 2 || !ratio[0] || !ratio[1])
		return;
	pmu->mtc_clock = (struct mtc_clock){
		.period = (uint32_t)(coarse ? PREFERRED_MTC_PERIOD + __builtin_ctzll(coarse)
		                            : 63 - __builtin_clzll(pmu->mtc_periods)),
		.numerator = (uint32_t)ratio[0],
		.denominator = (uint32_t)ratio[1],
	};
}

int pmu_discover(const char *folder, struct pmu *pmu, struct error *error)
{
	uint64_t type[2];

	if (!read_numbers(folder, "type", "", 10, type))
		return fail(error, ENODEV,
		            "the kernel offers no Intel PT (no %s); it takes an Intel processor, "
		            "and virtual machines rarely pass it on",
		            folder);
	if (type[0] > UINT32_MAX)
		return fail(error, EINVAL, "%s/type does not hold a PMU number", folder);
	*pmu = (struct pmu){
		.type = (uint32_t)type[0],
		.tsc = read_field(folder, "format/tsc"),
		.mtc = read_field(folder, "format/mtc"),
		.mtc_period = read_field(folder, "format/mtc_period"),
		.psb_period = read_field(folder, "format/psb_period"),
	};
	if (read_capability(folder, "caps/psb_cyc") && pmu->psb_period.width)
		pmu->psb_periods =
			fitting(pmu->psb_period, read_capability(folder, "caps/psb_periods"));
	if (read_capability(folder, "caps/mtc"))
		pmu->mtc_periods =
			fitting(pmu->mtc_period, read_capability(folder, "caps/mtc_periods"));
	choose_mtc(folder, pmu);
	return 0;
}

static int check_psb_period(const struct pmu *pmu, uint64_t period, struct error *error)
{
	struct buf valid = { 0 };

	if (period == 0 || (period < 64 && pmu->psb_periods >> period & 1))
		return 0;
	if (!pmu->psb_periods)
		return fail(error, EINVAL, "psb_period is unsupported in the system.");
	for (int value = 1; value < 64; value++)
		if (pmu->psb_periods >> value & 1)
			buf_printf(&valid, ", %d", value);
	error_format(error, EINVAL, false, "Invalid psb_period. Valid values are: 0%s.",
	             buf_string(&valid));
	buf_free(&valid);
	return -EINVAL;
}

int pmu_config(const struct pmu *pmu, const struct pmu_request *request, uint64_t *config,
               struct error *error)
{
	if (check_psb_period(pmu, request->psb_period, error) < 0)
		return -EINVAL;
	if (request->timestamps && !pmu->tsc.width)
		return fail(error, EINVAL,
		            "the intel_pt driver has no 'tsc' term; trace without TSC");
	/* With neither 'pt' nor 'branch' set, every version of the driver traces branches. */
	*config = request->psb_period << pmu->psb_period.low;
	if (request->timestamps)
		*config |= UINT64_C(1) << pmu->tsc.low;
	if (request->fine_time && pmu->mtc_clock.numerator)
		*config |= UINT64_C(1) << pmu->mtc.low | (uint64_t)pmu->mtc_clock.period
		                                                 << pmu->mtc_period.low;
	return 0;
}
