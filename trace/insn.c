#include "trace/insn.h"

#include <errno.h>

#include <Zydis/Zydis.h>

#define SEGMENT_SS 2

static enum insn_kind kind_of(const ZydisDecodedInstruction *decoded)
{
	bool direct = decoded->raw.imm[0].is_relative;
	bool far = decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;

	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		return direct ? INSN_JUMP : INSN_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_CALL:
		return direct ? INSN_CALL : far ? INSN_INDIRECT_JUMP : INSN_INDIRECT_CALL;
	case ZYDIS_MNEMONIC_RET:
		return far ? INSN_INDIRECT_JUMP : INSN_RETURN;
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
		return INSN_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_SYSCALL:
	case ZYDIS_MNEMONIC_SYSENTER:
	case ZYDIS_MNEMONIC_INT:
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
		return INSN_KERNEL_ENTRY;
	case ZYDIS_MNEMONIC_XBEGIN:
		return INSN_PLAIN;
	default:
		return direct ? INSN_CONDITIONAL : INSN_PLAIN;
	}
}

static enum insn_quirk quirk_of(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_PUSHF:
	case ZYDIS_MNEMONIC_PUSHFQ:
		return QUIRK_PUSHES_FLAGS;
	case ZYDIS_MNEMONIC_POPF:
	case ZYDIS_MNEMONIC_POPFQ:
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
		return QUIRK_LOADS_FLAGS;
	case ZYDIS_MNEMONIC_INT:
		return decoded->raw.imm[0].value.u == 0x80 ? QUIRK_LEGACY_SYSCALL
		                                           : QUIRK_RAISES_TRAP;
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
		return QUIRK_RAISES_TRAP;
	case ZYDIS_MNEMONIC_XBEGIN:
		return QUIRK_TRANSACTION;
	case ZYDIS_MNEMONIC_MOV:
		return decoded->opcode == 0x8e && decoded->raw.modrm.reg == SEGMENT_SS
		               ? QUIRK_DELAYS_TRAP
		               : QUIRK_NONE;
	default:
		return decoded->attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE |
		                              ZYDIS_ATTRIB_HAS_REPNE)
		               ? QUIRK_REPEATS
		               : QUIRK_NONE;
	}
}

struct insn insn_classify(const ZydisDecodedInstruction *decoded, uint64_t ip)
{
	struct insn insn = {
		.ip = ip,
		.size = decoded->length,
		.kind = kind_of(decoded),
		.quirk = quirk_of(decoded),
	};

	if (decoded->raw.imm[0].is_relative)
		insn.target = insn_end(&insn) + decoded->raw.imm[0].value.u;
	return insn;
}

int insn_decode(const uint8_t *bytes, size_t size, uint64_t ip, struct insn *insn)
{
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!size ||
	    ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &decoded)))
		return -EILSEQ;
	*insn = insn_classify(&decoded, ip);
	return 0;
}
