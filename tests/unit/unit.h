/* What the unit tests share. */
#pragma once

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
/* Ours has the same name. */
#undef fail
#undef fail_msg

#include "support/base.h"

#define TEST(name) static void name(UNUSED void **state)
#define RUN_TESTS(...)                                             \
	int main(void)                                             \
	{                                                          \
		const struct CMUnitTest tests[] = { __VA_ARGS__ }; \
		return cmocka_run_group_tests(tests, NULL, NULL);  \
	}
#define CASE cmocka_unit_test

#define assert_contains(text, part) assert_string_equal(strstr(text, part) ? (part) : (text), part)

/* A number below @limit. The same seed gives the same series everywhere. */
static inline uint64_t random_below(uint64_t *seed, uint64_t limit)
{
	*seed = *seed * 6364136223846793005 + 1442695040888963407;
	return (*seed >> 24) % limit;
}
