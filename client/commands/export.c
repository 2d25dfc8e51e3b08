/* ptscope export: a bundle in another tool's format, or as a picture. */
#include "client/export/export.h"

#include <errno.h>

#include "client/commands/reader.h"

#define DEFAULT_LEAST_PERCENT 0.5

static const char usage[] =
	"Usage: ptscope export --format=FORMAT [OPTIONS] -o FILE BUNDLE...\n"
	"Write bundles as a picture, or for another tool. The file appears whole or not at all.\n"
	"\n"
	"  --format=html        one offline page: story, flame graph, call tree and functions\n"
	"  --format=dot         a weighted call graph, for Graphviz\n"
	"  --format=folded      one line for each stack, for flame graph tools\n"
	"  --format=perf        perf.data of one bundle, for perf script and perf report\n"
	"  -o, --output=FILE    where to write; - is the standard output\n"
	"  --weight=WHAT        html, dot, folded: instructions (the default) or time\n"
	"  --min=PERCENT        dot: leave out what weighs less (default 0.5)\n" READER_USAGE "\n"
	"Examples:\n"
	"  ptscope export --format=html -o crash.html ptscope-app-4242\n"
	"  ptscope export --format=dot -o - ptscope-app-* | dot -Tsvg > calls.svg\n";

static const struct option options[] = {
	{ "format", required_argument, NULL, 'f' },
	{ "output", required_argument, NULL, 'o' },
	{ "weight", required_argument, NULL, 'w' },
	{ "min", required_argument, NULL, 'p' },
	READER_OPTIONS,
	{ 0 },
};

struct request {
	struct export_request export;
	const struct export_format *format;
	const char *destination;
	unsigned given; /* enum export_setting */
};

static int set_format(struct request *request, const char *value, struct error *error)
{
	struct strings names = { 0 };
	unsigned choice;
	int status;

	for (const struct export_format *format = export_formats; format->name; format++)
		strings_add(&names, xstrdup(format->name));
	status = option_choice("format", value, (const char *const *)names.items, &choice, error);
	request->format = &export_formats[choice];
	strings_free(&names);
	return status;
}

static int set_option(void *context, int option, const char *value, struct error *error)
{
	static const char *const weights[] = { "instructions", "time", NULL };
	struct request *request = context;
	unsigned choice;
	int status;

	switch (option) {
	case 'f':
		return set_format(request, value, error);
	case 'w':
		status = option_choice("weight", value, weights, &choice, error);
		request->export.weight = choice;
		request->given |= EXPORT_WEIGHT;
		return status;
	case 'p':
		request->given |= EXPORT_LEAST;
		return option_percent("min", value, &request->export.least_percent, error);
	default:
		request->destination = value;
		return 0;
	}
}

static int check(void *context, struct error *error)
{
	static const struct {
		unsigned setting;
		const char *name;
	} settings[] = { { EXPORT_WEIGHT, "weight" }, { EXPORT_LEAST, "min" } };
	const struct request *request = context;

	if (!request->format)
		return fail(error, EINVAL, "choose a --format");
	if (!request->destination)
		return fail(error, EINVAL, "name the file to write with -o");
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		if (request->given & settings[i].setting & ~request->format->settings)
			return fail(error, EINVAL, "--format=%s takes no --%s",
			            request->format->name, settings[i].name);
	return 0;
}

static int run(void *context, const struct read_options *shared, char **paths, struct error *error)
{
	struct request *request = context;

	request->export.options = shared;
	request->export.paths = paths;
	return export_write(request->format, &request->export, request->destination, error);
}

int command_export(int count, char **arguments)
{
	static const struct reader_command command = { usage,      ":o:h", options, true,
		                                       set_option, check,  run };

	return run_reader(&command,
	                  &(struct request){ .export.least_percent = DEFAULT_LEAST_PERCENT }, count,
	                  arguments);
}
