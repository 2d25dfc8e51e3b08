#include "client/commands/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "support/log.h"
#include "support/text.h"

int option_number(const char *name, const char *value, uint64_t least, uint64_t most,
                  uint64_t *number, struct error *error)
{
	if (parse_decimal(value, most, number) == 0 && *number >= least)
		return 0;
	if (most >= INT_MAX)
		return fail(error, EINVAL, "--%s takes a number from %" PRIu64 " up, not '%s'",
		            name, least, value);
	return fail(error, EINVAL, "--%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'",
	            name, least, most, value);
}

int option_choice(const char *name, const char *value, const char *const *choices, unsigned *index,
                  struct error *error)
{
	struct buf list = { 0 };

	for (*index = 0; choices[*index]; ++*index)
		if (strcmp(value, choices[*index]) == 0)
			return 0;
	for (size_t i = 0; choices[i]; i++)
		buf_printf(&list, "%s%s", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
	error_format(error, EINVAL, false, "--%s takes %s, not '%s'", name, buf_string(&list),
	             value);
	buf_free(&list);
	return -EINVAL;
}

int option_duration(const char *name, const char *value, uint64_t *ns, struct error *error)
{
	static const struct {
		const char *suffix;
		double ns;
	} units[] = { { "", 1e9 }, { "s", 1e9 }, { "ms", 1e6 }, { "us", 1e3 }, { "ns", 1 } };
	char *end;
	double number = strtod(value, &end);

	for (size_t i = 0; i < ARRAY_SIZE(units) && end > value && number >= 0; i++)
		if (strcmp(end, units[i].suffix) == 0 && number * units[i].ns < 1e18) {
			*ns = (uint64_t)(2 * number * units[i].ns + 1) / 2;
			return 0;
		}
	return fail(error, EINVAL, "--%s takes a time such as 1.5, 20ms or 300us, not '%s'", name,
	            value);
}

int option_percent(const char *name, const char *value, double *percent, struct error *error)
{
	char *end;

	*percent = strtod(value, &end);
	if (end > value && !end[*end == '%'] && *percent >= 0 && *percent <= 100)
		return 0;
	return fail(error, EINVAL, "--%s takes a number from 0 to 100, not '%s'", name, value);
}

int option_folder(const char *name, const char *value, struct strings *folders, struct error *error)
{
	struct stat folder;

	if (stat(value, &folder) < 0 || !S_ISDIR(folder.st_mode))
		return fail(error, EINVAL, "--%s takes a folder, not '%s'", name, value);
	strings_add(folders, xstrdup(value));
	return 0;
}

static int set_shared_option(struct read_options *options, int option, struct error *error)
{
	uint64_t number = 0;
	int status;

	if (option == 'S')
		return option_folder("symbols", optarg, &options->symbol_folders, error);
	if (option == 'J') {
		status = option_number("jobs", optarg, 1, MOST_JOBS, &number, error);
		options->jobs = (unsigned)number;
		return status;
	}
	status = option_number(option == 'P' ? "process" : "thread", optarg, 1, INT_MAX, &number,
	                       error);
	*(option == 'P' ? &options->pid : &options->tid) = (pid_t)number;
	return status;
}

/* Returns -1 to go on, or else the exit status. */
static int parse(const struct reader_command *command, void *context, int count, char **arguments,
                 struct read_options *options)
{
	struct error error;
	int status = 0, option;

	while (status == 0 &&
	       (option = next_option(count, arguments, command->letters, command->options)) >= 0) {
		if (option == '?')
			return EXIT_USAGE;
		if (option == 'h')
			return fputs(command->usage, stdout) < 0;
		status = strchr("PTSJ", option)
		                 ? set_shared_option(options, option, &error)
		                 : command->set_option(context, option, optarg, &error);
	}
	if (status == 0 && command->check)
		status = command->check(context, &error);
	if (status == 0 && (optind == count || (optind + 1 < count && !command->takes_many)))
		status = fail(&error, EINVAL, "name %s bundle", command->takes_many ? "a" : "one");
	if (status < 0)
		usage_error(arguments[0], error.text);
	return status < 0 ? EXIT_USAGE : -1;
}

int run_reader(const struct reader_command *command, void *context, int count, char **arguments)
{
	struct read_options options = { 0 };
	int status = parse(command, context, count, arguments, &options);
	struct progress overall;
	struct error error;

	if (status < 0) {
		options.overall = reading_overall(&overall, arguments + optind);
		status = command->run(context, &options, arguments + optind, &error) < 0
		                 ? EXIT_FAILURE
		                 : EXIT_SUCCESS;
		progress_clear(&overall);
		if (status)
			log_message("%s", error.text);
	}
	strings_free(&options.symbol_folders);
	return status;
}
