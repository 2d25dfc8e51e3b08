#include "support/textmap.h"

#include <stdlib.h>
#include <string.h>

struct entry {
	void *value;
	char key[];
};

void textmap_free(struct textmap *map)
{
	struct entry *entry;

	for (size_t position = 0; (entry = idmap_next(&map->entries, &position));)
		free(entry);
	idmap_free(&map->entries);
}

/* FNV-1a. */
uint64_t text_hash(const char *text, size_t size)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	for (size_t i = 0; i < size; i++)
		hash = (hash ^ (uint8_t)text[i]) * UINT64_C(0x100000001b3);
	return hash;
}

void **textmap_slot(struct textmap *map, const char *key)
{
	size_t size = strlen(key);
	uint64_t id = text_hash(key, size);
	struct entry *entry;

	for (; (entry = idmap_get(&map->entries, id)); id++)
		if (strcmp(entry->key, key) == 0)
			return &entry->value;
	entry = xcalloc(1, sizeof(*entry) + size + 1);
	memcpy(entry->key, key, size + 1);
	idmap_put(&map->entries, id, entry);
	return &entry->value;
}
