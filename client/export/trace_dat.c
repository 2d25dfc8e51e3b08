#include "client/export/trace_dat.h"

#include <string.h>

#define PAGE_HEADER_SIZE 16
#define SECTION_HEADER_SIZE 16
#define CPU_ENTRY_SIZE 20
#define DELTA_BITS 27
#define TIME_EXTENSION 30

/* An option that points to a section has the section's id. */
enum {
	ID_OPTIONS = 0,
	ID_BUFFER = 3,
	ID_CPU_COUNT = 8,
	ID_HEADERS = 16,
	ID_FTRACE_EVENTS = 17,
	ID_OTHER_EVENTS = 18,
	ID_SYMBOLS = 19,
	ID_PRINTK = 20,
	ID_COMMANDS = 21,
};

/* The signature and version; little-endian, with 8-byte words and 4 KiB pages; not compressed. */
static const char preamble[] = "\027\010Dtracing7\0"
			       "\0\010\0\020\0\0"
			       "none\0";

#define FIELD(declaration, offset, size, is_signed) \
	"\tfield:" declaration ";\toffset:" #offset ";\tsize:" #size ";\tsigned:" #is_signed ";\n"

/* clang-format off */
#define FORMAT(name, id, fields, print)                            \
	"name: " name "\nID: " #id "\nformat:\n"                   \
	FIELD("unsigned short common_type", 0, 2, 0)               \
	FIELD("unsigned char common_flags", 2, 1, 0)               \
	FIELD("unsigned char common_preempt_count", 3, 1, 0)       \
	FIELD("int common_pid", 4, 4, 1)                           \
	"\n" fields "\nprint fmt: " print "\n"

static const char page_format[] =
	FIELD("u64 timestamp", 0, 8, 0)
	FIELD("local_t commit", 8, 8, 1)
	FIELD("int overwrite", 8, 1, 1)
	FIELD("char data", 16, 4080, 1);

static const char entry_format[] = FORMAT("funcgraph_entry", 1,
	FIELD("unsigned long func", 8, 8, 0)
	FIELD("int depth", 16, 4, 1),
	"\"--> %ps (%d)\", (void *)REC->func, REC->depth");

static const char exit_format[] = FORMAT("funcgraph_exit", 2,
	FIELD("unsigned long func", 8, 8, 0)
	FIELD("int depth", 16, 4, 1)
	FIELD("unsigned int overrun", 20, 4, 0)
	FIELD("unsigned long long calltime", 24, 8, 0)
	FIELD("unsigned long long rettime", 32, 8, 0),
	"\"<-- %ps (%d)\", (void *)REC->func, REC->depth");

static const char mark_format[] = FORMAT("mark", 3,
	FIELD("char text[104]", 8, 104, 1),
	"\"%s\", REC->text");
/* clang-format on */

static void add_number(struct buf *out, uint64_t value, size_t size)
{
	buf_add(out, &value, size);
}

static void add_name(struct buf *out, const char *name)
{
	buf_add(out, name, strlen(name) + 1);
}

static void add_sized(struct buf *out, const char *text, size_t length_size)
{
	add_number(out, strlen(text), length_size);
	buf_add_string(out, text);
}

/* These two empty @body. */
static void add_option(struct trace_dat *file, uint16_t id, struct buf *body)
{
	add_number(&file->options, id, 2);
	add_number(&file->options, body->size, 4);
	buf_add(&file->options, body->data, body->size);
	buf_free(body);
}

static void add_section(struct trace_dat *file, uint16_t id, struct buf *body)
{
	uint64_t offset = output_offset(file->output);

	output_add(file->output, (uint64_t[]){ id, body->size }, SECTION_HEADER_SIZE);
	output_add(file->output, body->data, body->size);
	buf_free(body);
	if (id == ID_OPTIONS) {
		output_patch(file->output, sizeof(preamble), &offset, sizeof(offset));
	} else {
		add_number(body, offset, 8);
		add_option(file, id, body);
	}
}

void trace_dat_begin(struct trace_dat *file)
{
	struct buf body = { 0 };

	output_add(file->output, preamble, sizeof(preamble));
	add_number(&file->output->pending, 0, 8);
	add_name(&body, "header_page");
	add_sized(&body, page_format, 8);
	add_name(&body, "header_event");
	add_sized(&body, "", 8);
	add_section(file, ID_HEADERS, &body);
	add_number(&body, 2, 4);
	add_sized(&body, entry_format, 8);
	add_sized(&body, exit_format, 8);
	add_section(file, ID_FTRACE_EVENTS, &body);
	add_number(&body, 1, 4);
	add_name(&body, "ptscope");
	add_number(&body, 1, 4);
	add_sized(&body, mark_format, 8);
	add_section(file, ID_OTHER_EVENTS, &body);
}

void trace_dat_end(struct trace_dat *file)
{
	struct buf body = { 0 };

	add_sized(&body, buf_string(&file->symbols), 4);
	add_section(file, ID_SYMBOLS, &body);
	add_sized(&body, "", 4);
	add_section(file, ID_PRINTK, &body);
	add_sized(&body, buf_string(&file->commands), 8);
	add_section(file, ID_COMMANDS, &body);
	add_number(&body, max_u64(file->cpu_count, 1), 4);
	add_option(file, ID_CPU_COUNT, &body);
	add_number(&body, 0, 8);
	add_option(file, ID_OPTIONS, &body);
	add_section(file, ID_OPTIONS, &file->options);
	buf_free(&file->symbols);
	buf_free(&file->commands);
	buf_free(&file->page);
}

static void pad_to_page(struct output *output)
{
	size_t size = -output_offset(output) % DAT_PAGE_SIZE;

	memset(buf_reserve(&output->pending, size), 0, size);
	buf_commit(&output->pending, size);
}

static void flush_page(struct trace_dat *file)
{
	uint64_t used = file->page.size - PAGE_HEADER_SIZE;

	if (!file->page.size)
		return;
	memcpy(file->page.data + sizeof(uint64_t), &used, sizeof(used));
	output_add(file->output, file->page.data, file->page.size);
	pad_to_page(file->output);
	buf_truncate(&file->page, 0);
}

static void switch_cpu(struct trace_dat *file, int cpu)
{
	flush_page(file);
	if (file->cpu >= 0) {
		add_number(&file->cpus, (uint64_t)file->cpu, 4);
		add_number(&file->cpus, file->cpu_start, 8);
		add_number(&file->cpus, output_offset(file->output) - file->cpu_start, 8);
		file->cpu_count = (uint32_t)max_u64(file->cpu_count, (uint64_t)file->cpu + 1);
	}
	file->cpu = cpu;
	file->cpu_start = output_offset(file->output);
	file->ns = 0;
}

void trace_dat_begin_buffer(struct trace_dat *file)
{
	file->section = output_offset(file->output);
	file->cpu = -1;
	output_add(file->output, (uint64_t[]){ ID_BUFFER, 0 }, SECTION_HEADER_SIZE);
	pad_to_page(file->output);
}

void trace_dat_end_buffer(struct trace_dat *file, const char *name)
{
	struct buf body = { 0 };
	uint64_t size;

	switch_cpu(file, -1);
	size = output_offset(file->output) - file->section - SECTION_HEADER_SIZE;
	output_patch(file->output, file->section + sizeof(uint64_t), &size, sizeof(size));
	add_number(&body, file->section, 8);
	add_name(&body, name);
	add_name(&body, file->clock);
	add_number(&body, DAT_PAGE_SIZE, 4);
	add_number(&body, file->cpus.size / CPU_ENTRY_SIZE, 4);
	buf_add(&body, file->cpus.data, file->cpus.size);
	buf_free(&file->cpus);
	add_option(file, ID_BUFFER, &body);
}

void trace_dat_add(struct trace_dat *file, int cpu, uint64_t ns, const struct dat_event *event)
{
	size_t size = dat_event_size(event->type);
	uint64_t delta;

	if (cpu != file->cpu)
		switch_cpu(file, cpu);
	delta = ns - min_u64(ns, file->ns);
	file->ns += delta;
	/* Leave room for the event's header, and for a time extension. */
	if (file->page.size + size + 12 > DAT_PAGE_SIZE || delta >> DELTA_BITS >> 32)
		flush_page(file);
	if (!file->page.size) {
		buf_add(&file->page, (uint64_t[]){ file->ns, 0 }, PAGE_HEADER_SIZE);
		delta = 0;
	}
	if (delta >> DELTA_BITS) {
		add_number(&file->page, TIME_EXTENSION | delta << 5, 8);
		delta = 0;
	}
	add_number(&file->page, size / 4 | delta << 5, 4);
	buf_add(&file->page, event, size);
}
