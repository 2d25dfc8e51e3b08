/* What the benchmark debugs: one busy thread, while as many as the argument says are asleep. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

unsigned char noise[2 << 20];
static pthread_barrier_t started;

__attribute__((noinline)) void tick(void)
{
	__asm__ volatile("nop");
}

__attribute__((noinline)) void tock(void)
{
	__asm__ volatile("nop; nop");
}

static void *sleeper(void *unused)
{
	pthread_barrier_wait(&started);
	while (pause())
		continue;
	return unused;
}

int main(int count, char **arguments)
{
	int sleepers = count > 1 ? atoi(arguments[1]) : 0;
	pthread_attr_t small;
	pthread_t thread;

	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (unsigned char)random();
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 65536);
	pthread_barrier_init(&started, NULL, sleepers + 1);
	for (int i = 0; i < sleepers; i++)
		pthread_create(&thread, &small, sleeper, NULL);
	pthread_barrier_wait(&started);
	for (;;) {
		tick();
		tock();
	}
}
