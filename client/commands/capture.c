#include "client/commands/capture.h"

const struct subcommand capture_commands[] = {
	{ "run", command_run, "run a command, and save its trace if it fails" },
	{ "pull", command_pull, "save the trace of a stub that is recording" },
	{ "certs", command_certs, "make certificates for a stub on another machine" },
	{ "tunnel", command_tunnel, "let GDB or LLDB reach a stub over TLS" },
	{ 0 },
};
