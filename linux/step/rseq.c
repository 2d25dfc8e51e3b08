#include "linux/step/rseq.h"

#include "linux/process/memory.h"

/* PTRACE_GET_RSEQ_CONFIGURATION and struct rseq_cs, which older headers lack. */
#define GET_CONFIGURATION 0x420f

struct description {
	uint32_t version;
	uint32_t flags;
	uint64_t start;
	uint64_t size;
	uint64_t abort;
};

#define NEARBY 256

bool rseq_is_registered(struct process *process)
{
	const struct thread *thread;
	uint64_t area = 0;

	TAILQ_FOREACH(thread, &process->threads, link)
		if (!area)
			ptrace_call(GET_CONFIGURATION, thread->tid, sizeof(area), (uintptr_t)&area);
	return area;
}

bool rseq_is_described_at(const struct memory *memory, uint64_t address, uint64_t ip)
{
	struct description description;

	return address % sizeof(description) == 0 &&
	       memory_get(memory, address, &description, sizeof(description)) &&
	       !description.version && description.start - ip < NEARBY && description.size &&
	       description.size < PAGE && description.abort;
}
