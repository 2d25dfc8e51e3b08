/* A bundle as perf.data, with one stream for each thread. Its mappings name the bundle's copies of
 * the modules, so that perf decodes the code that ran and not this machine's.
 */
#include <errno.h>

#include "client/export/export.h"
#include "client/export/perf_file.h"

struct writing {
	struct perf_file file;
	const struct segment *segment; /* whose code was described last */
};

static int note_times(void *timed, const struct subject *subject, UNUSED struct error *error)
{
	const struct stream_part *part = &subject->thread->parts[CHANNEL_PT];

	if ((part->file || part->bytes.size) && !thread_first_tsc(subject->thread))
		*(bool *)timed = false;
	return 0;
}

/* Just before anything ran in it. */
static uint64_t segment_birth(const struct segment *segment)
{
	uint64_t first = UINT64_MAX;

	VEC_FOREACH(thread, &segment->threads) {
		uint64_t tsc = thread_first_tsc(thread);

		first = min_u64(first, tsc ? tsc - 1 : UINT64_MAX);
	}
	return first == UINT64_MAX ? segment->start_tsc : first;
}

static void describe_segment(struct writing *writing, const struct subject *subject)
{
	const struct segment *segment = subject->segment;
	pid_t pid = subject->process->pid;
	struct perf_origin origin = { pid, pid, -1, segment_birth(segment) };
	struct subject each = *subject;

	perf_file_add_name(&writing->file, subject_name(subject), true, origin);
	VEC_FOREACH(thread, &segment->threads) {
		each.thread = thread;
		perf_file_add_name(&writing->file, subject_name(&each), false,
		                   (struct perf_origin){ pid, thread->tid, -1, origin.tsc });
	}
	VEC_FOREACH(mapping, &segment->mappings) {
		const char *file = segment->modules.items[mapping->module].file;
		char *path = file ? realpath(file, NULL) : NULL;

		if (path)
			perf_file_add_mapping(
				&writing->file, mapping, path,
				(struct perf_origin){ pid, pid, -1,
			                              max_u64(origin.tsc, mapping->from_tsc) });
		free(path);
	}
}

static int write_thread(void *context, const struct subject *subject, struct error *error)
{
	struct writing *writing = context;

	if (writing->segment != subject->segment) {
		describe_segment(writing, subject);
		image_load_all(&subject->code->image);
	}
	writing->segment = subject->segment;
	return perf_file_add_stream(&writing->file, subject->thread, subject->process->pid, error);
}

int export_perf(const struct export_request *request, struct output *output, struct error *error)
{
	struct reading reading;
	struct writing writing = { .file = { output, &reading.bundle } };
	int status;

	if (output->in_place)
		return fail(error, ESPIPE, "--format=perf needs a regular file to write to");
	status = reading_open(&reading, request->paths[0], request->options, error);
	writing.file.timed = status == 0 && bundle_first_tsc(&reading.bundle);
	if (status == 0)
		status = reading_visit(&reading, note_times, &writing.file.timed, error);
	if (status == 0) {
		perf_file_begin(&writing.file);
		status = reading_visit(&reading, write_thread, &writing, error);
		perf_file_end(&writing.file);
	}
	reading_close(&reading);
	return status;
}
