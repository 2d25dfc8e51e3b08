/* Busy threads that check their own sums while a timer interrupts them. For each line of input it
 * waits until every one has made progress, and answers "ok".
 */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>

#include "scenes.h"

#define WORKERS 3

static volatile long rounds[WORKERS];

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static unsigned long sum(void)
{
	unsigned long total = 0;
	int numbers[64];

	for (int i = 0; i < 64; i++)
		numbers[i] = i * 37 % 64;
	qsort(numbers, 64, sizeof(*numbers), compare);
	for (int i = 0; i < 64; i++)
		total = total * 31 + numbers[i];
	return total;
}

static void on_timer(int signal)
{
	sum();
}

static void *work(void *index)
{
	for (unsigned long expected = sum();; rounds[(long)index]++) {
		void *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		CHECK(sum() == expected && munmap(page, 4096) == 0);
		sched_yield();
	}
}

int main(void)
{
	pthread_t thread;
	char line[8];

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_timer, .sa_flags = SA_RESTART },
	          NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 2000 }, { 0, 2000 } }, NULL);
	for (long i = 0; i < WORKERS; i++)
		pthread_create(&thread, NULL, work, (void *)i);
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (puts("ready"); fgets(line, sizeof(line), stdin); puts("ok"))
		for (int i = 0; i < WORKERS; i++)
			for (long seen = rounds[i]; rounds[i] < seen + 2;)
				sched_yield();
	return 0;
}
