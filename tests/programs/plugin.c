/* Built twice, with different NAMEs and TURNS, for loading at one address. */
#ifndef TURNS
#define TURNS 1
#endif

static volatile int sink;

int NAME(void)
{
#if TURNS > 3
	sink = 7;
#endif
	for (int i = 0; i < TURNS; i++)
		sink += i;
	return sink;
}
