#include "client/bundle/monotonic.h"

/* A point, and the slope there as so many ticks for so many nanoseconds. */
struct line {
	const struct clock_anchor *from;
	uint64_t ticks;
	uint64_t ns;
};

/* For a time that follows @rank of the anchors. */
static struct line line_at(const struct bundle *bundle, size_t rank)
{
	const struct clock_anchor *from = &bundle->anchors.items[rank - (rank > 0)];

	if (rank && rank < bundle->anchors.count && from[1].tsc > from->tsc &&
	    from[1].monotonic > from->monotonic)
		return (struct line){ from, from[1].tsc - from->tsc,
			              from[1].monotonic - from->monotonic };
	return (struct line){ from, UINT64_C(1) << bundle->conversion.shift,
		              max_u64(bundle->conversion.mult, 1) };
}

/* The distance from @from to @to, times @rise over @run, added to @base. */
static uint64_t project(uint64_t base, uint64_t from, uint64_t to, uint64_t rise, uint64_t run)
{
	uint64_t distance =
		(uint64_t)((__uint128_t)(to < from ? from - to : to - from) * rise / run);

	return to < from ? base - min_u64(base, distance) : base + distance;
}

uint64_t bundle_tsc_of_monotonic(const struct bundle *bundle, uint64_t ns)
{
	struct line line = line_at(bundle, VEC_RANK(&bundle->anchors, monotonic, ns));

	return project(line.from->tsc, line.from->monotonic, ns, line.ticks, line.ns);
}

uint64_t bundle_monotonic_of_tsc(const struct bundle *bundle, uint64_t tsc)
{
	struct line line = line_at(bundle, VEC_RANK(&bundle->anchors, tsc, tsc));

	return project(line.from->monotonic, line.from->tsc, tsc, line.ns, line.ticks);
}
