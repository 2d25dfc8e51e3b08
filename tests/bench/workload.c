/* Ordinary library code, full of calls and branches: sorting, matching and formatting.
 * Each turn is about a million instructions. Usage: workload TURNS
 */
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINES 200

static char lines[LINES][48];

static int compare_lines(const void *a, const void *b)
{
	return strcmp(a, b);
}

static void format_lines(unsigned *seed)
{
	for (int i = 0; i < LINES; i++)
		snprintf(lines[i], sizeof(lines[i]), "%x item-%d %.2f", rand_r(seed), i,
		         rand_r(seed) / 1e6);
}

static long match_lines(const regex_t *pattern)
{
	long matches = 0;

	for (int i = 0; i < LINES; i++)
		matches += regexec(pattern, lines[i], 0, NULL, 0) == 0;
	return matches;
}

int main(int count, char **arguments)
{
	unsigned seed = 1;
	long matches = 0;
	regex_t pattern;

	if (count != 2 || regcomp(&pattern, "[a-f][0-9] item-[0-9]*[05] ", REG_EXTENDED) != 0)
		return 2;
	for (long turns = strtol(arguments[1], NULL, 10); turns > 0; turns--) {
		format_lines(&seed);
		qsort(lines, LINES, sizeof(lines[0]), compare_lines);
		matches += match_lines(&pattern);
	}
	regfree(&pattern);
	return matches == 0;
}
