/* Names for the addresses of one segment. Symbol tables are read as they are needed. */
#pragma once

#include "client/bundle/bundle.h"

struct symbol {
	uint64_t address; /* as the file gives it */
	uint64_t end;
	char *name; /* printable */
	int rank;   /* among aliases, the highest is shown */
};

struct module_symbols {
	bool loaded;
	char *name; /* the file's, without its folder; printable */
	VEC(struct symbol) symbols;
};

struct symbols {
	const struct segment *segment;
	struct module_symbols *modules;
	uint64_t *biases; /* for each mapping, once its module is loaded */
};

/* Strings are borrowed from the struct symbols. */
struct location {
	const char *module; /* NULL outside any */
	const char *function;
	uint64_t offset; /* from the function, or else the address as the module's file gives it */
};

void symbols_init(struct symbols *symbols, const struct segment *segment);
void symbols_free(struct symbols *symbols);

/* @mapping is one of the segment's, or NULL. */
struct location symbols_locate(struct symbols *symbols, const struct mapping *mapping,
                               uint64_t address);

/* Append "main+0x12 (app)", or "app+0x1234" without a symbol. */
void location_format(const struct location *location, struct buf *out);
