/* Taking processes on and letting them go, and the coming and going of a debugger. */
#pragma once

#include "stub/control.h"

/* Take on a launched, attached or forked process. Its threads are told to stop. */
struct inferior *inferior_add(struct process *process);

/* Free our side of a process that is gone. */
void inferior_free(struct control *control, struct inferior *inferior);

/* Record the still process from now on. It runs unless a debugger is connected.
 * Returns 0 or a negative errno.
 */
int inferior_record(struct control *control, struct inferior *inferior,
                    const struct trace_options *options, struct error *error);

/* Let the still process run on with nothing of the debugger's left in it. */
void inferior_set_free(struct control *control, struct inferior *inferior);

/* The same, and stop tracing it. Frees @inferior. */
void inferior_detach(struct control *control, struct inferior *inferior);

/* If the task has forked a child that the debugger never heard of, detach from that. */
void task_release_unreported_child(struct control *control, struct task *task);

/* The debugger hears no more of it. It is gone once the control is still. */
void inferior_kill(struct control *control, struct inferior *inferior);

/* Replace the conditions of the breakpoint at @address, taking over @conditions; NULL for none. */
void inferior_set_conditions(struct inferior *inferior, uint64_t address,
                             struct conditions *conditions);
void inferior_clear_conditions(struct inferior *inferior);
void conditions_free(struct conditions *conditions);

/* These need a still control. */
void control_debugger_arrives(struct control *control);
void control_debugger_leaves(struct control *control);

/* Kill what was launched for a debugger, and detach from the rest. */
void control_let_all_go(struct control *control);
