#include "client/export/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/file.h"
#include "support/text.h"

#define CHUNK (256 * KIB)
#define MODE 0666

static void name_temporary(struct output *output)
{
	const char *name = path_name(output->target);

	output->temporary = xasprintf("%.*s.ptscope-export-%d", (int)(name - output->target),
	                              output->target, getpid());
}

/* A file without a name vanishes however the program ends. */
static int open_temporary(struct output *output)
{
	const char *name = path_name(output->target);
	char *folder = xasprintf("%.*s.", (int)(name - output->target), output->target);
	int fd = access("/proc/self/fd", X_OK) == 0
	                 ? open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, MODE)
	                 : -1;

	free(folder);
	if (fd >= 0)
		return fd;
	name_temporary(output);
	return open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, MODE);
}

int output_open(struct output *output, const char *destination, struct error *error)
{
	bool is_standard = strcmp(destination, "-") == 0 || strcmp(destination, "/dev/stdout") == 0;
	struct stat file;

	*output = (struct output){
		.destination = destination,
		.in_place =
			is_standard || (stat(destination, &file) == 0 && !S_ISREG(file.st_mode)),
		.target = realpath(destination, NULL),
	};
	if (!output->target)
		output->target = xstrdup(destination);
	if (is_standard)
		output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	else
		output->fd = output->in_place ? open(destination, O_WRONLY | O_CLOEXEC)
		                              : open_temporary(output);
	return output->fd < 0 ? fail_errno(error, errno, "cannot write %s", destination) : 0;
}

static void write_out(struct output *output, const void *bytes, size_t size)
{
	if (!output->status)
		output->status = write_all(output->fd, bytes, size);
	output->written += size;
}

static void flush(struct output *output)
{
	write_out(output, output->pending.data, output->pending.size);
	buf_truncate(&output->pending, 0);
}

void output_spill(struct output *output)
{
	if (output->pending.size >= CHUNK)
		flush(output);
}

void output_add(struct output *output, const void *bytes, size_t size)
{
	if (size < CHUNK) {
		buf_add(&output->pending, bytes, size);
		output_spill(output);
		return;
	}
	flush(output);
	write_out(output, bytes, size);
}

void output_patch(struct output *output, uint64_t offset, const void *bytes, size_t size)
{
	flush(output);
	if (!output->status && pwrite(output->fd, bytes, size, (off_t)offset) < 0)
		output->status = -errno;
}

static int move_into_place(struct output *output)
{
	char nameless[64];

	if (!output->temporary) {
		snprintf(nameless, sizeof(nameless), "/proc/self/fd/%d", output->fd);
		name_temporary(output);
		if (linkat(AT_FDCWD, nameless, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW) < 0)
			return -errno;
	}
	if (rename(output->temporary, output->target) < 0)
		return -errno;
	replace_string(&output->temporary, NULL);
	return 0;
}

int output_commit(struct output *output, struct error *error)
{
	flush(output);
	if (!output->status && !output->in_place)
		output->status = move_into_place(output);
	if (output->status)
		return fail_errno(error, -output->status, "cannot write %s", output->destination);
	return 0;
}

void output_close(struct output *output)
{
	if (output->temporary && output->fd >= 0)
		unlink(output->temporary);
	close_fd(&output->fd);
	free(output->temporary);
	free(output->target);
	buf_free(&output->pending);
}
