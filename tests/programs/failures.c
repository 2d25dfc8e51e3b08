/* Fails in the way that its first argument names. The faulty line of each ends in a comment with
 * that name. A second argument makes it work for a while first, deep in the stack, so that a small
 * ring loses the calls that led there.
 */
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t audit_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;
static volatile unsigned sink, rounds, done;
static int *volatile nowhere;
static void (*volatile hook)(void);

static APART void work(void)
{
	for (unsigned i = 0; i < rounds; i++)
		if (i % 3)
			sink++;
}

static APART void fill(volatile char *bytes, size_t size, char value)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = value;
}

static APART void wipe(char value)
{
	char label[16];

	work();
	fill(label, 200, value);
} /* wiped, smeared */

static APART void wiped(void)
{
	wipe(0);
	sink++;
}

static APART void smeared(void)
{
	wipe('A');
	sink++;
}

static APART void pointer(void)
{
	work();
	hook(); /* pointer, garbage */
	sink++;
}

static APART void garbage(void)
{
	memset((void *)&hook, 0x6b, sizeof(hook));
	pointer();
	sink++;
}

static APART void tail(void)
{
	work();
	hook(); /* tail */
}

static inline __attribute__((always_inline)) void check_balance(unsigned balance)
{
	assert(balance == 7); /* assertion */
}

static APART void assertion(void)
{
	work();
	check_balance(done);
}

static APART unsigned descend(unsigned depth)
{
	if (done)
		return 0;
	sink = descend(depth + 1); /* overflow, threadoverflow */
	return sink;
}

static APART void overflow(void)
{
	work();
	sink = descend(0);
}

static APART void store(void)
{
	work();
	nowhere[4] = 1; /* thread, handled, child */
}

static APART void *worker(void *function)
{
	pthread_setname_np(pthread_self(), "worker <&>");
	((void (*)(void))function)();
	return NULL;
}

static pthread_t start(void (*function)(void))
{
	pthread_t id;

	pthread_create(&id, NULL, worker, (void *)function);
	return id;
}

static APART void thread(void)
{
	pthread_join(start(store), NULL);
}

static APART void threadoverflow(void)
{
	pthread_join(start(overflow), NULL);
}

static APART void library(void)
{
	work();
	sink = (unsigned)strlen((const char *)nowhere); /* library */
}

static void give_up(int number)
{
	signal(number, SIG_DFL);
	abort();
}

static APART void handled(void)
{
	signal(SIGSEGV, give_up);
	store();
	sink++;
}

static APART void child(void)
{
	if (fork() == 0)
		store();
	wait(NULL);
	exit(1);
}

static APART void quit(void)
{
	work();
	exit(3); /* quit */
}

static void say_ready(void)
{
	puts("ready");
	fflush(stdout);
}

static APART unsigned is_done(void)
{
	/* Only once the loop is all that there is to see. */
	if (++sink == 1000000)
		say_ready();
	return done;
}

static APART void spin(void)
{
	work();
	while (!is_done()) /* spin */
		continue;
	sink++;
}

static APART void audit(void)
{
	pthread_mutex_lock(&audit_lock);
	work();
	pthread_barrier_wait(&both_hold_one);
	pthread_mutex_lock(&ledger_lock); /* audit */
	sink++;
}

static APART void deadlock(void)
{
	pthread_barrier_init(&both_hold_one, NULL, 2);
	start(audit);
	pthread_mutex_lock(&ledger_lock);
	work();
	pthread_barrier_wait(&both_hold_one);
	say_ready();
	pthread_mutex_lock(&audit_lock); /* deadlock */
	sink++;
}

int main(int count, char **arguments)
{
#define WAY(name)           \
	{                   \
#name, name \
	}
	static const struct {
		const char *name;
		void (*run)(void);
	} ways[] = {
		WAY(wiped),     WAY(smeared),  WAY(pointer),        WAY(garbage), WAY(tail),
		WAY(assertion), WAY(overflow), WAY(threadoverflow), WAY(thread),  WAY(library),
		WAY(handled),   WAY(child),    WAY(quit),           WAY(spin),    WAY(deadlock)
	};

	rounds = count > 2 ? 100000 : 5;
	for (size_t i = 0; i < sizeof(ways) / sizeof(ways[0]); i++)
		if (strcmp(arguments[1], ways[i].name) == 0)
			ways[i].run(); /* main */
	return 2;                      /* unknown */
}
