/* What to run and in which surroundings, as the command line and then the debugger have said. */
#pragma once

#include "stub/control.h"
#include "stub/options.h"

enum launch_purpose {
	LAUNCH_DEBUGGED,
	LAUNCH_RELAYED,  /* the same, on a new terminal whose traffic the debugger gets */
	LAUNCH_RECORDED, /* as if we were not there */
};

struct launcher {
	struct control *control;
	const struct options *options;
	struct strings arguments;
	bool has_environment; /* otherwise the program gets ours */
	struct strings environment;
	char *directory;
	char *stdio_paths[3];
	bool randomize;
	int terminal; /* our end of the last LAUNCH_RELAYED's, or -1 */
	bool terminal_ended;
	bool lent_foreground; /* of our own terminal */
};

void launcher_init(struct launcher *launcher, struct control *control,
                   const struct options *options);
void launcher_free(struct launcher *launcher);

/* Start again from our own environment, or with @empty from none. */
void launcher_reset_environment(struct launcher *launcher, bool empty);

/* @assignment is NAME=VALUE, or NAME alone to remove it. */
void launcher_set_variable(struct launcher *launcher, const char *assignment);

/* Wrapping is LAUNCH_RECORDED, except that a set-id program gets its privileges.
 * All return NULL on failure, with process_launch()'s or process_attach()'s error.
 * An attached process has yet to become still.
 */
struct inferior *launcher_run(struct launcher *launcher, enum launch_purpose purpose,
                              struct error *error);
struct inferior *launcher_wrap(struct launcher *launcher, struct error *error);
struct inferior *launcher_attach(struct launcher *launcher, pid_t pid, struct error *error);
