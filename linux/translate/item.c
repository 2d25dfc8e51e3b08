#include "linux/translate/item.h"

#include <string.h>

#include <Zydis/Zydis.h>

#define REX_B 1
#define REX_X 2
#define REX_R 4
#define LOW_BITS 7

struct decoding {
	ZydisDecoder decoder;
	ZydisDecoderContext context;
	ZydisDecodedInstruction instruction;
};

/* The bits that extend register numbers, and in *@third the register of a VEX prefix. */
static unsigned extensions(const ZydisDecodedInstruction *instruction, unsigned *third)
{
	const ZydisDecodedInstructionRaw *raw = &instruction->raw;

	/* All but REX store them inverted. */
	switch (instruction->encoding) {
	case ZYDIS_INSTRUCTION_ENCODING_VEX:
		*third = raw->vex.vvvv ^ 15U;
		return (unsigned)(raw->vex.R << 2 | raw->vex.X << 1 | raw->vex.B) ^ 7;
	case ZYDIS_INSTRUCTION_ENCODING_EVEX:
		*third = raw->evex.vvvv ^ 15U;
		return (unsigned)(raw->evex.R << 2 | raw->evex.X << 1 | raw->evex.B) ^ 7;
	case ZYDIS_INSTRUCTION_ENCODING_XOP:
		*third = raw->xop.vvvv ^ 15U;
		return (unsigned)(raw->xop.R << 2 | raw->xop.X << 1 | raw->xop.B) ^ 7;
	default:
		*third = 0;
		return (unsigned)(raw->rex.R << 2 | raw->rex.X << 1 | raw->rex.B);
	}
}

/* Decoding operands is slow, and this rules most instructions out without it. */
static bool may_name_cursor(const ZydisDecodedInstruction *instruction, unsigned rex,
                            unsigned third)
{
	const ZydisDecodedInstructionRaw *raw = &instruction->raw;
	unsigned low = REG_CURSOR & LOW_BITS;

	return third == REG_CURSOR || (rex & REX_R && raw->modrm.reg == low) ||
	       (rex & REX_X && raw->sib.index == low) ||
	       (rex & REX_B && (raw->modrm.rm == low || raw->sib.base == low ||
	                        (instruction->opcode & LOW_BITS) == low));
}

static unsigned register_bit(ZydisRegister name)
{
	name = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	return name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15
	               ? 1U << (name - ZYDIS_REGISTER_RAX)
	               : 0;
}

/* Returns a bit for each general register that it uses. */
static unsigned read_operands(const struct decoding *decoding, struct item *item)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZyanU8 count = decoding->instruction.operand_count;
	unsigned used = 0;

	ZydisDecoderDecodeOperands(&decoding->decoder, &decoding->context, &decoding->instruction,
	                           operands, count);
	for (const ZydisDecodedOperand *operand = operands; operand < operands + count; operand++) {
		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
			used |= register_bit(operand->reg.value);
		if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
			continue;
		used |= register_bit(operand->mem.base) | register_bit(operand->mem.index);
		item->stores |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
	}
	return used;
}

static bool concerns_gs(const ZydisDecodedInstruction *instruction)
{
	enum {
		SEGMENT_GS = 5,
		MOVE_TO_SEGMENT = 0x8e,
		POP_GS = 0xa9
	};

	switch (instruction->mnemonic) {
	case ZYDIS_MNEMONIC_RDGSBASE:
	case ZYDIS_MNEMONIC_WRGSBASE:
	case ZYDIS_MNEMONIC_LGS:
		return true;
	case ZYDIS_MNEMONIC_POP:
		if (instruction->opcode == POP_GS)
			return true;
		break;
	case ZYDIS_MNEMONIC_MOV:
		if (instruction->opcode == MOVE_TO_SEGMENT &&
		    instruction->raw.modrm.reg == SEGMENT_GS)
			return true;
		break;
	default:
		break;
	}
	for (unsigned i = 0; i < instruction->raw.prefix_count; i++)
		if (instruction->raw.prefixes[i].value == 0x65)
			return true;
	return false;
}

static bool can_move(const ZydisDecodedInstruction *instruction, const struct insn *insn)
{
	if (concerns_gs(instruction) || instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_MVEX)
		return false;
	if (insn->kind == INSN_PLAIN)
		return insn->quirk == QUIRK_NONE || insn->quirk == QUIRK_REPEATS ||
		       insn->quirk == QUIRK_PUSHES_FLAGS;
	if (insn->kind == INSN_KERNEL_ENTRY)
		return instruction->mnemonic == ZYDIS_MNEMONIC_SYSCALL && insn->size == 2;
	/* Processors disagree on 16-bit branches. */
	return insn->quirk == QUIRK_NONE &&
	       instruction->meta.branch_type != ZYDIS_BRANCH_TYPE_FAR &&
	       (!(instruction->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE) ||
	        instruction->raw.rex.W) &&
	       (insn->target || !instruction->raw.imm[0].is_relative) && insn->target >> 47 == 0;
}

static void choose_reach(const struct decoding *decoding, unsigned rex, const struct window *near,
                         struct item *item)
{
	/* rsi, rdi, rbp and rcx, or their twins from r8 up: no instruction needs all four. */
	static const uint8_t candidates[] = { 6, 7, 5, 1 };
	const ZydisDecodedInstruction *instruction = &decoding->instruction;
	unsigned used;

	if (item->data >= near->low && item->data < near->high) {
		item->reach = REACH_NEAR;
	} else if (item->is_address && instruction->operand_width == 64) {
		item->reach = REACH_CONSTANT;
		item->reg = (uint8_t)(instruction->raw.modrm.reg | (rex & REX_R ? 8 : 0));
	} else if (item->data <= INT32_MAX && !(rex & REX_X) && item->insn.size < INSN_MAX_SIZE) {
		item->reach = REACH_ABSOLUTE;
	} else {
		item->reach = REACH_BORROWED;
		used = read_operands(decoding, item);
		for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
			item->reg = candidates[i] | (rex & REX_B ? 8 : 0);
			if (!(used >> item->reg & 1))
				break;
		}
	}
}

static bool always_faults(const ZydisDecodedInstruction *instruction)
{
	return instruction->mnemonic == ZYDIS_MNEMONIC_UD2 ||
	       instruction->mnemonic == ZYDIS_MNEMONIC_HLT;
}

bool item_decode(const uint8_t *bytes, size_t size, uint64_t ip, bool changeable,
                 const struct window *near, struct item *item)
{
	struct decoding decoding;
	const ZydisDecodedInstruction *instruction = &decoding.instruction;
	const ZydisDecodedInstructionRaw *raw = &instruction->raw;
	unsigned rex, third;

	ZydisDecoderInit(&decoding.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoding.decoder, &decoding.context, bytes,
	                                              size, &decoding.instruction)))
		return false;
	rex = extensions(instruction, &third);
	*item = (struct item){
		.insn = insn_classify(instruction, ip),
		.opcode = instruction->opcode,
		.modrm_offset = raw->modrm.offset,
		.rex = rex & (REX_X | REX_B),
		.uses_fs = instruction->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS,
		.narrow_address = instruction->address_width != 64,
		.is_address = instruction->mnemonic == ZYDIS_MNEMONIC_LEA,
		.changeable = changeable,
	};
	if (!can_move(instruction, &item->insn) || always_faults(instruction))
		return false;
	memcpy(item->bytes, bytes, item->insn.size);
	item->counts = item->insn.kind == INSN_CONDITIONAL && item->opcode >> 4 == 0xe;
	if (item->insn.kind == INSN_RETURN)
		item->popped = (uint16_t)raw->imm[0].value.u;
	if (changeable || may_name_cursor(instruction, rex, third))
		item->uses_cursor = read_operands(&decoding, item) >> REG_CURSOR & 1 &&
		                    item->insn.kind != INSN_KERNEL_ENTRY;
	if (!(instruction->attributes & ZYDIS_ATTRIB_HAS_MODRM) || raw->modrm.mod != 0 ||
	    raw->modrm.rm != 5 || !raw->disp.size) {
		/* A constant may be an address too. */
		item->is_address =
			instruction->mnemonic == ZYDIS_MNEMONIC_MOV && raw->imm[0].size >= 32;
		item->data = raw->imm[0].value.u;
		return true;
	}
	item->data = insn_end(&item->insn) + (uint64_t)raw->disp.value;
	choose_reach(&decoding, rex, near, item);
	return !item->narrow_address;
}
