#include <stdio.h>

#include "client/commands/capture.h"
#include "support/file.h"
#include "support/log.h"

static const struct subcommand reading_commands[] = {
	{ "story", command_story, "tell how the program in a bundle crashed or hung" },
	{ "info", command_info, "describe a bundle" },
	{ "dump", command_dump, "print its instructions, branches or calls in order" },
	{ "calls", command_calls, "print its call trees" },
	{ "report", command_report, "count calls, instructions and time over many bundles" },
	{ "export", command_export, "write bundles as a page, a graph, or for other tools" },
	{ "import", command_import, "make a bundle of perf's recording of Intel PT" },
	{ 0 },
};

static const struct subcommand *const families[] = { capture_commands, reading_commands };

static void print_usage(FILE *out)
{
	fputs("Usage: ptscope COMMAND [OPTIONS] ...\n"
	      "Record how a program got where it is, and read that record.\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		for (const struct subcommand *command = families[i]; command->name; command++)
			fprintf(out, "  %-8s%s\n", command->name, command->summary);
	fputs("\n'ptscope COMMAND --help' lists a command's options.\n"
	      "\n"
	      "Examples:\n"
	      "  ptscope run -- ./unit-tests\n"
	      "  ptscope dump --last=20 ptscope-unit-tests-4242\n",
	      out);
}

int main(int count, char **arguments)
{
	reserve_standard_fds();
	if (count < 2) {
		print_usage(stderr);
		return EXIT_USAGE;
	}
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		for (const struct subcommand *command = families[i]; command->name; command++)
			if (strcmp(arguments[1], command->name) == 0)
				return command->run(count - 1, arguments + 1);
	if (strcmp(arguments[1], "--version") == 0)
		return puts("ptscope " PACKAGE_VERSION) < 0;
	if (strcmp(arguments[1], "--help") == 0 || strcmp(arguments[1], "-h") == 0) {
		print_usage(stdout);
		return EXIT_SUCCESS;
	}
	log_message("unknown command '%s' (see ptscope --help)", arguments[1]);
	return EXIT_USAGE;
}
