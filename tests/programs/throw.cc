/* Throws across frames that have destructors to run. */
#include "markers.h"

static volatile int sink;

struct Guard {
	~Guard()
	{
		sink = sink + 1;
	}
};

static KEPT void descend(int depth)
{
	Guard guard;

	if (depth == 0)
		throw depth;
	if (depth > 0)
		descend(depth - 1);
}

static void attempt()
{
	try {
		descend(2);
	} catch (int) {
		sink = sink + 1;
	}
}

int main()
{
	/* The first throw also does the unwinder's lengthy set-up. */
	attempt();
	begin();
	attempt();
	end();
	return 0;
}
