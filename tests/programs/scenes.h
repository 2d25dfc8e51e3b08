/* For programs that play the scene named by their argument, and exit with 0 if all was well. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "markers.h"

#define CHECK(condition) \
	((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define SCENE(name)         \
	{                   \
#name, name \
	}

struct scene {
	const char *name;
	void (*play)(void);
};

/* With no argument, lists them. */
static inline int play(const struct scene *scenes, char **arguments)
{
	for (; scenes->name; scenes++) {
		if (!arguments[1]) {
			puts(scenes->name);
		} else if (strcmp(arguments[1], scenes->name) == 0) {
			begin();
			scenes->play();
			end();
			return 0;
		}
	}
	return arguments[1] != NULL;
}
