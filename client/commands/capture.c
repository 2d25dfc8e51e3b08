#include "client/commands/capture.h"

const struct subcommand capture_commands[] = {
	{ "run", command_run, "run a command, and save its trace if it fails" },
	{ "pull", command_pull, "save the trace of a stub that is recording" },
	{ 0 },
};
