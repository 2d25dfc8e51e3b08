#include "client/symbols/symbols.h"

#include <gelf.h>
#include <inttypes.h>

#include "client/symbols/elf_file.h"
#include "support/text.h"

void symbols_init(struct symbols *symbols, const struct segment *segment)
{
	symbols->segment = segment;
	symbols->modules = xcalloc(segment->modules.count, sizeof(*symbols->modules));
	symbols->biases = xcalloc(segment->mappings.count, sizeof(*symbols->biases));
}

void symbols_free(struct symbols *symbols)
{
	for (size_t i = 0; i < symbols->segment->modules.count; i++) {
		VEC_FOREACH(symbol, &symbols->modules[i].symbols)
			free(symbol->name);
		VEC_FREE(&symbols->modules[i].symbols);
		free(symbols->modules[i].name);
	}
	free(symbols->modules);
	free(symbols->biases);
}

static char *printable(const char *text)
{
	struct buf out = { 0 };

	buf_add_printable(&out, text);
	return buf_take_string(&out);
}

/* Prefer a sized function to a label, and the name that a programmer would have written. */
static int rank_of(const GElf_Sym *entry, const char *name)
{
	return (entry->st_size ? 1000 : 0) - 100 * (int)min_u64(strspn(name, "_"), 5) -
	       (int)min_u64(strlen(name), 99);
}

static void add_symbol(Elf *elf, const GElf_Sym *entry, const char *name,
                       struct module_symbols *module)
{
	int type = GELF_ST_TYPE(entry->st_info);
	GElf_Shdr section;

	if (!name || !*name || (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
	    !gelf_getshdr(elf_getscn(elf, entry->st_shndx), &section) ||
	    !(section.sh_flags & SHF_EXECINSTR))
		return;
	VEC_PUSH(&module->symbols,
	         (struct symbol){
			 .address = entry->st_value,
			 .end = entry->st_size ? entry->st_value + entry->st_size
	                                       : section.sh_addr + section.sh_size,
			 .name = printable(name),
			 .rank = rank_of(entry, name),
		 });
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	if (a->address != b->address)
		return compare_u64(a->address, b->address);
	return a->rank != b->rank ? a->rank - b->rank : strcmp(b->name, a->name);
}

static void read_tables(Elf *elf, struct module_symbols *module)
{
	for (Elf_Scn *table = NULL; (table = elf_nextscn(elf, table));) {
		GElf_Shdr header;
		GElf_Sym entry;
		Elf_Data *data;

		if (!gelf_getshdr(table, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		data = elf_getdata(table, NULL);
		for (int i = 0; data && gelf_getsym(data, i, &entry); i++)
			add_symbol(elf, &entry, elf_strptr(elf, header.sh_link, entry.st_name),
			           module);
	}
	VEC_SORT(&module->symbols, compare_symbols);
}

static void load(struct symbols *symbols, size_t index)
{
	const struct segment *segment = symbols->segment;
	const struct module *source = &segment->modules.items[index];
	struct module_symbols *module = &symbols->modules[index];
	const char *slash = strrchr(source->path, '/');
	struct elf_file file;

	module->loaded = true;
	module->name = printable(slash ? slash + 1 : source->path);
	if (elf_file_open(&file, source->file ? source->file : ""))
		read_tables(file.elf, module);
	VEC_FOREACH(mapping, &segment->mappings) {
		uint64_t *bias = &symbols->biases[mapping - segment->mappings.items];

		if (mapping->module == index &&
		    !elf_file_bias(&file, mapping->start, mapping->offset, bias))
			*bias = mapping->start - mapping->offset;
	}
	elf_file_close(&file);
}

struct location symbols_locate(struct symbols *symbols, const struct mapping *mapping,
                               uint64_t address)
{
	const struct module_symbols *module;
	const struct symbol *symbol;
	size_t low = 0, high;

	if (!mapping)
		return (struct location){ .offset = address };
	module = &symbols->modules[mapping->module];
	if (!module->loaded)
		load(symbols, mapping->module);
	address -= symbols->biases[mapping - symbols->segment->mappings.items];
	for (high = module->symbols.count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (module->symbols.items[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	symbol = low ? &module->symbols.items[low - 1] : NULL;
	if (!symbol || address >= symbol->end)
		return (struct location){ .module = module->name, .offset = address };
	return (struct location){ module->name, symbol->name, address - symbol->address };
}

void location_format(const struct location *location, struct buf *out)
{
	if (location->function)
		buf_printf(out, "%s+0x%" PRIx64 " (%s)", location->function, location->offset,
		           location->module);
	else if (location->module)
		buf_printf(out, "%s+0x%" PRIx64, location->module, location->offset);
	else
		buf_printf(out, "0x%" PRIx64, location->offset);
}
