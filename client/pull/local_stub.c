#include "client/pull/local_stub.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/file.h"
#include "support/log.h"
#include "support/vec.h"

static char *find_stub(void)
{
	struct buf self = { 0 };
	char *path = NULL;

	if (read_link("/proc/self/exe", &self) == 0)
		path = xasprintf("%s/ptstub", dirname((char *)self.data));
	if (!path || access(path, X_OK) < 0)
		replace_string(&path, xstrdup("ptstub"));
	buf_free(&self);
	return path;
}

/* Not posix_spawn, which would change how two of libc's own signals are handled. */
static _Noreturn void become_stub(const char *engine, char *const *command, const sigset_t *mask,
                                  int fd)
{
	struct strings words = { 0 };

	strings_add(&words, find_stub());
	strings_add(&words, xasprintf("--engine=%s", engine));
	strings_add(&words, xstrdup("--defer"));
	strings_add(&words, xasprintf("--fd=%d", fd));
	strings_add(&words, xstrdup("--"));
	for (; *command; command++)
		strings_add(&words, *command);
	fcntl(fd, F_SETFD, 0);
	sigprocmask(SIG_SETMASK, mask, NULL);
	execvp(words.items[0], words.items);
	log_message("cannot start ptstub: %s; install it beside ptscope or on PATH",
	            strerror(errno));
	_exit(1);
}

int local_stub_start(const char *engine, char *const *command, const sigset_t *mask, pid_t *pid,
                     struct error *error)
{
	int ends[2], cause;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(error, errno, "cannot start ptstub");
	*pid = fork();
	if (*pid == 0)
		become_stub(engine, command, mask, ends[1]);
	cause = errno;
	close(ends[1]);
	if (*pid > 0)
		return ends[0];
	close(ends[0]);
	return fail_errno(error, cause, "cannot start ptstub");
}

bool local_stub_finish(pid_t pid)
{
	int status;

	return waitpid(pid, &status, 0) == pid && WIFEXITED(status) && WEXITSTATUS(status) == 1;
}
