/* Times one operation against any remote stub, on loopback with acknowledgements off.
 *
 * Usage: raw_client PORT step|m|x|stop COUNT TICK TOCK DATA
 * The last three are addresses in the target. It prints "ready" and waits for a line, then prints
 * the operations a second (bytes, for reads) and waits for another.
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static char reply[8 << 20];
static size_t reply_size;
static int fd;

static void require(int holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "raw_client: %s (last reply: %.80s)\n", what, reply);
	exit(1);
}

/* Returns the reply's payload. */
static __attribute__((format(printf, 1, 2))) const char *ask(const char *format, ...)
{
	char packet[256] = "$";
	unsigned char sum = 0;
	va_list arguments;
	int size;

	va_start(arguments, format);
	size = 1 + vsnprintf(packet + 1, sizeof(packet) - 5, format, arguments);
	va_end(arguments);
	for (int i = 1; i < size; i++)
		sum += (unsigned char)packet[i];
	size += snprintf(packet + size, 4, "#%02x", sum);
	require(write(fd, packet, size) == size, "cannot send");
	for (reply_size = 0; reply_size < 4 || reply[reply_size - 3] != '#';) {
		ssize_t got = read(fd, reply + reply_size, sizeof(reply) - 1 - reply_size);

		require(got > 0, "the stub has gone");
		reply_size += (size_t)got;
	}
	reply[reply_size - 3] = 0;
	return reply + strspn(reply, "+$");
}

static void run_to(const char *address)
{
	require(*ask("Z0,%s,1", address) == 'O', "no breakpoint");
	require(strncmp(ask("vCont;c"), "T05", 3) == 0, "no stop");
	require(*ask("z0,%s,1", address) == 'O', "the breakpoint stays");
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void hand_over(void)
{
	fflush(stdout);
	require(getchar() == '\n', "no go-ahead");
}

int main(int count, char **arguments)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	long read_size, rounds;
	const char *operation;
	double start;

	require(count == 7, "bad arguments");
	operation = arguments[2];
	rounds = atol(arguments[3]);
	address.sin_port = htons(atoi(arguments[1]));
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	fd = socket(AF_INET, SOCK_STREAM, 0);
	require(connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0, "cannot connect");
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	ask("QStartNoAckMode");
	require(write(fd, "+", 1) == 1, "cannot send");
	read_size = strtol(strstr(ask("qSupported:swbreak+"), "PacketSize=") + 11, NULL, 16) / 2;
	ask("?");
	run_to(arguments[4]);
	puts("ready");
	hand_over();

	start = now();
	for (long round = 0; round < rounds; round++) {
		if (strcmp(operation, "step") == 0) {
			require(strncmp(ask("vCont;s"), "T05", 3) == 0, "no step");
		} else if (strcmp(operation, "stop") == 0) {
			run_to(arguments[round % 2 ? 4 : 5]);
		} else {
			ask("%s%s,%lx", operation, arguments[6], read_size);
			require(reply_size > (size_t)read_size, "a short read");
		}
	}
	printf("%f\n", (double)(operation[1] ? rounds : rounds * read_size) / (now() - start));
	hand_over();
	/* lldb-server would otherwise leave the target running. */
	require(write(fd, "$k#6b", 5) == 5, "cannot send");
	return read(fd, reply, sizeof(reply)) < 0;
}
