#include "linux/perf/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "linux/process/procfs.h"

static bool lists_perf_event(char *names)
{
	for (const char *name; (name = strsep(&names, ","));)
		if (strcmp(name, "perf_event") == 0)
			return true;
	return false;
}

/* Lines are ID:CONTROLLERS:PATH. A version 1 hierarchy with the controller takes it from 2. */
static const char *find_membership(char *text, bool *version_1)
{
	const char *unified = NULL;

	for (char *line; (line = strsep(&text, "\n"));) {
		const char *id = strsep(&line, ":");
		char *controllers = strsep(&line, ":");

		*version_1 = line && lists_perf_event(controllers);
		if (*version_1)
			return line;
		if (line && strcmp(id, "0") == 0)
			unified = line;
	}
	return unified;
}

/* mountinfo writes a space as \040. */
static char *unescape(char *text)
{
	char *out = text;

	for (const char *in = text; *in; in++) {
		if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
			*out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
			in += 3;
		} else {
			*out++ = *in;
		}
	}
	*out = 0;
	return text;
}

/* ID PARENT DEVICE ROOT MOUNTPOINT ... - TYPE SOURCE OPTIONS */
static char *folder_under_mount(char *line, const char *path, bool version_1)
{
	char *tail = strstr(line, " - "), *fields[5];
	const char *type, *below;

	if (!tail)
		return NULL;
	*tail = 0;
	tail += strlen(" - ");
	type = strsep(&tail, " ");
	strsep(&tail, " ");
	if (strcmp(type, version_1 ? "cgroup" : "cgroup2") != 0 ||
	    (version_1 && !lists_perf_event(tail)))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		fields[i] = strsep(&line, " ");
	if (!fields[4])
		return NULL;
	/* In a container the mount shows only a part of the hierarchy. */
	below = strcmp(fields[3], "/") == 0 ? path : skip_prefix(path, unescape(fields[3]));
	if (!below || (*below && *below != '/'))
		return NULL;
	return xasprintf("%s%s", unescape(fields[4]), below);
}

char *cgroup_folder(const char *membership, const char *mounts)
{
	char *groups = xstrdup(membership), *table = xstrdup(mounts), *folder = NULL;
	bool version_1 = false;
	const char *path = find_membership(groups, &version_1);

	for (char *rest = table, *line; path && !folder && (line = strsep(&rest, "\n"));)
		folder = folder_under_mount(line, path, version_1);
	free(groups);
	free(table);
	return folder;
}

int cgroup_open(pid_t pid, struct error *error)
{
	struct buf membership = { 0 }, mounts = { 0 };
	char *folder;
	int fd;

	proc_read(pid, "cgroup", &membership);
	proc_read(getpid(), "mountinfo", &mounts);
	folder = cgroup_folder(buf_string(&membership), buf_string(&mounts));
	fd = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	if (!folder)
		fd = fail(error, ENOENT, "no perf_event cgroup is mounted for process %d", pid);
	else if (fd < 0)
		fd = fail_errno(error, errno, "cannot open the cgroup %s", folder);
	free(folder);
	buf_free(&membership);
	buf_free(&mounts);
	return fd;
}
