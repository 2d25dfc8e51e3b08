/* Everything in the collector at one moment, for a client to read at its leisure. */
#pragma once

#include "stub/collector.h"

struct frozen {
	struct store store;
	struct buf stack;
};

/* Starts zeroed. Recordings that had ended do not change, and are read where they are. */
struct snapshot {
	bool taken;
	struct buf description; /* JSON */
	struct idmap frozen;    /* the live recordings, by id */
};

/* Replace @snapshot. Every process is still. */
void snapshot_take(struct snapshot *snapshot, struct collector *collector);
void snapshot_free(struct snapshot *snapshot);
