/* The formats that bundles can be written in. A new one is a function and a row of the table. */
#pragma once

#include "client/decode/reading.h"
#include "client/export/output.h"
#include "client/export/timeline.h"
#include "client/report/tree.h"

struct export_request {
	char **paths; /* of bundles; ends in NULL */
	const struct read_options *options;
	enum weight weight;
	double least_percent;
	struct timeline_limits limits;
	const char *kernel_trace; /* or NULL */
	bool per_cpu;
};

/* What a format heeds. */
enum export_setting {
	EXPORT_MANY_BUNDLES = 1 << 0,
	EXPORT_WEIGHT = 1 << 1,
	EXPORT_LEAST = 1 << 2,
	EXPORT_TIMELINE = 1 << 3,
	EXPORT_KERNEL = 1 << 4,
	EXPORT_PER_CPU = 1 << 5,
};

/* Returns 0 or a negative errno. */
typedef int exporter(const struct export_request *request, struct output *output,
                     struct error *error);

struct export_format {
	const char *name;
	exporter *write;
	unsigned settings;
};

/* Ends in a row without a name. */
extern const struct export_format export_formats[];

exporter export_html, export_dot, export_folded, export_perf, export_trace_cmd, export_perfetto;

/* Returns 0, or a negative errno with @destination untouched. */
int export_write(const struct export_format *format, const struct export_request *request,
                 const char *destination, struct error *error);

/* Count every bundle, for an exporter. @tree may be NULL, and so may @each, which is called with
 * every open bundle. Returns 0 or a negative errno.
 */
int export_collect(const struct export_request *request, struct profile *profile, struct tree *tree,
                   void (*each)(void *context, struct reading *reading), void *context,
                   struct error *error);
