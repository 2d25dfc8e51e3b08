/* A bundle under construction. It appears at its destination whole, or not at all. */
#pragma once

#include "support/buf.h"
#include "support/error.h"

/* Starts zeroed. */
struct staging {
	char *destination;
	char *folder; /* where the files are meanwhile; NULL until it is begun */
	bool inside;  /* the destination exists, empty, and holds that folder */
};

/* Put @name for %n, @pid for %p and % for %% in @pattern. The caller frees the result. */
char *staging_expand(const char *pattern, const char *name, int pid);

/* Returns 0 if a bundle could be written at @destination, or else a negative errno. */
int staging_check(const char *destination, struct error *error);

/* These return 0 or a negative errno. If the destination has been taken in the meantime, a
 * number is added to its name.
 */
int staging_begin(struct staging *staging, const char *destination, struct error *error);
int staging_commit(struct staging *staging, struct error *error);

/* Remove the bundle that was committed, and nothing else that has been put there. */
void staging_withdraw(const struct staging *staging);

/* Remove whatever was not committed. */
void staging_free(struct staging *staging);

/* Returns 0, or -ENOSPC if @size more bytes would not fit. */
int staging_check_room(const struct staging *staging, uint64_t size, struct error *error);

/* Make the file @name, which must not exist, and its folders. Returns a descriptor for writing,
 * which the caller closes, or a negative errno.
 */
int staging_create(const struct staging *staging, const char *name, struct error *error);

/* Copy the file @from, of @size bytes, into the empty file @to, inside the kernel. They share
 * their blocks where the file system can do that.
 */
bool staging_fill(int to, int from, uint64_t size);

/* Add @bytes, or with NULL zeros, to the end of the file @name, making it if need be. */
int staging_append(const struct staging *staging, const char *name, const void *bytes, size_t size,
                   struct error *error);

/* Give the file @from the name @to, which must not exist. With no @to, remove it. */
int staging_move(const struct staging *staging, const char *from, const char *to);
