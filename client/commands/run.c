/* ptscope run: a wrapper that records its command. */
#include <errno.h>
#include <sys/wait.h>

#include "client/commands/capture.h"
#include "client/commands/run_options.h"
#include "client/pull/download.h"
#include "client/pull/local_stub.h"
#include "client/story/announce.h"
#include "packets/json.h"
#include "packets/scan.h"
#include "support/file.h"
#include "support/log.h"
#include "support/text.h"

#define STATUS_TIMEOUT 124
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127
/* Whoever cancels a job follows SIGTERM with SIGKILL, in as little as 2.5 seconds. */
#define GRACE_NS NS_PER_SECOND

struct run {
	struct run_options options;
	struct remote remote;
	struct download download;
	struct run_result result;
	char *destination;
	uint64_t deadline;
	bool signallable; /* the command's pid is still its own */
	int early_signal; /* one that came before it was started */
};

static enum signal_verdict forward_signal(void *context, const struct signalfd_siginfo *info)
{
	struct run *run = context;
	int signal = (int)info->ssi_signo;
	bool cancels = (signal == SIGTERM || signal == SIGHUP) && !run->result.cancelled;

	if (!run->result.pid)
		run->early_signal = signal;
	/* What the terminal or the command sends goes to the whole job. Of other signals that did,
	 * the stub drops our copy.
	 */
	if (!run->signallable || info->ssi_pid == (uint32_t)run->result.pid)
		return SIGNAL_HANDLED;
	if (info->ssi_code != SI_KERNEL || signal == SIGALRM)
		kill(run->result.pid, signal);
	run->result.cancelled |= cancels;
	return cancels ? SIGNAL_ENDS_WAIT : SIGNAL_HANDLED;
}

static const char *flag(bool value)
{
	return value ? "true" : "false";
}

/* Returns 0 or the exit status. */
static int start(struct run *run, struct error *error)
{
	const struct run_options *options = &run->options;
	struct remote *remote = &run->remote;
	char *request = xasprintf(
		"Qptstub.run:{\"bufferSize\":%zu,\"perCpu\":%s,\"follow\":%s,\"timing\":%s,"
		"\"keepAll\":%s}",
		options->buffer ? options->buffer : STORE_DEFAULT_SIZE, flag(options->per_cpu),
		flag(options->full), flag(options->timing), flag(options->keep_always));
	int status = remote_call(remote, request, error);
	struct scan reply = scan_over(remote->reply.data, remote->reply.size);

	free(request);
	if (status < 0 && (!remote->refusal || remote->refusal == ECHILD))
		return STATUS_OUR_FAILURE;
	if (status < 0)
		return remote->refusal == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
	run->result.pid = scan_hex_int(&reply);
	run->signallable = run->result.pid > 0;
	if (!run->signallable) {
		error_format(error, EBADMSG, false,
		             "ptstub is of another version; install both anew");
		return STATUS_OUR_FAILURE;
	}
	if (run->early_signal)
		kill(run->result.pid, run->early_signal);
	return 0;
}

static void mark_unfinished(struct json_object *description, bool cancelled)
{
	struct error ignored;
	struct json_reader in = { .error = &ignored };

	for (size_t i = 0; i < json_count(&in, description, "processes"); i++) {
		struct json_object *end =
			json_member(json_item(description, "processes", i), "exit");
		const char *reason = json_find_text(&in, end, "reason");

		if (!reason || strcmp(reason, exit_reason_names[EXIT_ALIVE]) != 0)
			continue;
		json_set_text(end, "reason", exit_reason_names[EXIT_TIMEOUT]);
		if (cancelled)
			json_set_flag(end, "cancelled", true);
	}
}

static int save(struct run *run, struct error *error)
{
	struct download *download = &run->download;
	struct json_object *description;
	int status = download_describe(download, &description, error);

	if (!run->result.ended)
		mark_unfinished(description, !run->result.timed_out);
	if (status == 0 && !download->staging.folder)
		status = staging_begin(&download->staging, run->destination, error);
	if (status == 0)
		status = download_finish(download, description, error);
	if (status == 0)
		run->result.bundle = download->staging.destination;
	json_object_put(description);
	return status;
}

/* Wait until the command ends, its time is up, a signal cancels it, or it is @deadline. */
static int await(struct run *run, struct download *download, uint64_t deadline, struct error *error)
{
	struct outcome outcome = { 0 };
	int status;

	run->remote.wait_ended = false;
	status = download_follow(download, min_u64(deadline, run->deadline), &outcome, error);
	if (status == 0 && outcome.ended && !outcome.has_status)
		return fail(error, ECHILD, "the stub lost track of the command");
	run->signallable &= !outcome.ended;
	run->result.ended = outcome.ended;
	run->result.wait_status = outcome.wait_status;
	run->result.timed_out = !outcome.ended && monotonic_now() >= run->deadline;
	return status;
}

static bool is_over(const struct run *run)
{
	return run->result.ended || run->result.timed_out;
}

/* With nowhere to put more of its trace the command still runs to its end, and is waited for. */
static void see_it_through(struct run *run)
{
	struct download nothing = { .remote = &run->remote };
	struct error ignored;
	int status = is_over(run) ? 0 : remote_call(&run->remote, "Qptstub.unfollow", &ignored);

	while (status == 0 && !is_over(run))
		status = await(run, &nothing, NO_DEADLINE, &ignored);
}

/* The command outlives a cancellation, so we may be killed next. Save what there is, and if the
 * command ends after all, take that back in favour of the usual result.
 */
static int save_in_case(struct run *run, struct error *error)
{
	if (save(run, error) < 0)
		return error_status(error);
	log_message("the command has not stopped; saved its trace so far in %s",
	            run->result.bundle);
	see_it_through(run);
	/* What was streamed cannot be fetched again. */
	if (run->options.full || !is_over(run))
		return 0;
	staging_withdraw(&run->download.staging);
	download_free(&run->download);
	run->download = (struct download){ .remote = &run->remote };
	run->result.bundle = NULL;
	return 0;
}

static int record(struct run *run, struct error *error)
{
	const struct run_result *result = &run->result;
	int status = 0;

	if (run->options.full)
		status = staging_begin(&run->download.staging, run->destination, error);
	if (status == 0)
		status = await(run, &run->download, NO_DEADLINE, error);
	if (status == 0 && !is_over(run))
		status = await(run, &run->download, monotonic_now() + GRACE_NS, error);
	if (status == 0 && !is_over(run))
		status = save_in_case(run, error);
	if (status == 0 && !result->bundle &&
	    (result->timed_out || result->wait_status || run->options.keep_always))
		status = save(run, error);
	return status;
}

/* Returns the exit status. If the failure is ours, @error has a code. */
static int wrap(struct run *run, struct error *error)
{
	int status = start(run, error);
	struct error ignored;

	if (status)
		return status;
	run->deadline = run->options.timeout > 0
	                        ? monotonic_now() + (uint64_t)(run->options.timeout * NS_PER_SECOND)
	                        : NO_DEADLINE;
	run->destination =
		staging_expand(run->options.output, run->options.command[0], run->result.pid);
	status = record(run, error);
	see_it_through(run);
	if (run->result.timed_out)
		remote_call(&run->remote, "Qptstub.kill", &ignored);
	if (status < 0)
		return STATUS_OUR_FAILURE;
	error->code = 0;
	return run->result.timed_out ? STATUS_TIMEOUT : shell_status(run->result.wait_status);
}

/* Returns the descriptor of a new stub, or a negative errno. */
static int prepare(const struct run_options *options, const sigset_t *mask, pid_t *stub,
                   struct error *error)
{
	/* The pid is not known yet, and no earlier bundle has this one. */
	char *destination = staging_expand(options->output, options->command[0], 0);
	int status = staging_check(destination, error);

	free(destination);
	if (status == 0)
		status = local_stub_start(options->engine, options->command, mask, stub, error);
	/* Either file may be named as /dev/stdout. */
	if (!options->junit && !options->json)
		let_go_of_streams();
	return status;
}

int command_run(int count, char **arguments)
{
	struct run run = { .download.remote = &run.remote };
	int exit_status = run_options_parse(&run.options, count, arguments), fd, signals;
	uint64_t start_time = monotonic_now();
	struct error error = { 0 };
	bool explained = false;
	sigset_t mask;
	pid_t stub = 0;

	if (exit_status >= 0)
		return exit_status;
	signals = signals_catch(&mask);
	fd = prepare(&run.options, &mask, &stub, &error);
	exit_status = STATUS_OUR_FAILURE;
	if (fd >= 0) {
		if (remote_open(&run.remote, fd,
		                (struct signal_policy){ signals, forward_signal, &run },
		                &error) == 0)
			exit_status = wrap(&run, &error);
		remote_close(&run.remote);
		explained = local_stub_finish(stub) && error.code == ECONNRESET;
	}
	if (error.code && !explained)
		log_message("%s", error.text);
	run.result.command = run.options.command;
	run.result.failure = error.code ? error.text : NULL;
	run.result.seconds = (double)(monotonic_now() - start_time) / NS_PER_SECOND;
	run.result.junit_path = run.options.junit;
	run.result.json_path = run.options.json;
	announce_run(&run.result);
	download_free(&run.download);
	free(run.destination);
	close_fd(&signals);
	return exit_status;
}
