/* Runs different code at one address, in each way that code can change. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "markers.h"

#define PAGE 4096
#define ALL (PROT_READ | PROT_WRITE | PROT_EXEC)

static const char versions[2][8] = { "\x90\x90\x90\x90\xc3", "\x66\x90\xeb\x01\xcc\xc3" };

extern char victim[];
__asm__(".text; .balign 16; .globl victim; victim: .fill 15, 1, 0x90; ret");

static void call(char *code)
{
	((void (*)(void))code)();
}

static void patch(char *writable, char *code)
{
	for (int i = 0; i < 4; i++) {
		memcpy(writable, versions[i % 2], sizeof(versions[0]));
		call(code);
	}
}

static void in_memory(void)
{
	int shared = memfd_create("code", 0);
	char *page = NULL;

	call(victim);
	mprotect(victim - (long)victim % PAGE, PAGE, ALL);
	patch(victim, victim);
	for (int i = 0; i < 2; i++) {
		page = mmap(page, PAGE, ALL, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		patch(page + i, page + i);
		munmap(page, PAGE);
	}
	if (ftruncate(shared, PAGE) == 0)
		patch(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, shared, 0),
		      mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, shared, 0));
}

static void in_a_file(const char *path)
{
	int fd = open(path, O_RDWR | O_CREAT, 0600);

	for (int i = 0; i < 2 && pwrite(fd, versions[i], 5 + i, 0) > 0; i++) {
		char *page = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

		call(page);
		munmap(page, PAGE);
	}
}

int main(int count, char **arguments)
{
	begin();
	if (count > 1)
		in_a_file(arguments[1]);
	else
		in_memory();
	end();
	return 0;
}
