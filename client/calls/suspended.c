#include "client/calls/suspended.h"

/* Coroutines share the functions that switch them, so a switch may show only this many returns
 * later.
 */
#define MOST_WAYS_IN 16

TAILQ_HEAD(ways_in, way_in);

struct way_in {
	TAILQ_ENTRY(way_in) link;
	struct ways_in *list;
	struct sleeper *sleeper;
	size_t depth; /* of the stack that goes on there */
};

struct sleeper {
	TAILQ_ENTRY(sleeper) link;
	struct coroutine coroutine;
	size_t way_count;
	struct way_in ways[];
};

void suspended_init(struct suspended *suspended)
{
	*suspended = (struct suspended){ 0 };
	TAILQ_INIT(&suspended->by_age);
}

static struct coroutine wake(struct suspended *suspended, struct sleeper *sleeper)
{
	struct coroutine coroutine = sleeper->coroutine;

	for (size_t i = 0; i < sleeper->way_count; i++)
		TAILQ_REMOVE(sleeper->ways[i].list, &sleeper->ways[i], link);
	TAILQ_REMOVE(&suspended->by_age, sleeper, link);
	suspended->stacks--;
	suspended->frames -= coroutine.frames.count;
	free(sleeper);
	return coroutine;
}

static void forget_beyond(struct suspended *suspended, size_t stacks)
{
	LIST_EACH_SAFE(oldest, &suspended->by_age, link) {
		if (suspended->stacks <= stacks && suspended->frames <= MOST_SUSPENDED_FRAMES)
			break;
		free(wake(suspended, oldest).frames.items);
	}
}

void suspended_free(struct suspended *suspended)
{
	struct ways_in *list;

	forget_beyond(suspended, 0);
	for (size_t position = 0; (list = idmap_next(&suspended->by_address, &position));)
		free(list);
	idmap_free(&suspended->by_address);
}

static void add_way(struct suspended *suspended, struct sleeper *sleeper, uint64_t address,
                    size_t depth)
{
	struct way_in *way = &sleeper->ways[sleeper->way_count];
	struct ways_in *list;

	if (!address || !depth || sleeper->way_count == MOST_WAYS_IN)
		return;
	list = idmap_get(&suspended->by_address, address);
	if (!list) {
		list = xcalloc(1, sizeof(*list));
		TAILQ_INIT(list);
		idmap_put(&suspended->by_address, address, list);
	}
	*way = (struct way_in){ .list = list, .sleeper = sleeper, .depth = depth };
	TAILQ_INSERT_TAIL(list, way, link);
	sleeper->way_count++;
}

void suspended_add(struct suspended *suspended, struct coroutine coroutine)
{
	size_t ways = min_u64(2 * coroutine.frames.count, MOST_WAYS_IN);
	struct sleeper *sleeper = xcalloc(1, sizeof(*sleeper) + ways * sizeof(struct way_in));

	sleeper->coroutine = coroutine;
	for (size_t i = coroutine.frames.count; i-- && sleeper->way_count < ways;) {
		add_way(suspended, sleeper, coroutine.frames.items[i].landing, i + 1);
		add_way(suspended, sleeper, coroutine.frames.items[i].return_address, i);
	}
	if (!sleeper->way_count) {
		free(coroutine.frames.items);
		free(sleeper);
		return;
	}
	forget_beyond(suspended, MOST_SUSPENDED_STACKS - 1);
	TAILQ_INSERT_TAIL(&suspended->by_age, sleeper, link);
	suspended->stacks++;
	suspended->frames += coroutine.frames.count;
}

bool suspended_take(struct suspended *suspended, uint64_t address, struct coroutine *coroutine)
{
	struct ways_in *list = idmap_get(&suspended->by_address, address);
	size_t depth;

	if (!list || TAILQ_EMPTY(list))
		return false;
	depth = TAILQ_FIRST(list)->depth;
	*coroutine = wake(suspended, TAILQ_FIRST(list)->sleeper);
	coroutine->frames.count = depth;
	coroutine->doubtful = min_u64(coroutine->doubtful, depth);
	return true;
}
