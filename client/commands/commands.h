/* ptscope's subcommands. Each takes its own name as the first argument, and returns the exit
 * status.
 */
#pragma once

#include <getopt.h>

#include "client/bundle/bundle.h"

#define EXIT_USAGE 2

struct subcommand {
	const char *name;
	int (*run)(int count, char **arguments);
	const char *summary;
};

int command_story(int count, char **arguments);
int command_info(int count, char **arguments);
int command_dump(int count, char **arguments);
int command_calls(int count, char **arguments);
int command_report(int count, char **arguments);
int command_export(int count, char **arguments);
int command_import(int count, char **arguments);

/* getopt_long(), except that a bad option is explained in our words and returned as '?'. */
int next_option(int count, char **arguments, const char *letters, const struct option *options);

/* Explain a mistake in the arguments of @command. */
void usage_error(const char *command, const char *text);

/* Open the one bundle that is left on the command line, ready for decoding. Returns 0 or the exit
 * status, having said why. Close @bundle in either case.
 */
int open_bundle_argument(int count, char **arguments, struct bundle *bundle);

/* Write @text to stdout and empty it. Returns 0 or a negative errno. */
int print_output(struct buf *text, struct error *error);

/* The same; false, having said why, if that fails. */
bool write_output(struct buf *text);

/* Append a command as it would be typed, with nothing in it that a terminal acts on. */
void add_command_line(struct buf *out, const struct strings *words);
