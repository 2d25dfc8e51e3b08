/* The commands that get traces from a stub. */
#pragma once

#include "client/commands/commands.h"
#include "client/story/announce.h"

#define DEFAULT_OUTPUT "ptscope-%n-%p"

/* Ends in one with no name. */
extern const struct subcommand capture_commands[];

int command_run(int count, char **arguments);
int command_pull(int count, char **arguments);
int command_certs(int count, char **arguments);
int command_tunnel(int count, char **arguments);
