/* Three threads, each with a path of its own, that move between CPUs. They stay until end(). */
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "markers.h"

#define WORKERS 3

static cpu_set_t stops[2];
static int finished[2], released[2];
static volatile int sinks[WORKERS];

static KEPT void work_begin(void)
{
	__asm__ volatile("nop; nop; nop");
}

static KEPT void work_end(void)
{
	__asm__ volatile("nop; nop; nop; nop");
}

static KEPT void spin(long worker, int turns)
{
	for (int i = 0; i < turns; i++)
		if (i % (worker + 2) == 0)
			sinks[worker] += i;
}

static void *work(void *argument)
{
	long worker = (long)argument;
	char byte;

	work_begin();
	for (long round = 0; round < 4 + worker; round++) {
		sched_setaffinity(0, sizeof(cpu_set_t), &stops[(round + worker) % 2]);
		spin(worker, 60);
	}
	work_end();
	return (void *)(write(finished[1], "", 1) + read(released[0], &byte, 1));
}

int main(void)
{
	pthread_t workers[WORKERS];
	cpu_set_t allowed;
	int found = 0;
	char byte;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			CPU_SET(cpu, &stops[found++]);
	if (pipe(finished) || pipe(released))
		return 1;
	begin();
	for (long i = 0; i < WORKERS; i++)
		pthread_create(&workers[i], NULL, work, (void *)i);
	for (int i = 0; i < WORKERS; i++)
		if (read(finished[0], &byte, 1) != 1)
			return 1;
	end();
	close(released[1]);
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
	_exit(0);
}
