/* Ways of leaving a function other than by returning. Each scene counts its own calls, prints
 * the counts, and calls probe() from the same place before, between and after its turns.
 * Usage: stacks SCENE TURNS
 */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTIONS(X)  \
	X(probe);     \
	X(leaf);      \
	X(even);      \
	X(odd);       \
	X(state_a);   \
	X(state_b);   \
	X(relay);     \
	X(dive);      \
	X(guarded);   \
	X(nest);      \
	X(on_signal); \
	X(yield);     \
	X(producer);  \
	X(consumer);  \
	X(deeper);    \
	X(rare);      \
	X(lopsided);  \
	X(compare);
#define DECLARE(name) static volatile long name##_calls
#define PRINT(name) printf(#name " %ld\n", name##_calls)
#define COUNT(name) (name##_calls = name##_calls + 1)
#ifdef __clang__
#define WHOLE extern "C" __attribute__((noinline))
#else
#define WHOLE extern "C" __attribute__((noipa))
#endif

FUNCTIONS(DECLARE)

static volatile int sink;
static int turns;

WHOLE void probe()
{
	COUNT(probe);
}

WHOLE int leaf(int value)
{
	COUNT(leaf);
	return value + 1;
}

WHOLE int odd(int n);

WHOLE int even(int n)
{
	COUNT(even);
	return n ? odd(n - 1) : leaf(n);
}

WHOLE int odd(int n)
{
	COUNT(odd);
	return n ? even(n - 1) : leaf(n);
}

WHOLE int state_a(int n);
WHOLE int state_b(int n);
static int (*volatile states[])(int) = { state_a, state_b, leaf };

WHOLE int state_a(int n)
{
	COUNT(state_a);
	return states[n ? 1 : 2](n - 1);
}

WHOLE int state_b(int n)
{
	COUNT(state_b);
	return states[n ? 0 : 2](n - 1);
}

WHOLE int compare(const void *a, const void *b)
{
	COUNT(compare);
	return strcmp((const char *)a, (const char *)b);
}

WHOLE __attribute__((cold)) void rare()
{
	COUNT(rare);
}

WHOLE int lopsided(int n)
{
	COUNT(lopsided);
	if (n % 5 == 0) {
		rare();
		rare();
	}
	return leaf(n) + 1;
}

WHOLE int relay(int n)
{
	COUNT(relay);
	return lopsided(n);
}

WHOLE void tails()
{
	for (int i = 0; i < turns; i++) {
		char words[][4] = { "two", "one", "six", "ten" };

		sink = even(i % 50) + state_a(i % 30) + relay(i);
		qsort(words, 4, sizeof(words[0]), compare);
		probe();
	}
}

static jmp_buf back;

/* The outermost of a recursion is the one that goes on. */
WHOLE void dive(int depth)
{
	COUNT(dive);
	if (depth == 5 && sink != -1)
		longjmp(back, 1);
	for (volatile int i = 0; i < (depth ? 1 : turns); i++) {
		if (depth || !setjmp(back))
			dive(depth + 1);
		probe();
	}
}

WHOLE void jumps()
{
	dive(0);
}

struct Guard {
	~Guard()
	{
		sink = leaf(0);
	}
};

WHOLE void guarded(int depth)
{
	Guard guard;

	COUNT(guarded);
	if (depth == 0)
		throw depth;
	if (depth > 0)
		guarded(depth - 1);
}

/* Likewise: only the outermost catches. */
WHOLE void nest(int depth)
{
	COUNT(nest);
	for (int i = 0; depth == 0 && i < turns; i++) {
		try {
			nest(1);
		} catch (int) {
			sink = 0;
		}
		probe();
	}
	if (depth == 3)
		guarded(2);
	else if (depth)
		nest(depth + 1);
	sink = 1;
}

WHOLE void throws()
{
	nest(0);
}

static sigjmp_buf escape;

WHOLE void on_signal(int signal)
{
	COUNT(on_signal);
	if (signal == SIGUSR2)
		siglongjmp(escape, 1);
	sink = leaf(signal);
}

WHOLE void signals()
{
	signal(SIGUSR1, on_signal);
	signal(SIGUSR2, on_signal);
	for (volatile int i = 0; i < turns; i++) {
		if (!sigsetjmp(escape, 1))
			raise(i % 2 ? SIGUSR1 : SIGUSR2);
		probe();
	}
}

static ucontext_t contexts[3];
static int running;

/* All share this, so the return from swapcontext() does not say which was resumed. */
WHOLE void yield()
{
	int from = running;

	COUNT(yield);
	running = (running + 1) % 3;
	swapcontext(&contexts[from], &contexts[running]);
	sink = 0;
}

WHOLE void deeper()
{
	COUNT(deeper);
	yield();
	sink = 1;
}

WHOLE void producer()
{
	COUNT(producer);
	while (sink != -1)
		deeper();
}

WHOLE void consumer()
{
	COUNT(consumer);
	while (sink != -1) {
		sink = leaf(1);
		yield();
	}
}

WHOLE void coroutines()
{
	static char stacks[3][32768];

	for (int i = 1; i < 3; i++) {
		getcontext(&contexts[i]);
		contexts[i].uc_stack.ss_sp = stacks[i];
		contexts[i].uc_stack.ss_size = sizeof(stacks[i]);
		makecontext(&contexts[i], i == 1 ? producer : consumer, 0);
	}
	for (int i = 0; i < turns; i++) {
		yield();
		probe();
	}
}

namespace shop
{
template <typename T> struct Cart {
	static __attribute__((always_inline)) T doubled(T value)
	{
		return leaf(value) * 2; /* the inlined line */
	}

	static __attribute__((noinline, used)) T total(T value)
	{
		return doubled(value) + sink; /* where it is inlined */
	}
};
} // namespace shop

/* Quoted, an assembler takes any name. */
__asm__(".text\n"
        ".type \"</script><img src=x onerror=alert(1)>&amp;a;b\", @function\n"
        "\"</script><img src=x onerror=alert(1)>&amp;a;b\":\n"
        ".Lmarkup: mov $20000, %ecx\n"
        "1: loop 1b\n"
        "ret\n"
        ".data\n"
        "markup: .quad .Lmarkup\n"
        ".text");
extern "C" void (*markup)();

WHOLE void names()
{
	sink = shop::Cart<int>::total(turns);
	markup();
	sink = 0;
}

int main(int count, char **arguments)
{
	static const struct {
		const char *name;
		void (*play)();
	} scenes[] = { { "tails", tails },     { "jumps", jumps },           { "throws", throws },
		       { "signals", signals }, { "coroutines", coroutines }, { "names", names } };

	if (count != 3)
		return 2;
	turns = (int)strtol(arguments[2], nullptr, 10);
	for (const auto &scene : scenes)
		if (strcmp(arguments[1], scene.name) == 0)
			scene.play();
	FUNCTIONS(PRINT)
	return 0;
}
