#include "client/bundle/blob.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "support/file.h"

static int map_file(struct blob *blob, int fd)
{
	struct stat file;
	void *space;

	if (fd < 0 || fstat(fd, &file) < 0)
		return -errno;
	if (!S_ISREG(file.st_mode))
		return S_ISDIR(file.st_mode) ? -EISDIR : -EINVAL;
	/* libipt 2.0.5 can read one byte past a trace, so leave a spare page behind the file. */
	space = mmap(NULL, (size_t)file.st_size + 4 * KIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS,
	             -1, 0);
	if (space == MAP_FAILED)
		return -errno;
	*blob = (struct blob){ space, (size_t)file.st_size, (size_t)file.st_size + 4 * KIB };
	if (blob->size &&
	    mmap(space, blob->size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) == MAP_FAILED)
		return -errno;
	return 0;
}

int blob_open(struct blob *blob, const char *path, struct error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), status;

	*blob = (struct blob){ 0 };
	status = map_file(blob, fd);
	close_fd(&fd);
	if (status == 0)
		return 0;
	blob_close(blob);
	return fail_errno(error, -status, "cannot read %s", path);
}

void blob_close(struct blob *blob)
{
	if (blob->mapped)
		munmap((void *)(uintptr_t)blob->data, blob->mapped);
	*blob = (struct blob){ 0 };
}
