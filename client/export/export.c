#include "client/export/export.h"

#include <errno.h>

#include "client/report/collect.h"

const struct export_format export_formats[] = {
	{ "html", export_html, EXPORT_MANY_BUNDLES | EXPORT_WEIGHT },
	{ "dot", export_dot, EXPORT_MANY_BUNDLES | EXPORT_WEIGHT | EXPORT_LEAST },
	{ "folded", export_folded, EXPORT_MANY_BUNDLES | EXPORT_WEIGHT },
	{ "perf", export_perf, EXPORT_PER_CPU },
	{ "trace-cmd", export_trace_cmd, EXPORT_TIMELINE },
	{ "perfetto", export_perfetto, EXPORT_TIMELINE | EXPORT_KERNEL },
	{ 0 },
};

int export_write(const struct export_format *format, const struct export_request *request,
                 const char *destination, struct error *error)
{
	struct output output;
	int status;

	if (request->paths[1] && !(format->settings & EXPORT_MANY_BUNDLES))
		return fail(error, EINVAL, "--format=%s takes one bundle at a time", format->name);
	status = output_open(&output, destination, error);
	if (status == 0)
		status = format->write(request, &output, error);
	if (status == 0)
		status = output_commit(&output, error);
	output_close(&output);
	return status;
}

int export_collect(const struct export_request *request, struct profile *profile, struct tree *tree,
                   void (*each)(void *context, struct reading *reading), void *context,
                   struct error *error)
{
	int status = 0;

	for (char **path = request->paths; *path && status == 0; path++) {
		struct reading reading;

		status = reading_open(&reading, *path, request->options, error);
		if (status == 0)
			status = collect_bundle(&reading, profile, tree, error);
		if (status == 0 && each)
			each(context, &reading);
		reading_close(&reading);
	}
	if (request->options->overall)
		progress_clear(request->options->overall);
	if (status == 0 && request->weight == WEIGH_TIME && !profile->cost.ns)
		return fail(error, ENODATA, NO_TIMES);
	if (status == 0 && tree)
		tree_warn(tree);
	profile_sort(profile);
	return status;
}
