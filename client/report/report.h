/* The profiles of many bundles, in groups. doc/reading.md has its JSON. */
#pragma once

#include "client/decode/reading.h"
#include "client/report/profile.h"

#define REPORT_FORMAT 1
#define REPORT_LIMIT (256 * MIB) /* of one input */

/* What bundles can be grouped by. */
enum trait {
	TRAIT_HOST,
	TRAIT_CRASH,
	TRAIT_COUNT,
};

extern const char *const trait_names[TRAIT_COUNT];

struct share {
	char *value; /* printable */
	uint64_t bundles;
};

struct group {
	char *key[TRAIT_COUNT]; /* NULL for a trait that the report is not grouped by */
	uint64_t bundles;
	VEC(struct share *) shares[TRAIT_COUNT];
	struct textmap by_value[TRAIT_COUNT];
	struct profile profile;
};

/* Zero all but @grouped_by. */
struct report {
	bool grouped_by[TRAIT_COUNT];
	VEC(struct group *) groups;
	struct textmap by_key;
};

void report_free(struct report *report);

/* Find or add the group for bundles with these values. */
struct group *report_group(struct report *report, const char *const values[TRAIT_COUNT]);
void group_count(struct group *group, enum trait trait, const char *value, uint64_t bundles);

/* Add the bundle at @path, or the reports in that file; "-" is the standard input. Returns 0 or a
 * negative errno. What could be read of a damaged bundle is counted.
 */
int report_add(struct report *report, const char *path, const struct read_options *options,
               struct error *error);

/* The largest groups first, whatever the order of the input. Add nothing after it. */
void report_sort(struct report *report);

/* Add one report, or nothing if it is damaged. Returns 0 or a negative errno. */
int report_read_json(struct report *report, struct json_object *json, struct error *error);

/* Append it as one line. */
void report_write_json(const struct report *report, struct buf *out);

enum report_order {
	ORDER_SELF,
	ORDER_TOTAL,
	ORDER_SELF_TIME,
	ORDER_TOTAL_TIME,
	ORDER_CALLS,
};

struct report_view {
	enum report_order order;
	uint64_t top;         /* how many lines of each table; 0 for all */
	const char *function; /* a pattern: show the callers and callees of these; or NULL */
	const char *module;
};

/* False if the view's patterns match nothing. */
bool report_write_text(const struct report *report, const struct report_view *view,
                       struct buf *out);

/* Append a line for each thing that the counts lack or only estimate. */
void profile_add_caveats(const struct profile *profile, struct buf *out);
