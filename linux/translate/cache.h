/* The translations of one address space: finding, making, linking and dropping them.
 * Threads may run in the cache during every call but cache_reset().
 */
#pragma once

#include "linux/translate/fragment.h"
#include "linux/translate/plan.h"

/* The table is indexed by an address's low 16 bits, and aligned to its size. */
#define TABLE_ENTRIES 0x10000
#define TABLE_SIZE (TABLE_ENTRIES * sizeof(uint64_t))

/* An address that has been translated or branched to. */
struct site {
	uint32_t entries[GATE_COUNT]; /* the fragment with its body, and one with each gate */
	uint32_t first_link;          /* a leg */
};

struct cache {
	struct code code;
	uint32_t capacity;
	uint64_t *table; /* our view */
	uint32_t *pads;  /* for each entry of the table, the first fragment of its chain */
	struct source source;
	struct idmap site_indexes; /* by address */
	VEC(struct site) sites;
	struct plan plan;
	bool killed; /* set whenever a fragment is dropped */
};

enum entry_status {
	ENTRY_FOUND,
	ENTRY_NONE, /* the instruction has to run where it is */
	ENTRY_RSEQ, /* so has the code that follows it */
	ENTRY_FULL,
};

/* Use the @size bytes that are at @bytes for us and at @address for the program. */
void cache_init(struct cache *cache, uint8_t *bytes, uint64_t address, size_t size, bool timing);
void cache_free(struct cache *cache);

/* Drop every fragment. No thread may be in the cache, and no log may hold an id. */
void cache_reset(struct cache *cache);

/* Find or make the translation of @address, with a way in through @gate, and translate a little
 * ahead. *@entry becomes the program's address of its body.
 */
enum entry_status cache_entry(struct cache *cache, const struct reader *reader, uint64_t address,
                              enum gate gate, uint64_t *entry);

/* Let nothing lead to the fragment any more. A thread that is in it goes on to its end. */
void cache_kill(struct cache *cache, uint32_t id);

/* Kill whatever was made from the bytes between these addresses. */
void cache_invalidate(struct cache *cache, uint64_t start, uint64_t end);

/* For this folder's links.c. */

/* The site of @address, made if need be. It moves when another is made. */
struct site *cache_site(struct cache *cache, uint64_t address);

/* Make the new fragment an entry of its site and link it both ways. Without @has_body it is a
 * gateway.
 */
void cache_install(struct cache *cache, uint32_t id, bool has_body);

/* Give the translated @address an entry through @gate, if there is room. */
void cache_add_gate(struct cache *cache, uint64_t address, enum gate gate);

bool cache_is_full(const struct cache *cache);
