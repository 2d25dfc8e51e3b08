#include "linux/translate/cache.h"

#include "linux/translate/emit.h"
#include "linux/translate/routines.h"

/* A miss costs as much as translating a few fragments, so each brings some of its successors. */
#define AHEAD_DEPTH 2
#define AHEAD_LIMIT 64

struct wish {
	uint64_t address;
	enum gate gate;
	unsigned depth;
};

struct wishes {
	struct wish items[AHEAD_LIMIT];
	size_t count;
};

/* The part of @leg's code that lies between *@start and *@end. False if there is none. */
static bool clip(const struct leg *leg, uint64_t *start, uint64_t *end)
{
	*start = max_u64(*start, leg->start);
	*end = min_u64(*end, leg_branch(leg) + leg->size);
	return *start < *end;
}

/* With @fresh, only bytes that differ from it count. */
static bool depends_on(const struct cache *cache, const struct fragment *fragment,
                       const struct page *page, struct span span, const uint8_t *fresh)
{
	for (size_t i = 0; i < fragment->leg_count; i++) {
		uint64_t start = span.start, end = span.end;

		if (clip(&legs_of(&cache->code, fragment)[i], &start, &end) &&
		    (!fresh ||
		     memcmp(page->bytes + start % PAGE, fresh + start % PAGE, end - start) != 0))
			return true;
	}
	return false;
}

static void sweep(struct cache *cache, struct page *page, struct span span, const uint8_t *fresh)
{
	size_t kept = 0;

	VEC_FOREACH(id, &page->fragments) {
		const struct fragment *fragment = &cache->code.fragments.items[*id];

		if (fragment->dead || depends_on(cache, fragment, page, span, fresh))
			cache_kill(cache, *id);
		else
			page->fragments.items[kept++] = *id;
	}
	page->fragments.count = kept;
}

/* Were the old bytes to come back, a fragment would pass its comparison, but the code map would
 * have moved on.
 */
static void on_reloading(struct source *source, struct page *page, const uint8_t *fresh)
{
	if (memcmp(page->bytes, fresh, PAGE) != 0)
		sweep(CONTAINER_OF(source, struct cache, source), page,
		      (struct span){ .start = page->address, .end = page->address + PAGE }, fresh);
}

static void invalidate_page(struct cache *cache, struct page *page, struct span span)
{
	if (!page || page->address >= span.end || page->address + PAGE <= span.start)
		return;
	sweep(cache, page, span, NULL);
	page->loaded = false;
}

void cache_invalidate(struct cache *cache, uint64_t start, uint64_t end)
{
	const struct idmap *pages = &cache->source.pages;
	struct span span = { .start = start, .end = end };
	struct page *page;

	if (end <= start)
		return;
	if ((end - start) / PAGE >= pages->count) {
		for (size_t position = 0; (page = idmap_next(pages, &position));)
			invalidate_page(cache, page, span);
		return;
	}
	for (uint64_t i = 0; i <= (end - 1) / PAGE - start / PAGE; i++)
		invalidate_page(cache, idmap_get(pages, page_start(start) + i * PAGE), span);
}

static void forget(struct cache *cache)
{
	VEC_FREE(&cache->code.fragments);
	VEC_FREE(&cache->code.legs);
	VEC_FREE(&cache->code.points);
	VEC_FREE(&cache->sites);
	idmap_free(&cache->site_indexes);
	source_clear(&cache->source);
	free(cache->pads);
	cache->pads = NULL;
}

void cache_reset(struct cache *cache)
{
	struct code *code = &cache->code;

	forget(cache);
	cache->pads = xcalloc(TABLE_ENTRIES, sizeof(*cache->pads));
	for (size_t i = 0; i < TABLE_ENTRIES; i++)
		cache->table[i] = code->address + routines.miss;
	memcpy(code->bytes, routine_image, routines.size);
	code->used = routines.size;
	VEC_PUSH(&code->fragments,
	         (struct fragment){ .point_count = (uint16_t)routines.point_count });
	VEC_PUSH(&code->legs, (struct leg){ 0 });
	for (size_t i = 0; i < routines.point_count; i++)
		VEC_PUSH(&code->points, routine_points[i]);
}

void cache_init(struct cache *cache, uint8_t *bytes, uint64_t address, size_t size, bool timing)
{
	uint64_t table = (address + size - TABLE_SIZE) & ~(TABLE_SIZE - 1);

	*cache = (struct cache){
		.code = { .bytes = bytes, .address = address, .table = table, .timing = timing },
		.capacity = (uint32_t)(table - address),
		.table = (uint64_t *)(void *)(bytes + (table - address)),
		.source.reloading = on_reloading,
	};
	cache_reset(cache);
}

void cache_free(struct cache *cache)
{
	forget(cache);
	*cache = (struct cache){ 0 };
}

static void note_pages(struct cache *cache, uint32_t id)
{
	const struct fragment *fragment = &cache->code.fragments.items[id];

	for (size_t i = 0; i < fragment->leg_count; i++) {
		const struct leg *leg = &legs_of(&cache->code, fragment)[i];
		uint64_t end = leg_branch(leg) + leg->size;

		for (uint64_t at = leg->start; at < end; at = page_start(at) + PAGE) {
			struct page *page = idmap_get(&cache->source.pages, page_start(at));

			if (!page->fragments.count || *VEC_LAST(&page->fragments) != id)
				VEC_PUSH(&page->fragments, id);
		}
	}
}

static void wish_for(struct wishes *wishes, uint64_t address, enum gate gate, unsigned depth)
{
	if (wishes->count < AHEAD_LIMIT && depth <= AHEAD_DEPTH)
		wishes->items[wishes->count++] = (struct wish){ address, gate, depth };
}

static void wish_for_successors(const struct cache *cache, uint32_t id, unsigned depth,
                                struct wishes *wishes)
{
	const struct fragment *fragment = &cache->code.fragments.items[id];

	for (size_t i = 0; i < fragment->leg_count; i++) {
		const struct leg *leg = &legs_of(&cache->code, fragment)[i];

		/* Most calls return, so what follows one is hardly a guess. */
		if (leg->kind == INSN_CALL || leg->kind == INSN_INDIRECT_CALL ||
		    leg->kind == INSN_KERNEL_ENTRY)
			wish_for(wishes, leg_branch(leg) + leg->size, GATE_PAD, depth + 1);
		if (leg->link)
			wish_for(wishes, leg->exit, leg->may_loop ? GATE_CHECK : GATE_NONE,
			         depth + 1);
		else if (leg->kind == INSN_CALL && leg->exit)
			wish_for(wishes, leg->exit, GATE_PAD, depth + 1);
	}
}

/* Which gate to put in front of the body; any other costs a jump. */
static enum gate best_gate(struct cache *cache, const struct plan *plan, enum gate wanted)
{
	const struct site *site = cache_site(cache, plan->start);
	enum gate gate = plan->loops ? GATE_CHECK : wanted;

	for (uint32_t i = site->first_link; i && gate == GATE_NONE;
	     i = cache->code.legs.items[i].next_link)
		if (cache->code.legs.items[i].may_loop)
			gate = GATE_CHECK;
	/* A gateway outlives the fragment that it was made for. */
	return site->entries[gate] ? GATE_NONE : gate;
}

static enum entry_status grant(struct cache *cache, const struct reader *reader, struct wish wish,
                               struct wishes *wishes)
{
	const uint64_t reach = INT32_MAX - cache->capacity, base = cache->code.address;
	const struct plan_options options = {
		.near = { base > reach ? base - reach : 0, base + reach },
		.timing = cache->code.timing,
		.guess = wish.depth > 0,
	};
	struct plan *plan = &cache->plan;
	uint32_t id;

	if (!cache_site(cache, wish.address)->entries[GATE_NONE]) {
		if (cache_is_full(cache))
			return ENTRY_FULL;
		plan_fragment(&cache->source, reader, &options, wish.address, plan);
		if (!plan->count)
			return plan->starts_rseq ? ENTRY_RSEQ : ENTRY_NONE;
		id = emit_fragment(&cache->code, plan, best_gate(cache, plan, wish.gate));
		cache->code.fragments.items[id].code_tsc = reader->code->replaced_tsc;
		note_pages(cache, id);
		cache_install(cache, id, true);
		wish_for_successors(cache, id, wish.depth, wishes);
	}
	cache_add_gate(cache, wish.address, wish.gate);
	return ENTRY_FOUND;
}

enum entry_status cache_entry(struct cache *cache, const struct reader *reader, uint64_t address,
                              enum gate gate, uint64_t *entry)
{
	struct wishes wishes;
	enum entry_status status;
	uint32_t id;

	/* With no room for gateways, warm code could keep trapping. */
	if (cache_is_full(cache))
		return ENTRY_FULL;
	wishes.count = 0;
	cache->source.round++;
	status = grant(cache, reader, (struct wish){ address, gate, 0 }, &wishes);
	for (size_t i = 0; i < wishes.count; i++)
		grant(cache, reader, wishes.items[i], &wishes);
	id = cache_site(cache, address)->entries[GATE_NONE];
	*entry = cache->code.address + cache->code.fragments.items[id].body;
	return status == ENTRY_FOUND && !id ? ENTRY_NONE : status;
}
