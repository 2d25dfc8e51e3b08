/* Plays the processor's part in the guest: describes its own control flow to the test PMU.
 * Elsewhere the writes go nowhere, so that it can be single-stepped for comparison.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "markers.h"

enum {
	BARE,
	AFTER_TSC,
	AFTER_PSB
};
enum {
	PGD = 0x01,
	PGE = 0x11,
	FUP = 0x1d
};

void walk(int turns);
extern char leaf[], walk_done[];
__asm__(".text; .globl walk, leaf, walk_done\n"
        "leaf: nop; ret\n"
        "walk: call leaf; dec %edi; jnz walk\n"
        "walk_done: ret");

struct packets {
	uint8_t *bytes;
	size_t size;
};

static int device, cpus[2], finished[2], with_psbs;

static KEPT void checkpoint(void)
{
	__asm__ volatile("nop; nop; nop");
}

static void add_ip(struct packets *out, uint8_t opcode, const void *ip)
{
	out->bytes[out->size++] = opcode | 3 << 5;
	memcpy(out->bytes + out->size, &ip, 6);
	out->size += 6;
}

/* From @from to the end of walk(): each turn is a compressed return and a conditional branch. */
static void add_turns(struct packets *out, const void *from, int turns)
{
	add_ip(out, PGE, from);
	while (turns--)
		out->bytes[out->size++] = turns ? 0x0e : 0x0c;
	add_ip(out, FUP, walk_done);
	out->bytes[out->size++] = PGD;
}

static void add_interruption(struct packets *out, const void *from, const void *at)
{
	add_ip(out, PGE, from);
	add_ip(out, FUP, at);
	out->bytes[out->size++] = PGD;
}

static ssize_t emit(struct packets *out, int prefix)
{
	ssize_t taken = pwrite(device, out->bytes, out->size, prefix);

	out->size = 0;
	return taken;
}

static void move_to(int index)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpus[index % 2], &set);
	sched_setaffinity(0, sizeof(set), &set);
}

static void *walker(void *argument)
{
	uint8_t bytes[256];
	struct packets out = { bytes, 0 };
	int number = (int)(long)argument;

	for (int round = 0; round < 6; round++) {
		int turns = 2 + 3 * number + round;

		move_to(round + number);
		walk(turns);
		/* Without PSBs, it is switched out inside a call whose return is then compressed.
		 */
		if (!with_psbs) {
			add_interruption(&out, walk, leaf);
			emit(&out, AFTER_TSC);
			move_to(round + number + 1);
		}
		add_turns(&out, with_psbs ? (void *)walk : leaf, turns);
		emit(&out, with_psbs ? AFTER_PSB : AFTER_TSC);
	}
	if (write(finished[1], "", 1) == 1)
		pause();
	return NULL;
}

static void walkers(char **arguments)
{
	uint8_t bytes[32];
	pthread_t thread;

	with_psbs = strcmp(arguments[0], "psb") == 0;
	/* LLDB takes two PSB headers in a row for one, so put an empty run after each first one. */
	for (int i = 0; i < 2; i++) {
		struct packets out = { bytes, 0 };

		move_to(i);
		add_interruption(&out, walk, walk);
		emit(&out, AFTER_TSC);
	}
	for (long i = 0; i < 2 && (i || pipe(finished) == 0); i++)
		pthread_create(&thread, NULL, walker, (void *)i);
	for (int i = 0; i < 2 && read(finished[0], bytes, 1) == 1; i++)
		continue;
}

/* Numbers of eight bytes each, with a checkpoint after every so many. */
static void count(char **arguments)
{
	uint64_t total = strtoul(arguments[0], NULL, 0), stride = strtoul(arguments[1], NULL, 0);

	for (uint64_t number = 1; number <= total; number++) {
		emit(&(struct packets){ (uint8_t *)&number, sizeof(number) }, BARE);
		if (number % stride == 0)
			checkpoint();
	}
}

/* The text, on each CPU. */
static void *say(void *text)
{
	for (int i = 0; i < 2; i++) {
		move_to(i);
		emit(&(struct packets){ text, strlen(text) }, BARE);
	}
	return NULL;
}

/* Each word: the first from a thread that exits, the others each from a new image. */
static void words(char **arguments)
{
	pthread_t thread;

	pthread_create(&thread, NULL, say, arguments[0]);
	pthread_join(thread, NULL);
	say("main");
	if (!arguments[1])
		return;
	arguments[0] = "words";
	arguments[-1] = "/bin/feeder";
	execv(arguments[-1], arguments - 1);
}

/* One walk of far more turns than a buffer holds, all at once; then a short one. */
static void flood(char **arguments)
{
	struct packets out = { malloc(2 << 20), 0 };

	move_to(atoi(arguments[0]));
	add_turns(&out, walk, (2 << 20) - 64);
	emit(&out, AFTER_TSC);
	do {
		sched_yield();
		add_turns(&out, walk, 5);
	} while (emit(&out, AFTER_TSC) == 0);
	free(out.bytes);
}

/* Many walks of 1,000 turns, once a byte has come on standard input. */
static void steady(char **arguments)
{
	uint8_t bytes[1100];
	struct packets out = { bytes, 0 };

	for (int left = read(0, bytes, 1) == 1 ? atoi(arguments[0]) : 0; left; left--) {
		add_turns(&out, walk, 1000);
		emit(&out, AFTER_TSC);
	}
}

int main(int argument_count, char **arguments)
{
	static const struct {
		const char *name;
		void (*play)(char **arguments);
	} scenes[] = { { "walkers", walkers },
		       { "count", count },
		       { "words", words },
		       { "flood", flood },
		       { "steady", steady } };
	cpu_set_t allowed;

	device = open("/dev/ptfeed", O_WRONLY);
	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0, found = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			cpus[found++] = cpu;
	begin();
	for (size_t i = 0; argument_count > 2 && i < sizeof(scenes) / sizeof(scenes[0]); i++)
		if (strcmp(arguments[1], scenes[i].name) == 0)
			scenes[i].play(arguments + 2);
	end();
	return 0;
}
