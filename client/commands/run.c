/* ptscope run: a wrapper that records its command. */
#include <errno.h>
#include <stdio.h>
#include <sys/wait.h>

#include "client/commands/capture.h"
#include "client/pull/download.h"
#include "client/pull/local_stub.h"
#include "packets/json.h"
#include "packets/scan.h"
#include "support/file.h"
#include "support/log.h"
#include "support/text.h"

#define STATUS_TIMEOUT 124
#define STATUS_OUR_FAILURE 125
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNALLED 128
#define LONGEST_TIMEOUT 1e9

static const char usage[] =
	"Usage: ptscope run [OPTIONS] -- COMMAND [ARG...]\n"
	"Run COMMAND, recording every branch, and save a bundle if it fails.\n"
	"\n"
	"  -o, --output=DIR     the bundle; %n is the command's name and %p its pid\n"
	"                       (default " DEFAULT_OUTPUT ")\n"
	"  --keep=WHEN          failed (the default) or always\n"
	"  --timeout=SECONDS    save the trace and kill the command after this long\n"
	"  --engine=ENGINE      auto (the default), hardware, translate or step\n"
	"  --buffer=SIZE        trace to keep for each thread or CPU (default 1M)\n"
	"  --full               keep the whole run instead\n"
	"  --timing             record the time of every call and return\n"
	"  --per-cpu            trace each CPU instead of each thread\n"
	"\n"
	"The exit status is the command's: 128+N if signal N killed it, 124 after a timeout,\n"
	"125 if ptscope itself failed, 126 if it could not be run, 127 if it was not found.\n"
	"\n"
	"Examples:\n"
	"  ptscope run -- ./unit-tests\n"
	"  ptscope run --keep=always --full -o ls.trace -- ls -l\n";

struct run {
	const char *output;
	const char *engine;
	bool keep_always;
	bool full;
	bool per_cpu;
	bool timing;
	size_t buffer;
	double timeout;
	char **command;

	pid_t pid;        /* while it may be signalled */
	int early_signal; /* one that came before it was started */
};

static int set_option(struct run *run, int option, struct error *error)
{
	char *end;

	switch (option) {
	case 'o':
		run->output = optarg;
		return 0;
	case 'e':
		run->engine = optarg;
		return 0;
	case 'k':
		run->keep_always = strcmp(optarg, "always") == 0;
		if (!run->keep_always && strcmp(optarg, "failed") != 0)
			return fail(error, EINVAL, "--keep takes failed or always, not '%s'",
			            optarg);
		return 0;
	case 't':
		run->timeout = strtod(optarg, &end);
		if (*end || !(run->timeout > 0 && run->timeout <= LONGEST_TIMEOUT))
			return fail(error, EINVAL, "--timeout takes a number of seconds, not '%s'",
			            optarg);
		return 0;
	case 'b':
		return store_parse_size(optarg, &run->buffer, error);
	default:
		run->full |= option == 'f';
		run->per_cpu |= option == 'c';
		run->timing |= option == 'T';
		return 0;
	}
}

/* Returns -1 to go on, or else the exit status. */
static int parse(struct run *run, int count, char **arguments)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "keep", required_argument, NULL, 'k' },
		{ "timeout", required_argument, NULL, 't' },
		{ "engine", required_argument, NULL, 'e' },
		{ "buffer", required_argument, NULL, 'b' },
		{ "full", no_argument, NULL, 'f' },
		{ "per-cpu", no_argument, NULL, 'c' },
		{ "timing", no_argument, NULL, 'T' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct error error;
	int status = 0;

	for (int option;
	     status == 0 && (option = next_option(count, arguments, "+:o:h", options)) >= 0;) {
		if (option == '?')
			return STATUS_OUR_FAILURE;
		if (option == 'h')
			return fputs(usage, stdout) < 0;
		status = set_option(run, option, &error);
	}
	if (status == 0 && run->full && run->buffer)
		status = fail(&error, EINVAL, "choose either --buffer or --full");
	if (status == 0 && optind == count)
		status = fail(&error, EINVAL, "name a command to run");
	if (status < 0)
		usage_error(arguments[0], error.text);
	run->command = arguments + optind;
	return status < 0 ? STATUS_OUR_FAILURE : -1;
}

static enum signal_verdict forward_signal(void *context, const struct signalfd_siginfo *info)
{
	struct run *run = context;

	if (!run->pid)
		run->early_signal = (int)info->ssi_signo;
	/* What the terminal or the command sends goes to the whole job, and has reached it already.
	 */
	else if (run->pid > 0 && info->ssi_pid != (uint32_t)run->pid &&
	         (info->ssi_code != SI_KERNEL || info->ssi_signo == SIGALRM))
		kill(run->pid, (int)info->ssi_signo);
	return SIGNAL_HANDLED;
}

/* Returns 0 or the exit status. */
static int start(struct run *run, struct remote *remote, struct error *error)
{
	char *request = xasprintf(
		"Qptstub.run:{\"bufferSize\":%zu,\"perCpu\":%s,\"follow\":%s,\"timing\":%s}",
		run->buffer ? run->buffer : STORE_DEFAULT_SIZE, run->per_cpu ? "true" : "false",
		run->full ? "true" : "false", run->timing ? "true" : "false");
	int status = remote_call(remote, request, error);
	struct scan reply = scan_over(remote->reply.data, remote->reply.size);

	free(request);
	if (status < 0 && (!remote->refusal || remote->refusal == ECHILD))
		return STATUS_OUR_FAILURE;
	if (status < 0)
		return remote->refusal == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
	run->pid = scan_hex_int(&reply);
	if (run->pid <= 0) {
		error_format(error, EBADMSG, false,
		             "ptstub is of another version; install both anew");
		return STATUS_OUR_FAILURE;
	}
	if (run->early_signal)
		kill(run->pid, run->early_signal);
	return 0;
}

static void mark_timed_out(struct json_object *description)
{
	struct json_object *processes = json_member(description, "processes");
	struct json_object *end = json_member(json_object_is_type(processes, json_type_array)
	                                              ? json_object_array_get_idx(processes, 0)
	                                              : NULL,
	                                      "exit");

	if (json_object_is_type(end, json_type_object))
		json_set_text(end, "reason", exit_reason_names[EXIT_TIMEOUT]);
}

static int save(struct run *run, struct download *download, const char *destination, bool timed_out,
                struct error *error)
{
	struct json_object *description;
	int status = download_describe(download, &description, error);

	if (timed_out) {
		kill(run->pid, SIGKILL);
		mark_timed_out(description);
	}
	run->pid = -1;
	if (status == 0 && !download->staging.folder)
		status = staging_begin(&download->staging, destination, error);
	if (status == 0)
		status = download_finish(download, description, error);
	if (status == 0)
		announce_bundle(download->staging.destination);
	json_object_put(description);
	return status;
}

static int exit_status_of(const struct outcome *outcome)
{
	if (!outcome->ended)
		return STATUS_TIMEOUT;
	return WIFSIGNALED(outcome->wait_status) ? STATUS_SIGNALLED + WTERMSIG(outcome->wait_status)
	                                         : WEXITSTATUS(outcome->wait_status);
}

/* With nowhere to put its trace the command still runs to its end, and is waited for. */
static void see_it_through(struct run *run, struct remote *remote, uint64_t deadline)
{
	struct download nothing = { .remote = remote };
	struct outcome outcome;
	struct error ignored;

	if (remote_call(remote, "Qptstub.unfollow", &ignored) == 0 &&
	    download_follow(&nothing, deadline, &outcome, &ignored) == 0 && !outcome.ended)
		kill(run->pid, SIGKILL);
}

/* Returns the exit status. If the failure is ours, @error has a code. */
static int record(struct run *run, struct remote *remote, struct error *error)
{
	struct download download = { .remote = remote };
	int exit_status = start(run, remote, error), status = 0;
	uint64_t deadline =
		run->timeout > 0 ? monotonic_now() + (uint64_t)(run->timeout * 1e9) : NO_DEADLINE;
	struct outcome outcome = { 0 };
	char *destination;

	if (exit_status)
		return exit_status;
	destination = staging_expand(run->output, run->command[0], run->pid);
	if (run->full)
		status = staging_begin(&download.staging, destination, error);
	if (status == 0)
		status = download_follow(&download, deadline, &outcome, error);
	if (status == 0 && outcome.ended && !outcome.has_status)
		status = fail(error, ECHILD, "the stub lost track of the command");
	exit_status = exit_status_of(&outcome);
	if (status == 0 && (exit_status || run->keep_always))
		status = save(run, &download, destination, !outcome.ended, error);
	download_free(&download);
	free(destination);
	if (status < 0 && run->pid > 0 && !outcome.ended)
		see_it_through(run, remote, deadline);
	if (status == 0)
		error->code = 0;
	return status < 0 ? STATUS_OUR_FAILURE : exit_status;
}

int command_run(int count, char **arguments)
{
	struct run run = { .output = DEFAULT_OUTPUT, .engine = "auto" };
	int exit_status = parse(&run, count, arguments), fd, signals;
	struct error error = { 0 };
	struct remote remote;
	char *destination;
	sigset_t mask;
	pid_t stub = 0;

	if (exit_status >= 0)
		return exit_status;
	/* The pid is not known yet, and no earlier bundle has this one. */
	destination = staging_expand(run.output, run.command[0], 0);
	fd = staging_check(destination, &error);
	free(destination);
	signals = signals_catch(&mask);
	if (fd == 0)
		fd = local_stub_start(run.engine, run.command, &mask, &stub, &error);
	exit_status = STATUS_OUR_FAILURE;
	if (fd >= 0) {
		if (remote_open(&remote, fd,
		                (struct signal_policy){ signals, forward_signal, &run },
		                &error) == 0)
			exit_status = record(&run, &remote, &error);
		remote_close(&remote);
		if (local_stub_finish(stub) && error.code == ECONNRESET)
			error.code = 0;
	}
	if (error.code)
		log_message("%s", error.text);
	close_fd(&signals);
	return exit_status;
}
