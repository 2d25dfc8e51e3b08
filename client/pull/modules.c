/* Copies the target's modules into a bundle, each under its original path. */
#include <errno.h>
#include <inttypes.h>

#include "client/pull/download.h"
#include "client/symbols/elf_file.h"
#include "packets/json.h"
#include "support/log.h"

#define INCOMING "incoming"

/* A path under modules/ that cannot lead out of it. The caller frees it. */
static char *place_for(const char *path)
{
	struct buf place = { 0 };

	buf_add_string(&place, "modules");
	while (*(path += strspn(path, "/"))) {
		size_t size = strcspn(path, "/");

		buf_printf(&place, "/%s%.*s", strspn(path, ".") >= size ? "_" : "", (int)size,
		           path);
		path += size;
	}
	return buf_take_string(&place);
}

/* Fetch up to @expected bytes as the file INCOMING. */
static int fetch(struct download *download, uint64_t id, uint64_t expected, uint64_t *size,
                 struct error *error)
{
	struct buf page = { 0 };
	int more = 1;

	for (*size = 0; more > 0 && *size < expected; *size += page.size) {
		uint64_t offset = *size;

		buf_truncate(&page, 0);
		more = remote_read(download->remote, "module", id, &offset, &page, error);
		if (more >= 0 &&
		    staging_append(&download->staging, INCOMING, page.data, page.size, error) < 0)
			more = error_status(error);
	}
	buf_free(&page);
	return more < 0 ? more : 0;
}

static char *incoming_build_id(const struct download *download)
{
	char *path = xasprintf("%s/" INCOMING, download->staging.folder), *id;
	struct elf_file file;

	elf_file_open(&file, path);
	id = elf_file_build_id(&file);
	elf_file_close(&file);
	free(path);
	return id;
}

/* Give INCOMING its name, which the caller frees; NULL if none can be had. */
static char *settle(const struct download *download, const char *path, const char *build_id,
                    uint64_t id)
{
	char *plain = place_for(path), *chosen = NULL;
	struct strings candidates = { 0 };

	if (strchr(plain, '/')) {
		strings_add(&candidates, xstrdup(plain));
		if (build_id)
			strings_add(&candidates, xasprintf("%s.%s", plain, build_id));
		strings_add(&candidates, xasprintf("%s.%" PRIu64, plain, id));
	}
	strings_add(&candidates, xasprintf("modules/%" PRIu64, id));
	VEC_FOREACH(candidate, &candidates)
		if (!chosen && staging_move(&download->staging, INCOMING, *candidate) == 0)
			chosen = xstrdup(*candidate);
	strings_free(&candidates);
	free(plain);
	return chosen;
}

/* @copies maps a build id, size and path to the file that already holds that module. */
static int store(struct download *download, struct json_object *module, struct json_object *copies,
                 const char *path, uint64_t id, uint64_t size, struct error *error)
{
	char *build_id = incoming_build_id(download), *file;
	char *key = xasprintf("%s %" PRIu64 " %s", build_id ? build_id : "", size, path);
	struct json_object *earlier = build_id ? json_member(copies, key) : NULL;

	if (earlier)
		staging_move(&download->staging, INCOMING, NULL);
	file = earlier ? xstrdup(json_object_get_string(earlier))
	               : settle(download, path, build_id, id);
	if (file) {
		json_set_text(copies, key, file);
		json_set_text(module, "file", file);
		json_set_number(module, "size", size);
	}
	if (build_id)
		json_set_text(module, "buildId", build_id);
	free(build_id);
	free(key);
	if (!file)
		return fail(error, EIO, "cannot give the copy of %s a name in the bundle", path);
	free(file);
	return 0;
}

static int copy_module(struct download *download, struct json_object *module,
                       struct json_object *copies, struct error *error)
{
	struct json_reader in = { .error = error };
	uint64_t id = json_get_number(&in, module, "id", UINT64_MAX), size;
	const char *path = json_get_text(&in, module, "path");
	int status = fetch(download, id, json_find_number(&in, module, "size", UINT64_MAX), &size,
	                   error);

	json_object_object_del(module, "file");
	if (status < 0 && !download->remote->refusal)
		return status;
	if (status == 0 && size)
		return store(download, module, copies, path, id, size, error);
	/* The rest of the trace is still worth having. */
	staging_move(&download->staging, INCOMING, NULL);
	log_message("the stub could not copy %s; any code that ran there will show as a gap", path);
	return 0;
}

int download_modules(struct download *download, struct json_object *description,
                     struct error *error)
{
	struct json_object *copies = json_object_new_object(), *segment;
	struct json_reader in = { .error = error };
	struct segment_cursor cursor = { 0 };
	int status = 0;

	while ((segment = description_next_segment(description, &cursor)))
		for (size_t i = 0; status == 0 && i < json_count(&in, segment, "modules"); i++)
			status = copy_module(download, json_item(segment, "modules", i), copies,
			                     error);
	json_object_put(copies);
	return status;
}
