#include "client/pull/download.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "client/decode/split.h"
#include "packets/json.h"

/* A thread's stack is fetched like one more channel. */
#define PART_STACK CHANNEL_COUNT
#define PART_COUNT (CHANNEL_COUNT + 1)

struct part {
	uint64_t first_offset;
	uint64_t cursor; /* in the stub's stream */
	uint64_t size;   /* of our file */
};

struct recording {
	struct part parts[PART_COUNT];
};

struct file_name {
	char text[64];
};

static const char *part_name(int part)
{
	return part == PART_STACK ? "stack" : channel_names[part];
}

static struct file_name file_of(uint64_t id, int part)
{
	struct file_name name;

	snprintf(name.text, sizeof(name.text), "traces/%" PRIu64 ".%s", id, part_name(part));
	return name;
}

static struct part *part_of(struct download *download, uint64_t id, int part)
{
	struct recording *recording = idmap_get(&download->recordings, id);

	if (!recording) {
		recording = xcalloc(1, sizeof(*recording));
		idmap_put(&download->recordings, id, recording);
	}
	return &recording->parts[part];
}

static int append(struct download *download, uint64_t id, int part, const void *bytes, size_t size,
                  struct error *error)
{
	part_of(download, id, part)->size += size;
	return size ? staging_append(&download->staging, file_of(id, part).text, bytes, size, error)
	            : 0;
}

/* The stub had to overwrite what we had not yet read. */
static int mark_overrun(struct download *download, uint64_t id, int part, uint64_t offset,
                        struct error *error)
{
	static const uint8_t padding[4 * KIB];
	const struct part *progress = part_of(download, id, part);
	struct side_event gap = { .offset = progress->cursor,
		                  .value = GAP_TRUNCATED,
		                  .kind = SIDE_GAP };
	struct switch_record lost = { .type = SWITCH_LOST, .size = sizeof(lost) };

	if (part == CHANNEL_SWITCHES)
		return append(download, id, part, &lost, sizeof(lost), error);
	if (part != CHANNEL_PT)
		return 0;
	if (offset - progress->cursor > STORE_MAX_SIZE)
		return fail(error, EBADMSG, "the stub skipped more trace than a buffer holds");
	/* Side events count in offsets of the stream, so keep the file in step with it. */
	for (uint64_t at = progress->cursor; at < offset; at += sizeof(padding))
		if (append(download, id, part, padding, min_u64(offset - at, sizeof(padding)),
		           error) < 0)
			return error_status(error);
	return append(download, id, CHANNEL_SIDE, &gap, sizeof(gap), error);
}

/* Returns 1 if there may be more. */
static int fetch_page(struct download *download, uint64_t id, int part, struct error *error)
{
	struct part *progress = part_of(download, id, part);
	uint64_t offset = progress->cursor;
	struct buf page = { 0 };
	int more = remote_read(download->remote, part_name(part), id, &offset, &page, error),
	    status = more;

	if (status >= 0 && !progress->size)
		progress->first_offset = offset;
	else if (status >= 0 && offset > progress->cursor)
		status = mark_overrun(download, id, part, offset, error);
	if (status >= 0)
		status = append(download, id, part, page.data, page.size, error);
	progress->cursor = offset + page.size;
	buf_free(&page);
	return status < 0 ? status : more;
}

static int parse_news(const struct buf *text, struct json_object **news, struct outcome *outcome,
                      struct error *error)
{
	struct json_reader in = { .error = error };

	if (json_parse(text->data, text->size, news, error) < 0)
		return error_status(error);
	outcome->ended = json_find_flag(&in, *news, "ended");
	outcome->has_status = json_member(*news, "waitStatus");
	outcome->wait_status = (int)json_find_number(&in, *news, "waitStatus", INT_MAX);
	return in.failed ? error_status(error) : 0;
}

static int fetch_ready(struct download *download, struct json_object *news, struct error *error)
{
	struct json_reader in = { .error = error };

	for (size_t i = 0; download->staging.folder && i < json_count(&in, news, "ready"); i++) {
		uint64_t id = json_as_number(&in, json_item(news, "ready", i), "ready", UINT64_MAX);

		/* A debugger may have stopped that trace since. */
		for (int channel = 0; channel < CHANNEL_COUNT && !in.failed; channel++)
			if (fetch_page(download, id, channel, error) < 0 &&
			    download->remote->refusal != ENOENT)
				return error_status(error);
	}
	return in.failed ? error_status(error) : 0;
}

int download_follow(struct download *download, uint64_t deadline, struct outcome *outcome,
                    struct error *error)
{
	struct remote *remote = download->remote;
	int status;

	do {
		struct json_object *news = NULL;

		status = remote_wait(remote, deadline, error);
		if (status == 0)
			status = parse_news(&remote->reply, &news, outcome, error);
		if (status == 0 && !outcome->ended)
			status = fetch_ready(download, news, error);
		json_object_put(news);
	} while (status == 0 && !outcome->ended && !remote->wait_ended);
	return status;
}

int download_describe(struct download *download, struct json_object **description,
                      struct error *error)
{
	int status = remote_call(download->remote, "Qptstub.snapshot", error), more = 1;
	struct buf text = { 0 };

	*description = NULL;
	while (status == 0 && more > 0) {
		uint64_t offset = text.size;

		more = remote_read(download->remote, "description", 0, &offset, &text, error);
		status = more < 0 ? more : 0;
		if (text.size > DESCRIPTION_LIMIT)
			status =
				fail(error, E2BIG, "the stub's description is longer than 256 MiB");
	}
	if (status == 0 && json_parse(text.data, text.size, description, error) < 0)
		status = fail(error, EBADMSG, "the stub's description is damaged: %s", error->text);
	buf_free(&text);
	return status;
}

struct json_object *description_next_segment(struct json_object *description,
                                             struct segment_cursor *cursor)
{
	struct error ignored;
	struct json_reader in = { .error = &ignored };

	for (; cursor->process < json_count(&in, description, "processes"); cursor->process++) {
		struct json_object *process = json_item(description, "processes", cursor->process);

		if (cursor->segment < json_count(&in, process, "segments"))
			return json_item(process, "segments", cursor->segment++);
		cursor->segment = 0;
	}
	return NULL;
}

static void note_files(struct download *download, uint64_t id, struct json_object *json)
{
	for (int part = 0; part < PART_COUNT; part++) {
		const struct part *progress = part_of(download, id, part);
		struct json_object *file;

		json_object_object_del(json, part_name(part));
		if (!progress->size)
			continue;
		file = json_set_object(json, part_name(part));
		json_set_text(file, "file", file_of(id, part).text);
		json_set_number(file, "size", progress->size);
		if (progress->first_offset)
			json_set_wide(file, "firstOffset", progress->first_offset);
	}
}

static int fetch_streams(struct download *download, const struct streams *streams,
                         struct json_object *list, struct error *error)
{
	for (size_t i = 0; i < streams->count; i++) {
		struct json_object *json = json_object_array_get_idx(list, i);
		uint64_t id = streams->items[i].id;
		int status = 0;

		for (int part = 0; part < PART_COUNT && status == 0; part++)
			while ((status = fetch_page(download, id, part, error)) > 0)
				continue;
		if (status < 0 && download->remote->refusal != ENOENT)
			return status;
		if (status < 0)
			json_set_text(json, "failure",
			              "the stub dropped this trace during the pull");
		note_files(download, id, json);
	}
	return 0;
}

static int fetch_segment(struct download *download, UNUSED const struct bundle *bundle,
                         UNUSED pid_t pid, struct segment *segment, struct json_object *json,
                         struct error *error)
{
	if (fetch_streams(download, &segment->threads, json_member(json, "threads"), error) < 0)
		return error_status(error);
	return fetch_streams(download, &segment->cpus, json_member(json, "cpus"), error);
}

static int write_split(void *download, struct stream *thread, enum channel channel,
                       const struct buf *bytes, struct error *error)
{
	return append(download, thread->id, (int)channel, bytes->data, bytes->size, error);
}

/* LLDB drops every interval that has no PSB of its own, so it too gets a stream for each thread. */
static int split_cpus(struct download *download, const struct bundle *bundle, pid_t pid,
                      struct segment *segment, struct json_object *json, struct error *error)
{
	if (!segment->cpus.count)
		return 0;
	if (split_segment(bundle, pid, segment, (struct split_sink){ write_split, download },
	                  error) < 0)
		return error_status(error);
	for (size_t i = 0; i < segment->threads.count; i++) {
		note_files(download, segment->threads.items[i].id, json_item(json, "threads", i));
		json_set_flag(json_item(json, "threads", i), "wrapped",
		              segment->threads.items[i].wrapped);
	}
	return 0;
}

static int read_back(const struct download *download, struct json_object *description,
                     struct bundle *bundle, struct error *error)
{
	*bundle = (struct bundle){ .folder = xstrdup(download->staging.folder) };
	if (bundle_read_own(bundle, description, error) < 0)
		return fail(error, EBADMSG, "the stub's description is damaged: %s", error->text);
	return 0;
}

/* Check the description as it now stands, and run @step on each segment in both its forms. */
static int each_segment(struct download *download, struct json_object *description,
                        int (*step)(struct download *, const struct bundle *, pid_t,
                                    struct segment *, struct json_object *, struct error *),
                        struct error *error)
{
	struct segment_cursor cursor = { 0 };
	struct bundle bundle;
	int status = read_back(download, description, &bundle, error);

	VEC_FOREACH(process, &bundle.processes)
		VEC_FOREACH(segment, &process->segments)
			if (status == 0)
				status =
					step(download, &bundle, process->pid, segment,
				             description_next_segment(description, &cursor), error);
	bundle_close(&bundle);
	return status;
}

static int write_descriptions(struct download *download, struct json_object *description,
                              struct error *error)
{
	struct buf ours = { 0 }, lldb = { 0 };
	struct bundle bundle;
	int status = read_back(download, description, &bundle, error);

	if (status == 0) {
		bundle_describe_for_lldb(&bundle, &lldb);
		status = staging_append(&download->staging, BUNDLE_LLDB_DESCRIPTION, lldb.data,
		                        lldb.size, error);
	}
	if (status == 0 && strstr(buf_string(&lldb), BUNDLE_EMPTY_TRACE))
		status = staging_append(&download->staging, BUNDLE_EMPTY_TRACE, (uint8_t[16]){ 0 },
		                        16, error);
	json_format(&ours, description, true);
	buf_add_byte(&ours, '\n');
	if (status == 0)
		status = staging_append(&download->staging, BUNDLE_DESCRIPTION, ours.data,
		                        ours.size, error);
	buf_free(&ours);
	buf_free(&lldb);
	bundle_close(&bundle);
	return status;
}

int download_finish(struct download *download, struct json_object *description, struct error *error)
{
	struct error ignored;

	json_set_number(description, "format", BUNDLE_FORMAT);
	if (each_segment(download, description, fetch_segment, error) < 0 ||
	    download_modules(download, description, error) < 0 ||
	    each_segment(download, description, split_cpus, error) < 0 ||
	    write_descriptions(download, description, error) < 0 ||
	    staging_commit(&download->staging, error) < 0)
		return error_status(error);
	/* Only now may a stub whose program has ended let go of the trace. */
	remote_call(download->remote, "Qptstub.done", &ignored);
	return 0;
}

void download_free(struct download *download)
{
	struct recording *recording;

	for (size_t position = 0; (recording = idmap_next(&download->recordings, &position));)
		free(recording);
	idmap_free(&download->recordings);
	staging_free(&download->staging);
}
