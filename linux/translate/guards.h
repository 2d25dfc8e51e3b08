/* The tests that translated code makes on its own behalf. */
#pragma once

#include "linux/translate/writer.h"

/* The code of the fragment's gate, which runs on into its body. */
void put_gate(struct writer *writer);

/* Jump to the pad for the address in r10. */
void put_lookup(struct writer *writer);

/* Trap unless the program still has the @size @bytes at @address. */
void put_comparison(struct writer *writer, uint64_t address, const uint8_t *bytes, size_t size);
