/* A growing byte buffer. A zeroed one is empty. Its bytes are always followed by a NUL. */
#pragma once

#include "support/base.h"

struct buf {
	uint8_t *data; /* owned; NULL until something is added */
	size_t size;
	size_t capacity;
};

/* Release the memory and leave @buf empty. */
void buf_free(struct buf *buf);

/* Room for @size more bytes. Fill some, then count them with buf_commit(). */
uint8_t *buf_reserve(struct buf *buf, size_t size) __attribute__((returns_nonnull));
void buf_commit(struct buf *buf, size_t size);

void buf_truncate(struct buf *buf, size_t size);
void buf_drop_front(struct buf *buf, size_t size);

void buf_add(struct buf *buf, const void *bytes, size_t size);
void buf_add_byte(struct buf *buf, uint8_t byte);
void buf_add_string(struct buf *buf, const char *text);
void buf_add_hex(struct buf *buf, const void *bytes, size_t size);
void buf_add_hex_string(struct buf *buf, const char *text);
/* Padded with @fill on the left to @width. Much faster than buf_printf(). */
void buf_add_decimal(struct buf *buf, uint64_t value, size_t width, char fill);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);

/* The contents as a string, valid until @buf changes. */
const char *buf_string(const struct buf *buf);

/* The contents as a string that the caller frees. Leaves @buf empty. */
char *buf_take_string(struct buf *buf);
