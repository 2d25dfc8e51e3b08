/* Reads the little-endian fields of a foreign file. Past the end it yields zeros and sets @overrun,
 * so read a whole structure and check once.
 */
#pragma once

#include <string.h>

#include "support/base.h"

struct cursor {
	const uint8_t *data; /* borrowed */
	size_t at;           /* counted from @data; after an overrun, where that happened */
	size_t end;
	bool overrun;
};

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->overrun ? 0 : cursor->end - cursor->at;
}

/* The next @size bytes, or NULL. */
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t size)
{
	cursor->overrun |= size > cursor_left(cursor);
	if (cursor->overrun)
		return NULL;
	cursor->at += size;
	return cursor->data + cursor->at - size;
}

/* An unsigned number of up to 8 bytes. */
static inline uint64_t cursor_number(struct cursor *cursor, size_t size)
{
	const uint8_t *bytes = cursor_take(cursor, size);
	uint64_t value = 0;

	if (bytes)
		memcpy(&value, bytes, size);
	return value;
}

/* A string that ends in NUL; "" after an overrun. */
static inline const char *cursor_string(struct cursor *cursor)
{
	const char *text = (const char *)cursor_take(cursor, 0);

	return text && cursor_take(cursor, strnlen(text, cursor_left(cursor)) + 1) ? text : "";
}

/* Pass over @size bytes, and return a cursor for them alone. */
static inline struct cursor cursor_part(struct cursor *cursor, uint64_t size)
{
	size_t start = cursor->at;

	cursor_take(cursor, size);
	return (struct cursor){ cursor->data, start, cursor->at, cursor->overrun };
}

/* All that follows @offset. */
static inline struct cursor cursor_from(const struct cursor *whole, uint64_t offset)
{
	return (struct cursor){ whole->data, min_u64(offset, whole->end), whole->end,
		                offset > whole->end };
}
