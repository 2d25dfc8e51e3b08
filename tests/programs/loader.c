/* Loads, calls and unloads each library named, then runs code that it generated. */
#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>

int main(int count, char **arguments)
{
	static const unsigned char code[] = { 0x90, 0x31, 0xc0, 0xc3 }; /* nop; xor eax, eax; ret */
	void *page;

	for (int i = 1; i + 1 < count; i += 2) {
		void *library = dlopen(arguments[i], RTLD_NOW);

		((int (*)(void))dlsym(library, arguments[i + 1]))();
		dlclose(library);
	}
	page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1,
	            0);
	memcpy(page, code, sizeof(code));
	return ((int (*)(void))page)();
}
