/* Usage: busy THREADS. Each does the same second or so of calls and branches. */
#include <pthread.h>
#include <stdlib.h>

static __attribute__((noinline)) unsigned long collatz(unsigned long n)
{
	unsigned long steps = 0;

	for (; n != 1; steps++)
		n = n % 2 ? 3 * n + 1 : n / 2;
	return steps;
}

static void *work(void *total)
{
	unsigned long sum = 0;

	for (unsigned long n = 1; n < 4000000; n++)
		sum += collatz(n);
	*(unsigned long *)total = sum;
	return NULL;
}

int main(int count, char **arguments)
{
	long wanted = count == 2 ? strtol(arguments[1], NULL, 10) : 0;
	unsigned long totals[2] = { 0 };
	pthread_t threads[2];

	if (wanted < 1 || wanted > 2)
		return 2;
	for (long i = 0; i < wanted; i++)
		pthread_create(&threads[i], NULL, work, &totals[i]);
	for (long i = 0; i < wanted; i++)
		pthread_join(threads[i], NULL);
	return totals[0] != totals[wanted - 1];
}
