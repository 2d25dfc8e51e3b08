/* GDB's "monitor" commands, which LLDB reaches with "process plugin packet monitor". */
#include <unistd.h>

#include "stub/handlers/handlers.h"
#include "support/log.h"

static const char help[] = "The following monitor commands are supported:\n"
			   "  trace\n"
			   "    Show the engine and what is being traced\n"
			   "  set debug <0|1>\n"
			   "  set remote-debug <0|1>\n"
			   "    Log every packet on the stub's standard error\n"
			   "  exit\n"
			   "    Quit ptstub\n";

static void describe_traces(struct collector *collector, struct buf *out)
{
	const struct recording *recording;
	const struct subject *subject;

	buf_printf(out, "Engine: %s\n", collector_engine(collector)->name);
	TAILQ_FOREACH(subject, &collector->subjects, link) {
		if (!subject->current)
			continue;
		TAILQ_FOREACH(recording, &subject->current->recordings, link)
			if (recording->tracer)
				buf_printf(out, "Process %d, %s %d: a ring of %s\n", subject->pid,
				           recording->thread ? "thread" : "CPU",
				           recording->thread ? recording->tid : recording->cpu,
				           format_size(recording->options.size).text);
	}
	buf_printf(out, "Ended traces: %s of %s\n", format_size(collector->history_size).text,
	           format_size(HISTORY_LIMIT).text);
}

static bool set_logging(const char *command, struct buf *out)
{
	const char *debug = skip_prefix(command, "set debug ");
	const char *value = debug ? debug : skip_prefix(command, "set remote-debug ");
	bool on = value && (strcmp(value, "1") == 0 || strcmp(value, "on") == 0);

	if (!on && !(value && (strcmp(value, "0") == 0 || strcmp(value, "off") == 0)))
		return false;
	log_set_debug(on ? STDERR_FILENO : -1);
	buf_printf(out, "%s output %s.\n", debug ? "Debug" : "Protocol debug",
	           on ? "enabled" : "disabled");
	return true;
}

static bool execute(struct server *server, const char *command, struct buf *out)
{
	if (strcmp(command, "exit") == 0)
		server->ending = true;
	else if (strcmp(command, "help") == 0)
		buf_add_string(out, help);
	else if (strcmp(command, "trace") == 0)
		describe_traces(&server->collector, out);
	else
		return set_logging(command, out);
	return true;
}

static int run_monitor_command(struct request *request)
{
	char *command = scan_hex_string(&request->in);
	int status = check_syntax(request);
	struct buf text = { 0 };

	if (status == 0 && !execute(request->session->server, command, &text)) {
		buf_printf(&text, "Unknown monitor command.\n\n%s", help);
		status = fail(request->error, EINVAL, "unknown monitor command");
	}
	if (text.size) {
		buf_add_byte(request->reply, 'O');
		buf_add_hex(request->reply, text.data, text.size);
		session_send(request->session, request->reply);
		buf_truncate(request->reply, 0);
	}
	buf_free(&text);
	free(command);
	return status < 0 ? status : REPLY_OK;
}

const struct command monitor_commands[] = {
	{ "qRcmd,", run_monitor_command, 0 },
	{ 0 },
};
