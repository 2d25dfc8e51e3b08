/* The binaries of a bundle and their functions. Each is read once, when it is first needed.
 *
 * Addresses here are as the file gives them. Strings for people are printable, and everything is
 * owned by the struct symbols. Threads may share symbols_binary(), symbols_jit() and
 * binary_function(); the rest is for one thread.
 */
#pragma once

#include <pthread.h>

#include "client/bundle/bundle.h"
#include "client/symbols/elf_file.h"
#include "client/symbols/unwind_table.h"
#include "support/textmap.h"

/* What following calls has to know about a function. */
enum role {
	ROLE_PLAIN,
	ROLE_UNBOUNDED, /* not one function, but all the code that nothing describes */
	ROLE_STUB,      /* only passes a call on, like an entry of the PLT */
	ROLE_ORIGIN,    /* a thread begins here */
	ROLE_SETJMP,
	ROLE_UNWINDER, /* leaves for an older frame */
	ROLE_SWITCHER, /* leaves for another stack */
};

struct function {
	struct binary *binary;
	struct function *whole; /* itself, or the function that this is the cold part of */
	uint64_t start;
	uint64_t end;
	char *symbol; /* as the file has it; NULL without one */
	char *name;   /* see function_name() */
	uint32_t id;  /* small, and unique in the bundle */
	enum role role;
};

struct binary {
	struct symbols *symbols;
	char *path; /* on the target */
	char *name; /* without the folder */
	char *build_id;
	struct elf_file file;  /* without loads if it is missing, of another build or not ELF */
	struct elf_file debug; /* likewise, the separate debug file */
	struct unwind_table unwind;
	VEC(struct function) functions; /* in order, and apart */
	struct function rest;
	struct idmap entries; /* functions within the rest */
	struct lines *lines;
};

struct symbols {
	const struct bundle *bundle;
	const struct strings *folders; /* of debug files and perf maps; borrowed */
	pthread_mutex_t lock;
	struct textmap by_key;
	VEC(struct binary *) binaries;
	_Atomic uint32_t function_count;
};

/* Where an address is. */
struct place {
	struct function *function; /* never NULL; its binary is the module */
	uint64_t address;          /* as that binary gives it */
	uint64_t offset;           /* from the function if it has a symbol, or else in the module */
	bool mapped;
};

/* @folders may be NULL. */
void symbols_init(struct symbols *symbols, const struct bundle *bundle,
                  const struct strings *folders);
void symbols_free(struct symbols *symbols);

/* A NULL @module stands for addresses outside any. Debug files of the wrong build are reported on
 * stderr.
 */
struct binary *symbols_binary(struct symbols *symbols, const struct module *module);

/* The generated code of a process, named by its perf map. Addresses are the process's own. */
struct binary *symbols_jit(struct symbols *symbols, pid_t pid);

/* The function at @address, or else the binary's rest. */
struct function *binary_function(struct binary *binary, uint64_t address);

/* A function for a call to @address, in the binary's rest. */
struct function *binary_entry(struct binary *binary, uint64_t address);

/* Demangled; "app+0x1234" without a symbol. */
const char *function_name(struct function *function);

/* True if the shell @pattern fits the @name, with or without its parameters, or the @symbol, which
 * may be NULL.
 */
bool name_matches(const char *name, const char *symbol, const char *pattern);

/* Likewise for a module, with or without its folder. */
bool path_matches(const char *path, const char *pattern);

/* C++ and Rust symbols as a programmer writes them, others unchanged. The caller frees it. */
char *demangle(const char *symbol);

/* Append "main+0x12 (app)", or "app+0x1234" without a symbol. */
void place_format(const struct place *place, struct buf *out);
