/* ptscope pull: a bundle from a stub that is already tracing. */
#include <stdio.h>

#include "client/commands/capture.h"
#include "client/pull/download.h"
#include "packets/endpoint.h"
#include "packets/json.h"
#include "support/file.h"
#include "support/log.h"

static const char usage[] =
	"Usage: ptscope pull [OPTIONS] COMM\n"
	"Save a bundle from a stub that is tracing. The program goes on as it was.\n"
	"\n"
	"COMM is HOST:PORT, [V6]:PORT, :PORT or unix:PATH.\n"
	"\n"
	"  -o, --output=DIR     the bundle; %n is the program's name and %p its pid\n"
	"                       (default " DEFAULT_OUTPUT ")\n"
	"  --follow             also keep all that comes, until the program ends or Ctrl-C\n"
	"\n"
	"Example:\n"
	"  ptstub --record :1234 ./server &\n"
	"  ptscope pull -o server.trace :1234\n";

struct pull {
	const char *output;
	bool follow;
	bool following; /* a signal now only ends that */
};

static enum signal_verdict on_signal(void *context, UNUSED const struct signalfd_siginfo *info)
{
	struct pull *pull = context;
	bool following = pull->following;

	pull->following = false;
	return following ? SIGNAL_ENDS_WAIT : SIGNAL_ABORTS;
}

static int begin(const struct pull *pull, struct download *download,
                 struct json_object *description, struct error *error)
{
	struct bundle bundle = { .folder = xstrdup(".") };
	const struct process *process;
	const char *executable;
	char *destination;
	int status;

	json_set_number(description, "format", BUNDLE_FORMAT);
	bundle_read_own(&bundle, description, error);
	process = bundle_main_process(&bundle);
	executable = process ? VEC_LAST(&process->segments)->executable : NULL;
	destination = staging_expand(pull->output, executable ? executable : "unknown",
	                             process ? process->pid : 0);
	/* Pulling twice from one process is usual, so the default name gets a number instead. */
	status = strcmp(pull->output, DEFAULT_OUTPUT) == 0 ? 0 : staging_check(destination, error);
	if (status == 0)
		status = staging_begin(&download->staging, destination, error);
	free(destination);
	bundle_close(&bundle);
	return status;
}

static int follow(struct pull *pull, struct download *download, struct json_object **description,
                  struct error *error)
{
	struct outcome outcome;
	int status = remote_call(download->remote, "Qptstub.follow", error);

	if (status < 0)
		return status;
	pull->following = true;
	log_message("following; press Ctrl-C to stop and save");
	status = download_follow(download, NO_DEADLINE, &outcome, error);
	pull->following = false;
	json_object_put(*description);
	*description = NULL;
	return status < 0 ? status : download_describe(download, description, error);
}

static int transfer(struct pull *pull, struct remote *remote, struct error *error)
{
	struct download download = { .remote = remote };
	struct json_object *description;
	int status = download_describe(&download, &description, error);

	if (status == 0)
		status = begin(pull, &download, description, error);
	if (status == 0 && pull->follow)
		status = follow(pull, &download, &description, error);
	if (status == 0)
		status = download_finish(&download, description, error);
	if (status == 0)
		announce_bundle(download.staging.destination);
	json_object_put(description);
	download_free(&download);
	return status;
}

static int connect_and_transfer(struct pull *pull, const struct endpoint *endpoint,
                                struct error *error)
{
	int fd = endpoint_connect(endpoint, error), signals, status;
	struct remote remote;

	if (fd < 0)
		return fd;
	signals = signals_catch(NULL);
	status =
		remote_open(&remote, fd, (struct signal_policy){ signals, on_signal, pull }, error);
	if (status == 0)
		status = transfer(pull, &remote, error);
	remote_close(&remote);
	close_fd(&signals);
	return status;
}

int command_pull(int count, char **arguments)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "follow", no_argument, NULL, 'f' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct pull pull = { .output = DEFAULT_OUTPUT };
	struct endpoint endpoint;
	struct error error;

	for (int option; (option = next_option(count, arguments, ":o:h", options)) >= 0;) {
		if (option == '?')
			return EXIT_USAGE;
		if (option == 'h')
			return fputs(usage, stdout) < 0;
		if (option == 'o')
			pull.output = optarg;
		pull.follow |= option == 'f';
	}
	if (optind != count - 1 || endpoint_parse(arguments[optind], &endpoint, &error) < 0) {
		usage_error(arguments[0],
		            optind == count - 1 ? error.text : "name one stub, such as :1234");
		return EXIT_USAGE;
	}
	if (connect_and_transfer(&pull, &endpoint, &error) == 0)
		return EXIT_SUCCESS;
	log_message("%s", error.text);
	return EXIT_FAILURE;
}
