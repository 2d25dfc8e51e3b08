/* Running a system call inside the traced program, which never notices. */
#pragma once

#include "linux/process/process.h"

#define SYSCALL_ARGUMENTS 6
#define RED_ZONE 128 /* below the stack pointer, and still the program's */

/* Make the call on a stopped thread that is not inside one, and restore its registers and mask.
 * Returns what the kernel did: a negative errno on failure, also if the thread cannot be used.
 */
int64_t thread_inject_syscall(struct thread *thread, int number,
                              const uint64_t arguments[SYSCALL_ARGUMENTS]);

/* Set the handler of @signal to SIG_IGN, keeping its flags. Returns 0 or a negative errno. */
int thread_ignore_signal(struct thread *thread, int signal);
