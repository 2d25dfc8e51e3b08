#include "client/decode/decode.h"

#include <errno.h>
#include <inttypes.h>

#include "client/decode/pieces.h"
#include "trace/packet.h"

/* Longer loops without any conditional branch go unremarked. */
#define LONGEST_LOOP 1000

struct decoding {
	struct pt_insn_decoder *decoder;
	struct image *image;
	struct consumer consumer;
	bool ended; /* by the consumer */
	bool in_gap;
	struct cycle_check cycle;
	uint64_t last_noted_loop;
};

static int read_code(uint8_t *out, size_t size, UNUSED const struct pt_asid *space, uint64_t ip,
                     void *image)
{
	size_t got = image_read(image, ip, out, size);

	return got ? (int)got : -pte_nomap;
}

static void give(struct decoding *run, const struct item *item)
{
	run->in_gap = item->kind == ITEM_GAP;
	run->ended = run->ended || !run->consumer.take(run->consumer.context, item);
}

static void give_gap(struct decoding *run, const char *reason)
{
	give(run, &(struct item){ .kind = ITEM_GAP, .reason = reason });
}

/* An asynchronous event says where the thread was, but not for the how-manieth time. */
static void note_if_in_loop(struct decoding *run, uint64_t start)
{
	uint64_t ip = start;
	struct insn insn;

	if (run->last_noted_loop == start)
		return;
	for (int i = 0; i < LONGEST_LOOP; i++) {
		if (!image_decode(run->image, ip, &insn) || !insn_is_static(&insn))
			return;
		ip = insn_static_next(&insn);
		if (ip != start)
			continue;
		run->last_noted_loop = start;
		give(run, &(struct item){ .kind = ITEM_LOOP,
		                          .ip = start,
		                          .mapping = image_find(run->image, start) });
		return;
	}
}

static int take_events(struct decoding *run, int status)
{
	while (status >= 0 && status & pts_event_pending) {
		struct pt_event event;

		status = pt_insn_event(run->decoder, &event, sizeof(event));
		if (status < 0)
			break;
		run->cycle = (struct cycle_check){ 0 };
		if (event.has_tsc && (event.type == ptev_enabled || event.status_update))
			image_set_time(run->image, event.tsc);
		if (event.type == ptev_overflow && !run->in_gap)
			give_gap(run, "what ran here was lost, or could not be followed");
		else if (event.type == ptev_async_disabled)
			note_if_in_loop(run, event.variant.async_disabled.at);
		else if (event.type == ptev_async_branch)
			note_if_in_loop(run, event.variant.async_branch.from);
	}
	return status;
}

static enum flow flow_of(enum pt_insn_class class)
{
	if (class == ptic_call)
		return FLOW_CALL;
	if (class == ptic_return)
		return FLOW_RETURN;
	return class == ptic_jump || class == ptic_cond_jump ? FLOW_JUMP : FLOW_OTHER;
}

/* A damaged trace can lead libipt into a loop that it would follow for ever. */
static bool is_stuck(struct decoding *run, const struct pt_insn *found)
{
	struct insn insn;

	if (found->iclass == ptic_other)
		return false;
	if ((found->iclass == ptic_jump || found->iclass == ptic_call) &&
	    insn_decode(found->raw, found->size, found->ip, &insn) == 0 && insn_is_static(&insn))
		return cycle_detected(&run->cycle, found->ip);
	run->cycle = (struct cycle_check){ 0 };
	return false;
}

/* Returns the error that ended it, and where that was. */
static int decode_until_error(struct decoding *run, int status, uint64_t *ip)
{
	while (!run->ended) {
		struct pt_insn insn = { .iclass = ptic_error };

		status = take_events(run, status);
		if (status < 0 || status & pts_eos)
			return status < 0 ? status : -pte_eos;
		status = pt_insn_next(run->decoder, &insn, sizeof(insn));
		*ip = insn.ip;
		if (insn.iclass == ptic_error)
			return status;
		if (is_stuck(run, &insn))
			return -pte_bad_query;
		give(run, &(struct item){ .ip = insn.ip,
		                          .mapping = image_find(run->image, insn.ip),
		                          .flow = flow_of(insn.iclass) });
		run->last_noted_loop = 0;
	}
	return -pte_eos;
}

static void report_error(struct decoding *run, int status, uint64_t ip, size_t offset)
{
	struct buf reason = { 0 };

	if (status == -pte_nomap)
		image_explain(run->image, ip, &reason);
	else
		buf_printf(&reason, "%s at byte %zu of the trace", pt_errstr(pt_errcode(status)),
		           offset);
	give_gap(run, buf_string(&reason));
	buf_free(&reason);
}

static void decode_piece(struct decoding *run, const struct pt_config *config, size_t base)
{
	size_t size = (size_t)(config->end - config->begin);
	size_t psb = pt_find_psb(config->begin, size, 0);

	run->decoder = psb < size ? pt_insn_alloc_decoder(config) : NULL;
	if (!run->decoder)
		return;
	pt_image_set_callback(pt_insn_get_image(run->decoder), read_code, run->image);
	while (psb < size) {
		uint64_t ip = 0, offset = psb;
		int status = decode_until_error(run, pt_insn_sync_set(run->decoder, psb), &ip);

		if (status == -pte_eos)
			break;
		pt_insn_get_offset(run->decoder, &offset);
		report_error(run, status, ip, base + offset);
		psb = pt_find_psb(config->begin, size, max_u64(offset, psb + sizeof(pt_psb)));
	}
	pt_insn_free_decoder(run->decoder);
}

static bool has_content(const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (bytes[i] != PT_PAD)
			return true;
	return false;
}

int decode_thread(const struct bundle *bundle, struct image *image, const struct stream *thread,
                  size_t limit, struct consumer consumer, struct error *error)
{
	struct decoding run = { .image = image, .consumer = consumer };
	struct pieces pieces;
	int status = pieces_load(&pieces, thread, error);
	size_t first = pieces.trace.size - min_u64(limit, pieces.trace.size);

	image_set_time(image, 0);
	if (thread->failure)
		give_gap(&run, thread->failure);
	else if (status == 0 && !first && !thread->wrapped && bundle->format &&
	         has_content(pieces.trace.data,
	                     pt_find_psb(pieces.trace.data, pieces.trace.size, 0)))
		give_gap(&run, "the trace does not start with a synchronization point");
	VEC_FOREACH(piece, &pieces.list) {
		struct pt_config config;

		if (piece->end < first)
			continue;
		piece->start = max_u64(piece->start, first);
		config = pieces_config(&pieces, piece, bundle);
		decode_piece(&run, &config, piece->start);
		if (piece->lost_until)
			give_gap(&run, "the hardware's trace was cut off");
	}
	pieces_free(&pieces);
	return status;
}
