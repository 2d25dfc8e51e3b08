/* ptscope dump: every instruction in a bundle. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "client/commands/commands.h"
#include "client/decode/decode.h"
#include "client/symbols/symbols.h"
#include "packets/json.h"
#include "support/log.h"
#include "support/text.h"

#define OUTPUT_CHUNK (64 * KIB)

static const char usage[] = "Usage: ptscope dump [OPTIONS] BUNDLE\n"
			    "Print the instructions that each thread ran, oldest first.\n"
			    "\n"
			    "  --thread=TID     only this thread\n"
			    "  --json           one JSON record on each line\n"
			    "\n"
			    "Example:\n"
			    "  ptscope dump ptscope-app-4242 | tail -n 50\n";

struct dump {
	bool as_json;
	pid_t only_thread;
	bool found_thread;
	struct buf out;
	bool write_failed;
	struct symbols symbols;
	pid_t pid;
	pid_t tid;
};

static struct json_object *begin_record(const struct dump *dump, const char *type)
{
	struct json_object *json = json_object_new_object();

	json_set_text(json, "type", type);
	json_set_number(json, "pid", (uint64_t)dump->pid);
	json_set_number(json, "tid", (uint64_t)dump->tid);
	return json;
}

static void end_record(struct dump *dump, struct json_object *json)
{
	json_format(&dump->out, json, false);
	json_object_put(json);
}

static void add_item_as_json(struct dump *dump, const struct item *item,
                             const struct location *where)
{
	static const char *const types[] = {
		[ITEM_INSTRUCTION] = "instruction", [ITEM_GAP] = "gap", [ITEM_LOOP] = "loop"
	};
	struct json_object *json = begin_record(dump, types[item->kind]);

	if (item->kind == ITEM_GAP)
		json_set_text(json, "reason", item->reason);
	else
		json_set_address(json, "address", item->ip);
	if (where->module) {
		json_set_text(json, "module", where->module);
		if (where->function)
			json_set_text(json, "function", where->function);
		json_set_number(json, "offset", where->offset);
	}
	end_record(dump, json);
}

static void add_item_as_text(struct buf *out, const struct item *item, const struct location *where)
{
	if (item->kind == ITEM_INSTRUCTION) {
		buf_printf(out, "  0x%012" PRIx64 "  ", item->ip);
		location_format(where, out);
	} else if (item->kind == ITEM_GAP) {
		buf_add_string(out, "  [gap: ");
		buf_add_printable(out, item->reason);
		buf_add_byte(out, ']');
	} else {
		buf_add_string(out, "  [the loop at ");
		location_format(where, out);
		buf_add_string(
			out,
			" has no conditional or indirect branch, so its turns are not counted]");
	}
}

static bool take_item(void *context, const struct item *item)
{
	struct dump *dump = context;
	struct location where = symbols_locate(&dump->symbols, item->mapping, item->ip);

	if (dump->as_json)
		add_item_as_json(dump, item, &where);
	else
		add_item_as_text(&dump->out, item, &where);
	buf_add_byte(&dump->out, '\n');
	if (dump->out.size >= OUTPUT_CHUNK)
		dump->write_failed = !write_output(&dump->out);
	return !dump->write_failed;
}

static void add_heading(struct dump *dump, const struct bundle *bundle, const struct stream *thread)
{
	const char *engine = bundle->engine ? bundle->engine : "unknown";
	struct json_object *json;

	if (dump->as_json) {
		json = begin_record(dump, "thread");
		if (thread->name)
			json_set_text(json, "name", thread->name);
		json_set_text(json, "engine", engine);
		json_set_flag(json, "wrapped", thread->wrapped);
		end_record(dump, json);
	} else {
		buf_printf(&dump->out, "Thread %d", thread->tid);
		if (thread->name) {
			buf_add_string(&dump->out, " (");
			buf_add_printable(&dump->out, thread->name);
			buf_add_byte(&dump->out, ')');
		}
		buf_printf(&dump->out, " of process %d, ", dump->pid);
		buf_add_printable(&dump->out, engine);
		buf_add_string(&dump->out, " engine");
		if (thread->wrapped)
			buf_add_string(&dump->out, "\n  [older history was overwritten]");
	}
	buf_add_byte(&dump->out, '\n');
}

static int dump_segment(struct dump *dump, const struct bundle *bundle,
                        const struct segment *segment, struct error *error)
{
	struct image image;
	int status = 0;

	image_init(&image, segment);
	symbols_init(&dump->symbols, segment);
	VEC_FOREACH(thread, &segment->threads) {
		if (status < 0 || dump->write_failed ||
		    (dump->only_thread && thread->tid != dump->only_thread))
			continue;
		dump->found_thread = true;
		dump->tid = thread->tid;
		add_heading(dump, bundle, thread);
		status = decode_thread(bundle, &image, thread, SIZE_MAX,
		                       (struct consumer){ take_item, dump }, error);
	}
	/* The gaps are in the output, but a script must not take that for the whole story. */
	for (size_t i = 0; i < segment->modules.count && status == 0; i++)
		if (image.modules[i].problem && segment->modules.items[i].file)
			status = fail(error, EBADMSG, "the bundle is damaged: %s",
			              image.modules[i].problem);
	symbols_free(&dump->symbols);
	image_free(&image);
	return status;
}

static int dump_bundle(struct dump *dump, const struct bundle *bundle)
{
	struct error error;
	int status = 0;

	VEC_FOREACH(process, &bundle->processes) {
		dump->pid = process->pid;
		VEC_FOREACH(segment, &process->segments)
			if (dump_segment(dump, bundle, segment, &error) < 0)
				status = error_status(&error);
	}
	if (dump->only_thread && !dump->found_thread)
		status = fail(&error, ENOENT,
		              "the bundle has no thread %d; 'ptscope info' lists them",
		              dump->only_thread);
	dump->write_failed = dump->write_failed || !write_output(&dump->out);
	if (status < 0)
		log_message("%s", error.text);
	return status < 0 || dump->write_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_dump(int count, char **arguments)
{
	static const struct option options[] = {
		{ "thread", required_argument, NULL, 't' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct dump dump = { 0 };
	struct bundle bundle;
	uint64_t tid = 0;
	int status;

	for (int option; (option = next_option(count, arguments, ":h", options)) >= 0;) {
		if (option == '?')
			return EXIT_USAGE;
		if (option == 'h')
			return fputs(usage, stdout) < 0;
		if (option == 't' && (parse_decimal(optarg, INT_MAX, &tid) < 0 || !tid)) {
			usage_error(arguments[0], "--thread takes a thread's id");
			return EXIT_USAGE;
		}
		dump.as_json |= option == 'j';
	}
	dump.only_thread = (pid_t)tid;
	status = open_bundle_argument(count, arguments, &bundle);
	if (status == 0)
		status = dump_bundle(&dump, &bundle);
	buf_free(&dump.out);
	bundle_close(&bundle);
	return status;
}
