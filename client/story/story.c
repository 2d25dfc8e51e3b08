#include "client/story/story.h"

#include <errno.h>

#include "client/calls/last_functions.h"
#include "packets/json.h"
#include "support/text.h"

int story_tell(struct reading *reading, struct json_object **story, struct error *error)
{
	const struct process *process = bundle_main_process(&reading->bundle);
	const struct segment *segment;
	struct buf text = { 0 };
	int status;

	if (!process)
		return fail(error, ENOENT, "the bundle has no process");
	segment = VEC_LAST(&process->segments);
	buf_add_printable(&text,
	                  segment->command.count ? segment->command.items[0] : "the program");
	buf_printf(&text, " (pid %d) ", process->pid);
	process_describe_end(process, &text);
	*story = json_object_new_object();
	json_set_text(*story, "summary", buf_string(&text));
	buf_add_byte(&text, '\n');
	status = last_functions_describe(&reading->bundle, process, &text, error);
	json_set_text(*story, "text", buf_string(&text));
	buf_free(&text);
	return status;
}

const char *story_member(struct json_object *story, const char *key)
{
	return json_object_get_string(json_member(story, key));
}

void story_add_path(const char *folder, const char *suffix, struct buf *out)
{
	char *path = xasprintf("%s%s%s", folder[0] == '-' ? "./" : "", folder, suffix);
	struct buf word = { 0 };

	buf_add_shell_word(&word, path);
	buf_add_printable(out, buf_string(&word));
	buf_free(&word);
	free(path);
}

void story_add_commands(const char *folder, struct buf *out)
{
	buf_add_string(out, "ptscope: saved the trace; read it with: ptscope dump ");
	story_add_path(folder, "", out);
	buf_add_byte(out, '\n');
}
