/* Keeps every direct branch and every chain of pads pointing at what is valid. */
#include "linux/translate/cache.h"

#include "linux/translate/emit.h"
#include "linux/translate/routines.h"
#include "linux/translate/writer.h"

static struct fragment *fragment_at(const struct cache *cache, uint32_t id)
{
	return &cache->code.fragments.items[id];
}

struct site *cache_site(struct cache *cache, uint64_t address)
{
	size_t number = (uintptr_t)idmap_get(&cache->site_indexes, address);

	if (!number) {
		VEC_PUSH(&cache->sites, (struct site){ 0 });
		number = cache->sites.count;
		idmap_put(&cache->site_indexes, address, (void *)(uintptr_t)number);
	}
	return &cache->sites.items[number - 1];
}

bool cache_is_full(const struct cache *cache)
{
	return cache->capacity - cache->code.used < EMIT_MAX_SIZE ||
	       cache->code.fragments.count > FRAGMENT_ID_MASK;
}

/* False if the leg's exit is translated, but lacks the gate that the leg needs. */
static bool aim_link(struct cache *cache, const struct leg *leg, const struct site *site)
{
	uint32_t body = site->entries[GATE_NONE], check = site->entries[GATE_CHECK];
	uint32_t target = leg->trap;

	if (fragment_at(cache, leg->fragment)->dead)
		body = 0;
	if (body && !leg->may_loop)
		target = fragment_at(cache, body)->body;
	else if (body && check)
		target = fragment_at(cache, check)->gate_entry;
	code_patch(&cache->code, leg->link, target);
	return !body || target != leg->trap;
}

static void relink(struct cache *cache, uint64_t address)
{
	struct site *site = cache_site(cache, address);
	bool complete = true;

	for (uint32_t *index = &site->first_link; *index;) {
		struct leg *leg = &cache->code.legs.items[*index];

		complete &= aim_link(cache, leg, site);
		if (fragment_at(cache, leg->fragment)->dead)
			*index = leg->next_link;
		else
			index = &leg->next_link;
	}
	if (!complete)
		cache_add_gate(cache, address, GATE_CHECK);
}

static uint32_t pad_entry(const struct cache *cache, uint32_t id)
{
	return id ? fragment_at(cache, id)->gate_entry : routines.miss;
}

static void set_first_pad(struct cache *cache, size_t hash, uint32_t id)
{
	cache->pads[hash] = id;
	__atomic_store_n(&cache->table[hash], cache->code.address + pad_entry(cache, id),
	                 __ATOMIC_RELEASE);
}

static void set_next_pad(struct cache *cache, struct fragment *pad, uint32_t id)
{
	pad->next_pad = id;
	code_patch(&cache->code, pad->chain, pad_entry(cache, id));
}

/* At the end of its chain, since the code that was needed first is likely to be the hottest. */
static void add_pad(struct cache *cache, uint32_t id)
{
	size_t hash = fragment_at(cache, id)->start % TABLE_ENTRIES;
	struct fragment *last = fragment_at(cache, cache->pads[hash]);

	set_next_pad(cache, fragment_at(cache, id), 0);
	if (!cache->pads[hash]) {
		set_first_pad(cache, hash, id);
		return;
	}
	while (last->next_pad)
		last = fragment_at(cache, last->next_pad);
	set_next_pad(cache, last, id);
}

static void remove_pad(struct cache *cache, uint32_t id)
{
	const struct fragment *pad = fragment_at(cache, id);
	size_t hash = pad->start % TABLE_ENTRIES;
	uint32_t before = cache->pads[hash];

	if (before == id) {
		set_first_pad(cache, hash, pad->next_pad);
		return;
	}
	while (fragment_at(cache, before)->next_pad != id)
		before = fragment_at(cache, before)->next_pad;
	set_next_pad(cache, fragment_at(cache, before), pad->next_pad);
}

void cache_install(struct cache *cache, uint32_t id, bool has_body)
{
	/* A copy, since making a gateway moves the fragments. */
	const struct fragment fragment = *fragment_at(cache, id);
	struct site *site = cache_site(cache, fragment.start);

	site->entries[fragment.gate] = id;
	if (has_body)
		site->entries[GATE_NONE] = id;
	for (uint32_t i = fragment.first_leg; i < fragment.first_leg + fragment.leg_count; i++) {
		struct leg *leg = &cache->code.legs.items[i];

		if (!leg->link)
			continue;
		site = cache_site(cache, leg->exit);
		leg->next_link = site->first_link;
		site->first_link = i;
		if (site->entries[GATE_NONE] && !aim_link(cache, leg, site))
			cache_add_gate(cache, leg->exit, GATE_CHECK);
	}
	if (fragment.gate == GATE_PAD)
		add_pad(cache, id);
	relink(cache, fragment.start);
}

void cache_add_gate(struct cache *cache, uint64_t address, enum gate gate)
{
	if (!cache_site(cache, address)->entries[gate] && !cache_is_full(cache))
		cache_install(cache, emit_gateway(&cache->code, address, gate), false);
}

void cache_kill(struct cache *cache, uint32_t id)
{
	struct fragment *fragment = fragment_at(cache, id);
	struct site *site = cache_site(cache, fragment->start);

	if (fragment->dead)
		return;
	fragment->dead = cache->killed = true;
	site->entries[GATE_NONE] = site->entries[fragment->gate] = 0;
	if (fragment->gate == GATE_PAD)
		remove_pad(cache, id);
	relink(cache, fragment->start);
}
