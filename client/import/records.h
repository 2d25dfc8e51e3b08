/* The parts of a perf.data file. Each function returns false if its part is too short. */
#pragma once

#include "client/import/recording.h"

enum {
	RECORD_ATTRIBUTE = 64,
	RECORD_TRACING_DATA = 66,
	RECORD_BUILD_ID = 67,
	RECORD_AUXTRACE_INFO = 70,
	RECORD_AUXTRACE = 71,
	RECORD_FEATURE = 80,
	RECORD_COMPRESSED = 81,
	RECORD_COMPRESSED_PADDED = 83,
};

/* One that has no bytes outside its size. Unknown types are skipped. */
bool take_record(struct recording *recording, uint32_t type, uint16_t misc, struct cursor body);

bool take_attribute(struct recording *recording, struct cursor fields, struct cursor ids);
bool take_feature(struct recording *recording, uint64_t feature, struct cursor body);
