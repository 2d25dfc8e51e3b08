/* What the commands that decode a bundle have in common. */
#pragma once

#include "client/commands/commands.h"
#include "client/decode/reading.h"

/* For a table of options. Their codes are capital letters, which are left to them. */
/* clang-format off */
#define READER_OPTIONS                                \
	{ "process", required_argument, NULL, 'P' },  \
	{ "thread", required_argument, NULL, 'T' },   \
	{ "symbols", required_argument, NULL, 'S' },  \
	{ "jobs", required_argument, NULL, 'J' },     \
	{ "help", no_argument, NULL, 'h' }
/* clang-format on */

#define READER_USAGE                                                            \
	"  --process=PID        only this process\n"                            \
	"  --thread=TID         only this thread\n"                             \
	"  --symbols=DIR        look there too for debug files and perf maps\n" \
	"  --jobs=N             decode on N cores instead of all\n"

struct reader_command {
	const char *usage;
	const char *letters; /* as for next_option() */
	const struct option *options;
	bool takes_many; /* bundles */
	/* Each returns 0 or a negative errno. The first is for the command's own options. */
	int (*set_option)(void *context, int option, const char *value, struct error *error);
	int (*check)(void *context, struct error *error); /* after the last option; or NULL */
	int (*run)(void *context, const struct read_options *options, char **paths,
	           struct error *error);
};

/* Parse the arguments, and run @command on the paths among them, which end in NULL. Explains any
 * failure, and returns the exit status.
 */
int run_reader(const struct reader_command *command, void *context, int count, char **arguments);

/* These return 0 or -EINVAL. @name is the option's, and @choices ends in NULL. */
int option_number(const char *name, const char *value, uint64_t least, uint64_t most,
                  uint64_t *number, struct error *error);
int option_choice(const char *name, const char *value, const char *const *choices, unsigned *index,
                  struct error *error);
/* Adds it to @folders. */
int option_folder(const char *name, const char *value, struct strings *folders,
                  struct error *error);
/* Seconds, or a number with ns, us, ms or s. */
int option_duration(const char *name, const char *value, uint64_t *ns, struct error *error);
int option_percent(const char *name, const char *value, double *percent, struct error *error);
