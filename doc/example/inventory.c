/* Crashes with its stack wiped, so that a core file and a backtrace show nothing. */
#include <stdio.h>

struct item {
	const char *name;
	size_t label_size;
};

static void clear_label(char *label, size_t size)
{
	for (size_t i = 0; i < size; i++)
		label[i] = 0;
}

static size_t measure_label(const struct item *item)
{
	char label[16];

	/* The bug: it trusts the item's size. */
	clear_label(label, item->label_size);
	return sizeof(label);
}

static size_t check_item(const struct item *item)
{
	return item->name[0] ? measure_label(item) : 0;
}

int main(void)
{
	static const struct item items[] = { { "bolt", 8 }, { "nut", 16 }, { "washer", 160 } };
	size_t total = 0;

	for (size_t i = 0; i < sizeof(items) / sizeof(items[0]); i++)
		total += check_item(&items[i]);
	printf("%zu bytes of labels\n", total);
	return 0;
}
