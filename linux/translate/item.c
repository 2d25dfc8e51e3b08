#include "linux/translate/item.h"

#include <string.h>

static uint64_t signed_at(const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;
	int32_t common;

	if (size == 1)
		return (uint64_t)(int8_t)*bytes;
	if (size == sizeof(common))
		return (uint64_t) * (int32_t *)memcpy(&common, bytes, sizeof(common));
	memcpy(&value, bytes, size);
	return value;
}

static void choose_reach(const struct window *near, struct item *item)
{
	/* rsi, rdi, rbp and rcx, or their twins from r8 up: no instruction needs all four. */
	static const uint8_t candidates[] = { 6, 7, 5, 1 };
	const struct shape *shape = &item->shape;

	if (item->data >= near->low && item->data < near->high) {
		item->reach = REACH_NEAR;
	} else if (shape->is_lea && shape->wide) {
		item->reach = REACH_CONSTANT;
		item->reg =
			(item->bytes[shape->modrm_offset] >> 3 & 7) | (shape->rex & REX_R ? 8 : 0);
	} else if (item->data <= INT32_MAX && !(shape->rex & REX_X) &&
	           shape->size < INSN_MAX_SIZE) {
		item->reach = REACH_ABSOLUTE;
	} else {
		item->reach = REACH_BORROWED;
		for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
			item->reg = candidates[i] | (shape->rex & REX_B ? 8 : 0);
			if (!(shape->registers >> item->reg & 1))
				break;
		}
	}
}

bool item_decode(const uint8_t *bytes, size_t size, uint64_t ip, bool changeable,
                 const struct window *near, struct item *item)
{
	const struct shape *shape = &item->shape;

	if (!shape_of(bytes, size, &item->shape) || !shape->movable)
		return false;
	item->insn = (struct insn){ .ip = ip, .size = shape->size, .kind = shape->kind };
	item->next = item->data = 0;
	item->reach = REACH_NONE;
	item->changeable = changeable;
	memcpy(item->bytes, bytes, size >= sizeof(item->bytes) ? sizeof(item->bytes) : shape->size);
	if (shape->relative) {
		item->data = insn_end(&item->insn) + signed_at(bytes + shape->modrm_offset + 1, 4);
		choose_reach(near, item);
		return !shape->narrow_address;
	}
	if (shape->kind != INSN_PLAIN || shape->loads_constant)
		item->data = signed_at(bytes + shape->size - shape->immediate_size,
		                       shape->immediate_size);
	if (!shape->branches_by_immediate)
		return true;
	item->insn.target = insn_end(&item->insn) + item->data;
	return item->insn.target && item->insn.target >> 47 == 0;
}
