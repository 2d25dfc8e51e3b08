#include "client/decode/image.h"

#include <inttypes.h>

#include "client/symbols/elf_file.h"

void image_init(struct image *image, const struct segment *segment)
{
	*image = (struct image){ .segment = segment,
		                 .modules =
		                         xcalloc(segment->modules.count, sizeof(*image->modules)) };
}

void image_free(struct image *image)
{
	for (size_t i = 0; i < image->segment->modules.count; i++) {
		blob_close(&image->modules[i].blob);
		free(image->modules[i].problem);
	}
	free(image->modules);
}

void image_set_time(struct image *image, uint64_t tsc)
{
	image->tsc = tsc;
	image->recent_end = 0;
}

const struct mapping *image_find(struct image *image, uint64_t address)
{
	uint64_t start = 0, end = UINT64_MAX;

	if (address >= image->recent_start && address < image->recent_end)
		return image->recent;
	/* Later mappings cover earlier ones. */
	for (size_t i = image->segment->mappings.count; i--;) {
		const struct mapping *mapping = &image->segment->mappings.items[i];

		if (image->tsc < mapping->from_tsc ||
		    (mapping->until_tsc && image->tsc >= mapping->until_tsc))
			continue;
		if (mapping->end <= address) {
			start = max_u64(start, mapping->end);
		} else if (mapping->start > address) {
			end = min_u64(end, mapping->start);
		} else {
			image->recent_start = max_u64(start, mapping->start);
			image->recent_end = min_u64(end, mapping->end);
			return image->recent = mapping;
		}
	}
	return NULL;
}

/* Decoding with the wrong code would invent instructions. */
static char *check_identity(const struct module *module, const struct blob *blob)
{
	struct elf_file file;
	char *id, *problem = NULL;

	if (module->size && blob->size != module->size)
		return xasprintf("%s has %zu bytes instead of %" PRIu64, module->file, blob->size,
		                 module->size);
	elf_file_open(&file, module->file);
	id = elf_file_build_id(&file);
	if (module->build_id && (!id || strcmp(id, module->build_id) != 0))
		problem = xasprintf("%s is not the build that ran (%s)", module->file,
		                    module->build_id);
	free(id);
	elf_file_close(&file);
	return problem;
}

static const struct image_module *load(struct image *image, size_t index)
{
	const struct module *source = &image->segment->modules.items[index];
	struct image_module *module = &image->modules[index];
	struct error error;

	if (module->tried)
		return module;
	module->tried = true;
	if (!source->file)
		module->problem = xasprintf("the bundle has no copy of %s", source->path);
	else if (blob_open(&module->blob, source->file, &error) < 0)
		module->problem = xstrdup(error.text);
	else
		module->problem = check_identity(source, &module->blob);
	if (module->problem)
		blob_close(&module->blob);
	return module;
}

size_t image_read(struct image *image, uint64_t address, uint8_t *out, size_t size)
{
	const struct mapping *mapping;
	size_t done = 0;

	while (done < size && (mapping = image_find(image, address))) {
		const struct blob *blob = &load(image, mapping->module)->blob;
		uint64_t offset = mapping->offset + (address - mapping->start);
		size_t count;

		if (offset >= blob->size)
			break;
		count = min_u64(size - done, min_u64(mapping->end - address, blob->size - offset));
		memcpy(out + done, blob->data + offset, count);
		done += count;
		address += count;
	}
	return done;
}

bool image_decode(struct image *image, uint64_t ip, struct insn *insn)
{
	uint8_t bytes[INSN_MAX_SIZE];

	return insn_decode(bytes, image_read(image, ip, bytes, sizeof(bytes)), ip, insn) == 0;
}

void image_explain(struct image *image, uint64_t address, struct buf *out)
{
	const struct mapping *mapping = image_find(image, address);
	const char *problem = mapping ? load(image, mapping->module)->problem : NULL;

	buf_printf(out, "no code at 0x%" PRIx64, address);
	if (problem)
		buf_printf(out, ": %s", problem);
}
