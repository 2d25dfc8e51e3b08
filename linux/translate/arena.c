#include "linux/translate/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "linux/process/code_map.h"
#include "linux/process/inject.h"
#include "linux/process/lifecycle.h"
#include "linux/process/registers.h"
#include "linux/translate/log.h"
#include "support/file.h"

#define MEMFD_NOEXEC_SEAL 8
#define MIN_CACHE_SIZE (2 * MIB)
#define STOCK 64
/* Near enough to the libraries for their data, and far enough not to move them. */
#define DISTANCE (3 * GIB / 2)

#define CALL(thread, number, ...) \
	thread_inject_syscall(thread, number, (const uint64_t[SYSCALL_ARGUMENTS]){ __VA_ARGS__ })

static bool has_own_filter(const struct thread *thread)
{
	static struct proc_status ours;
	struct proc_status theirs;

	if (!ours.pid)
		proc_status(getpid(), &ours);
	proc_status(thread->tid, &theirs);
	return theirs.seccomp_filters > ours.seccomp_filters;
}

/* A filter that is not ours too may kill the program for a call that we make. */
static int begin_calls(struct thread *thread, struct error *error)
{
	if (!thread || thread->in_syscall || thread->deliver || thread->state == THREAD_VFORKING)
		return fail(error, EBUSY, "the thread is busy");
	if (has_own_filter(thread) && thread_suspend_seccomp(thread, true) < 0)
		return fail(error, EPERM,
		            "its seccomp filter may forbid mapping the code cache; run the stub as "
		            "root");
	return 0;
}

static void end_calls(const struct thread *thread)
{
	thread_suspend_seccomp(thread, false);
}

/* @size, or less if that would be more than a @share of the program's address space. */
static size_t affordable(const struct thread *thread, size_t size, unsigned share, size_t least)
{
	struct rlimit limit;

	if (prlimit(thread->tid, RLIMIT_AS, NULL, &limit) < 0)
		return size;
	return max_u64(least, min_u64(size, page_start(limit.rlim_cur / share)));
}

static int explain(struct error *error, int64_t result, const char *what)
{
	if (result == -ENOMEM)
		return fail(error, ENOMEM, "there is no room for %s; raise ulimit -v", what);
	if (result == -EMFILE)
		return fail(error, EMFILE, "it has no free descriptor for %s; raise ulimit -n",
		            what);
	return fail_errno(error, (int)-result, "cannot map %s", what);
}

/* Make the file @size longer, and map that here with @overlap bytes before it. */
static int extend(struct arena *arena, size_t size, size_t overlap, struct piece *piece,
                  struct error *error)
{
	struct rlimit limit;
	void *bytes;

	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && arena->file_size + size > limit.rlim_cur)
		return fail(error, EFBIG,
		            "the code cache counts as a file; raise the stub's ulimit -f");
	if (ftruncate(arena->fd, (off_t)(arena->file_size + size)) < 0)
		return explain(error, -errno, "the code cache");
	bytes = mmap(NULL, overlap + size, PROT_READ | PROT_WRITE, MAP_SHARED, arena->fd,
	             (off_t)(arena->file_size - overlap));
	if (bytes == MAP_FAILED)
		return explain(error, -errno, "the code cache");
	madvise(bytes, overlap + size, MADV_DONTFORK);
	*piece = (struct piece){ .bytes = bytes, .size = overlap + size };
	return 0;
}

static struct piece part_of(struct piece piece, size_t offset, size_t size)
{
	return (struct piece){ piece.bytes + offset, piece.address + offset, size };
}

/* Returns the program's descriptor, or a negative errno. */
static int64_t create_file(struct thread *thread)
{
	struct memory *memory = thread->process->memory;
	uint64_t name = thread_regs(thread)->rsp - RED_ZONE - sizeof(CACHE_NAME);
	char saved[sizeof(CACHE_NAME)];
	int64_t fd;

	if (!memory_get(memory, name, saved, sizeof(saved)) ||
	    memory_write(memory, name, CACHE_NAME, sizeof(saved)) < 0)
		return -EBUSY;
	fd = CALL(thread, SYS_memfd_create, name, MFD_CLOEXEC | MEMFD_NOEXEC_SEAL);
	if (fd == -EINVAL)
		fd = CALL(thread, SYS_memfd_create, name, MFD_CLOEXEC);
	memory_write(memory, name, saved, sizeof(saved));
	return fd;
}

static uint64_t place_for(const struct thread *thread)
{
	struct regions regions;
	uint64_t top = 0;

	proc_regions(thread->tid, &regions);
	VEC_FOREACH(region, &regions.list)
		if (region->executable && (region->inode || !strcmp(region->name, "[vdso]")) &&
		    (region->inode || top < 4 * DISTANCE))
			top = region->start;
	regions_free(&regions);
	return top > 4 * DISTANCE ? top - DISTANCE : 0;
}

static int map_file(struct arena *arena, struct thread *thread, uint64_t fd, size_t log_size,
                    struct error *error)
{
	size_t code_size = affordable(thread, CACHE_SIZE, 16, MIN_CACHE_SIZE);
	struct piece whole = { 0 };
	int64_t result;

	if (extend(arena, code_size + log_size, 0, &whole, error) < 0)
		return error_status(error);
	result = CALL(thread, SYS_mmap, place_for(thread), whole.size, PROT_READ | PROT_EXEC,
	              MAP_SHARED, fd);
	whole.address = (uint64_t)result;
	if (result >= 0)
		result = CALL(thread, SYS_mmap, whole.address + code_size, log_size,
		              PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, code_size);
	if (result >= 0)
		result = CALL(thread, SYS_madvise, whole.address, whole.size, MADV_DONTFORK);
	if (result < 0) {
		if ((int64_t)whole.address >= 0)
			CALL(thread, SYS_munmap, whole.address, whole.size);
		munmap(whole.bytes, whole.size);
		return explain(error, result, "the code cache");
	}
	CALL(thread, SYS_madvise, whole.address, whole.size, MADV_DONTDUMP);
	arena->file_size = whole.size;
	arena->code = part_of(whole, 0, code_size);
	VEC_PUSH(&arena->mappings, whole);
	VEC_PUSH(&arena->spare, part_of(whole, code_size, log_size));
	return 0;
}

int arena_map(struct arena *arena, struct thread *thread, size_t log_size, struct error *error)
{
	int status = begin_calls(thread, error);
	int64_t fd;
	char *path;

	if (status < 0)
		return status;
	fd = create_file(thread);
	if (fd < 0) {
		end_calls(thread);
		return explain(error, fd, "the code cache");
	}
	path = xasprintf("/proc/%d/fd/%d", thread->tid, (int)fd);
	arena->fd = open(path, O_RDWR | O_CLOEXEC);
	free(path);
	if (arena->fd < 0)
		status = fail_errno(error, errno, "it is not dumpable, and the stub is not root");
	else
		status = map_file(arena, thread, (uint64_t)fd,
		                  affordable(thread, log_size, 64, LOG_MIN_SIZE), error);
	if (status < 0)
		close_fd(&arena->fd);
	CALL(thread, SYS_close, (uint64_t)fd);
	end_calls(thread);
	return status;
}

void arena_unmap(struct arena *arena, struct thread *thread)
{
	struct error ignored;
	bool can_call;

	if (!arena_is_mapped(arena))
		return;
	can_call = begin_calls(thread, &ignored) == 0;
	VEC_FOREACH(mapping, &arena->mappings) {
		if (can_call)
			CALL(thread, SYS_munmap, mapping->address, mapping->size);
		munmap(mapping->bytes, mapping->size);
	}
	if (can_call)
		end_calls(thread);
	fallocate(arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
	          (off_t)arena->file_size);
	close_fd(&arena->fd);
	VEC_FREE(&arena->mappings);
	VEC_FREE(&arena->spare);
	*arena = (struct arena){ 0 };
}

/* Given an old size of 0, mremap maps more of the same file, so no descriptor is needed. */
static int add_logs(struct arena *arena, struct thread *thread, size_t size, size_t count,
                    struct error *error)
{
	const struct piece *last = VEC_LAST(&arena->mappings);
	struct piece piece = { 0 };
	int64_t result;

	if (begin_calls(thread, error) < 0)
		return error_status(error);
	result = extend(arena, count * size, PAGE, &piece, error);
	if (result == 0) {
		result = CALL(thread, SYS_mremap, last->address + last->size - PAGE, 0, piece.size,
		              MREMAP_MAYMOVE);
		if (result < 0)
			munmap(piece.bytes, piece.size);
		if (result < 0)
			explain(error, result, "another thread's log");
	}
	end_calls(thread);
	if (result < 0)
		return error_status(error);
	piece.address = (uint64_t)result;
	arena->file_size += count * size;
	VEC_PUSH(&arena->mappings, piece);
	for (size_t i = 0; i < count; i++)
		VEC_PUSH(&arena->spare, part_of(piece, PAGE + i * size, size));
	return 0;
}

int arena_take(struct arena *arena, struct thread *thread, size_t size, struct piece *piece,
               struct error *error)
{
	size = affordable(thread, size, 64, LOG_MIN_SIZE);
	/* One that is too small is better than none. */
	if ((!arena->spare.count || VEC_LAST(&arena->spare)->size < size) &&
	    add_logs(arena, thread, size, 1, error) < 0 && !arena->spare.count)
		return error_status(error);
	*piece = arena->spare.items[--arena->spare.count];
	return 0;
}

void arena_give_back(struct arena *arena, struct piece piece)
{
	madvise(piece.bytes, piece.size, MADV_REMOVE);
	VEC_PUSH(&arena->spare, piece);
}

void arena_stock_up(struct arena *arena, struct thread *thread, size_t log_size)
{
	size_t size = affordable(thread, log_size, 64, LOG_MIN_SIZE);
	size_t count = affordable(thread, STOCK * size, 16, size) / size;
	struct error ignored;

	if (arena->spare.count < count)
		add_logs(arena, thread, size, count - arena->spare.count, &ignored);
}

bool arena_overlaps(const struct arena *arena, uint64_t start, uint64_t size)
{
	VEC_FOREACH(mapping, &arena->mappings)
		if (start < mapping->address + mapping->size &&
		    (start >= mapping->address || size > mapping->address - start))
			return true;
	return false;
}
