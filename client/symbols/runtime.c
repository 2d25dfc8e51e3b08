#include "client/symbols/runtime.h"

#include <fnmatch.h>

#include "support/text.h"

static const char runtime_modules[] =
	"libc.so* libc-2.* libm.so* libpthread* libdl.so* librt.so* ld-linux* ld-2.* ld-musl* "
	"libstdc++.so* libc++.so* libc++abi.so* libgcc_s.so* libunwind.so* libstd-*.so "
	"lib[atl]san.so* libubsan.so* libclang_rt.* ?vdso? ?unknown?";

bool fits_any(const char *text, const char *patterns)
{
	while (*patterns) {
		size_t size = strcspn(patterns, " ");
		char *pattern = xasprintf("%.*s", (int)size, patterns);
		bool found = fnmatch(pattern, text, 0) == 0;

		free(pattern);
		if (found)
			return true;
		patterns += size + !!patterns[size];
	}
	return false;
}

bool function_is_runtime(const struct function *function)
{
	return function->role == ROLE_STUB || fits_any(function->binary->name, runtime_modules);
}
