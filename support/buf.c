#include "support/buf.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void buf_free(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ 0 };
}

uint8_t *buf_reserve(struct buf *buf, size_t size)
{
	assert(size < SIZE_MAX / 2 - buf->size);
	if (!buf->data || size >= buf->capacity - buf->size) {
		buf->capacity = max_u64(buf->size + size + 1, max_u64(2 * buf->capacity, 64));
		buf->data = xrealloc(buf->data, buf->capacity, 1);
		buf->data[buf->size] = 0;
	}
	return buf->data + buf->size;
}

void buf_commit(struct buf *buf, size_t size)
{
	assert(size < buf->capacity - buf->size);
	buf->size += size;
	buf->data[buf->size] = 0;
}

void buf_truncate(struct buf *buf, size_t size)
{
	assert(size <= buf->size);
	buf->size = size;
	if (buf->data)
		buf->data[size] = 0;
}

void buf_drop_front(struct buf *buf, size_t size)
{
	assert(size <= buf->size);
	if (!size)
		return;
	memmove(buf->data, buf->data + size, buf->size - size);
	buf_truncate(buf, buf->size - size);
}

void buf_add(struct buf *buf, const void *bytes, size_t size)
{
	if (!size)
		return;
	memcpy(buf_reserve(buf, size), bytes, size);
	buf_commit(buf, size);
}

void buf_add_byte(struct buf *buf, uint8_t byte)
{
	buf_add(buf, &byte, 1);
}

void buf_add_string(struct buf *buf, const char *text)
{
	buf_add(buf, text, strlen(text));
}

void buf_add_hex(struct buf *buf, const void *bytes, size_t size)
{
	uint8_t *restrict out = buf_reserve(buf, 2 * size);
	const uint8_t *restrict in = bytes;

	/* Arithmetic, not a table, so that the compiler can vectorize it. */
	for (size_t i = 0; i < size; i++) {
		uint8_t high = in[i] >> 4, low = in[i] & 15;

		out[2 * i] = (uint8_t)(high + (high > 9 ? 'a' - 10 : '0'));
		out[2 * i + 1] = (uint8_t)(low + (low > 9 ? 'a' - 10 : '0'));
	}
	buf_commit(buf, 2 * size);
}

void buf_add_hex_string(struct buf *buf, const char *text)
{
	buf_add_hex(buf, text, strlen(text));
}

void buf_add_decimal(struct buf *buf, uint64_t value, size_t width, char fill)
{
	char digits[20];
	size_t size = 0;
	uint8_t *out;

	do
		digits[sizeof(digits) - ++size] = (char)('0' + value % 10);
	while (value /= 10);
	width = max_u64(width, size);
	out = memset(buf_reserve(buf, width), fill, width - size);
	memcpy(out + width - size, digits + sizeof(digits) - size, size);
	buf_commit(buf, width);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
	for (size_t room = 128;;) {
		va_list arguments;
		int size;

		va_start(arguments, format);
		size = vsnprintf((char *)buf_reserve(buf, room), room + 1, format, arguments);
		va_end(arguments);
		assert(size >= 0);
		if ((size_t)size <= room) {
			buf_commit(buf, (size_t)size);
			return;
		}
		room = (size_t)size;
	}
}

const char *buf_string(const struct buf *buf)
{
	return buf->data ? (const char *)buf->data : "";
}

char *buf_take_string(struct buf *buf)
{
	char *text = buf->data ? (char *)buf->data : xstrdup("");

	*buf = (struct buf){ 0 };
	return text;
}
