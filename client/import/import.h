/* Makes a bundle of what "perf record -e intel_pt//" wrote. */
#pragma once

#include "client/bundle/bundle.h"

struct import_request {
	const char *source;     /* a file, a pipe, perf's folder, or "-" for the standard input */
	const char *pattern;    /* for the bundle's folder; see staging_expand() */
	struct strings folders; /* to look for modules in */
	pid_t pid;              /* only this process, unless it is 0 */
};

/* Warnings go to stderr. Returns 0 with the bundle's folder in *@folder, which the caller frees; or
 * a negative errno, having left nothing behind.
 */
int import_perf(const struct import_request *request, char **folder, struct error *error);
