/* Listing and selecting threads, and asking why they stopped. */
#include "stub/handlers/handlers.h"
#include "stub/stop_reply.h"

#define THREADS_PER_REPLY 4096

static bool is_disabled(const struct request *request, enum disabled_packet packet)
{
	return request->session->server->options->disabled_packets & packet;
}

/* The thread that the rest of the packet names. */
static struct thread *named_thread(struct request *request)
{
	struct thread_id id = scan_thread_id(&request->in);
	struct thread *thread;

	if (check_syntax(request) < 0)
		return NULL;
	thread = session_find_thread(request->session, id);
	if (!thread)
		error_format(request->error, ESRCH, false, "there is no such thread");
	return thread;
}

static int select_thread(struct request *request)
{
	struct session *session = request->session;
	char purpose = scan_char(&request->in);
	struct thread_id id = scan_thread_id(&request->in);
	const struct thread *thread = session_find_thread(session, id);

	request->in.failed |= purpose != 'g' && purpose != 'c';
	if (check_syntax(request) < 0)
		return error_status(request->error);
	if (!thread && (id.pid > 0 || id.tid > 0))
		return fail(request->error, ESRCH, "there is no such thread");
	if (purpose == 'c')
		session->selected_to_run = id;
	/* "Any thread" keeps a choice that is still good. */
	else if (id.pid > 0 || id.tid > 0 || !session_find_thread(session, session->selected))
		session->selected =
			thread ? (struct thread_id){ thread->process->pid, thread->tid } : id;
	return REPLY_OK;
}

static int check_alive(struct request *request)
{
	return named_thread(request) ? REPLY_OK : error_status(request->error);
}

static int current_thread(struct request *request)
{
	struct thread *thread = session_find_thread(request->session, request->session->selected);

	if (is_disabled(request, DISABLED_QC))
		return REPLY_READY;
	if (!thread)
		thread = control_next_thread(request->control, NULL);
	if (!thread)
		return fail(request->error, ESRCH, "there is no process");
	buf_add_string(request->reply, "QC");
	dialect_add_thread(&request->session->dialect, request->reply, thread->process->pid,
	                   thread->tid);
	return REPLY_READY;
}

static int list_more_threads(struct request *request)
{
	size_t *next = &request->session->next_listed_thread, first = *next, index = 0;

	if (is_disabled(request, DISABLED_THREAD_INFO))
		return REPLY_READY;
	for (struct thread *thread = NULL; index < first + THREADS_PER_REPLY &&
	                                   (thread = control_next_thread(request->control, thread));
	     index++) {
		if (index < first)
			continue;
		buf_add_byte(request->reply, index == first ? 'm' : ',');
		dialect_add_thread(&request->session->dialect, request->reply, thread->process->pid,
		                   thread->tid);
		(*next)++;
	}
	if (!request->reply->size)
		buf_add_byte(request->reply, 'l');
	return REPLY_READY;
}

static int list_threads(struct request *request)
{
	/* After the usual empty list, LLDB takes the missing process for one that has exited. */
	if (request->session->dialect.lldb && !control_next_thread(request->control, NULL))
		return REPLY_OK;
	request->session->next_listed_thread = 0;
	return list_more_threads(request);
}

static int report_stopped_threads(struct request *request)
{
	for (struct thread *thread = NULL;
	     (thread = control_next_thread(request->control, thread));) {
		struct task *task = task_of(thread);

		if (task->stop.kind == STOP_INITIAL)
			task->stop.kind = STOP_NONE;
		if (!task->wants_run && !task->stop_requested && !task->has_pending)
			task_queue_stop(request->control, task, task->stop);
	}
	stop_format_next(request->session, request->reply);
	request->session->ends_reports = request->session->notifying &&
	                                 dialect_takes_one_first_stop(&request->session->dialect);
	return REPLY_READY;
}

static int report_status(struct request *request)
{
	struct thread *chosen = session_find_thread(request->session, request->session->selected);

	if (request->control->preferences.non_stop)
		return report_stopped_threads(request);
	if (request->control->awaiting)
		return fail(request->error, EBUSY, "the program is running");
	for (struct thread *thread = NULL;
	     (thread = control_next_thread(request->control, thread));)
		if (!chosen || (stop_of_thread(chosen).kind == STOP_NONE &&
		                stop_of_thread(thread).kind != STOP_NONE))
			chosen = thread;
	if (!chosen && request->session->dialect.lldb)
		return fail(request->error, ESRCH, "there is no process");
	if (!chosen) {
		buf_add_string(request->reply, "W00");
		return REPLY_READY;
	}
	if (task_of(chosen)->stop.kind == STOP_NONE && !task_of(chosen)->has_pending)
		task_of(chosen)->stop.kind = STOP_INITIAL;
	stop_format_thread(request->session, chosen, request->reply);
	return REPLY_READY;
}

static int report_thread(struct request *request)
{
	struct thread_id selected = request->session->selected;
	struct thread *thread = named_thread(request);

	if (!thread)
		return error_status(request->error);
	stop_format_thread(request->session, thread, request->reply);
	request->session->selected = selected;
	return REPLY_READY;
}

static int report_all_threads(struct request *request)
{
	struct buf json = { 0 };

	stop_format_all(request->session, &json);
	frame_escape(request->reply, json.data, json.size);
	buf_free(&json);
	return REPLY_READY;
}

static int acknowledge_stop(struct request *request)
{
	if (!request->control->preferences.non_stop)
		return REPLY_OK;
	stop_format_next(request->session, request->reply);
	return REPLY_READY;
}

const struct command thread_commands[] = {
	{ "H", select_thread, 0 },
	{ "T", check_alive, 0 },
	{ "qC$", current_thread, 0 },
	{ "qfThreadInfo$", list_threads, 0 },
	{ "qsThreadInfo$", list_more_threads, 0 },
	{ "?$", report_status, 0 },
	{ "qThreadStopInfo", report_thread, 0 },
	{ "jThreadsInfo$", report_all_threads, NEEDS_PROCESS },
	{ "vStopped$", acknowledge_stop, 0 },
	{ 0 },
};
