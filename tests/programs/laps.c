/* Usage: laps COUNT [kill]. Runs the same calls from begin() to end() that many times. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "markers.h"

static volatile long laps;

static KEPT int pick(int value)
{
	return value & 1 ? 3 * value + 1 : value / 2;
}

static int (*volatile chosen)(int) = pick;

int main(int count, char **arguments)
{
	for (long wanted = strtol(arguments[1], NULL, 10); laps < wanted; laps++) {
		begin();
		for (int value = 27; value != 1;)
			value = chosen(value);
		end();
	}
	return count > 2 ? kill(getpid(), SIGKILL) : 0;
}
