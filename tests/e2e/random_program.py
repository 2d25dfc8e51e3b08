"""Seeded random assembly programs that lean on the registers and branches a translator rewrites."""
import random

REGISTERS = "rax rbx rcx rdx rsi rdi rbp r8 r9 r10 r11 r12 r13 r14 r15".split()
FAVOURED = REGISTERS + ["r11", "r11", "r11", "r10", "rcx"] * 2
CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split()
FUNCTIONS = 6
PLAIN = """add A,B|sub A,B|xor A,B|adc A,B|sbb A,B|cmp A,B|imul A,B|xchg A,B|bswap A|rol $N,A|inc A
|lea N(A,B,2),A|cmovCC A,B|mov $N,A|stc|cmc|add DATA,A|xor A,DATA|cmpl $N,DATA|adcw $N,DATA
|imul $N,DATA,A|lea DATA,A|setCC DATA|push A;pop B|pushq DATA;popq DATA|mov A,-128(%rsp)
|movq $N,-8(%rsp);add -8(%rsp),A|movq A,%xmm11;paddq DATA,%xmm11;movq %xmm11,B|cmpxchg16b DATA
|lea DATA,A;xadd B,(A)|lea DATA,%rdi;mov $3,%ecx;rep stosb|std;nop;cld
|mov $102,%eax;syscall;mov $N,%r11d""".replace("\n", "").split("|")
BRANCHES = """jCC L;BODY;L:|jCC L;BODY;jCC L;BODY;L:|jmp L;ud2;L:|jrcxz L;BODY;L:|jecxz L;BODY;L:
|movzbl %al,%ecx;and $1,%ecx;jrcxz L;BODY;L:|mov $3,%ecx;L:;adc %rcx,%rbx;loop L
|mov $4,%ecx;L:;cmp A,B;loopne L|lea L(%rip),A;jmp *A;ud2;L:|call L;L:;pop A
|jCC L;lea L(%rip),A;mov A,DATA;jmp *DATA;L:
|pushq $N%4+1;L:;BODY;decq (%rsp);jnz L;lea 8(%rsp),%rsp""".replace("\n", "").split("|")
CALLS = """call F|lea F(%rip),A;call *A|lea F(%rip),A;mov A,DATA;call *DATA|push A;call popper
|lea F(%rip),A;push A;call *(%rsp);pop B""".replace("\n", "").split("|")


def generate(seed):
    chance, labels = random.Random(seed), iter(range(1 << 30))

    def block(function, depth, size):
        return ";".join(statement(function, depth) for _ in range(size))

    def statement(function, depth):
        kinds = [PLAIN] * 4 + [BRANCHES] * 3 * (depth < 2) + [CALLS] * (function < FUNCTIONS - 1)
        text = chance.choice(chance.choice(kinds)).replace("BODY", "@")
        for name, value in (("DATA", f"data+{16 * chance.randrange(8)}(%rip)"),
                            ("CC", chance.choice(CONDITIONS)), ("N", chance.randrange(1, 60)),
                            ("A", "%" + chance.choice(FAVOURED)),
                            ("B", "%" + chance.choice(FAVOURED)), ("L", f"label{next(labels)}"),
                            ("F", f"function{chance.randint(function + 1, FUNCTIONS)}")):
            text = text.replace(name, str(value))
        while "@" in text:
            text = text.replace("@", block(function, depth + 1, chance.randint(1, 3)), 1)
        return text

    lines = [".globl _start", "_start: lea stack(%rip),%rsp", "pushq $3", "1: call function0",
             "decq (%rsp)", "jnz 1b", "mov $60,%eax", "xor %edi,%edi", "syscall", "popper: ret $8",
             f"function{FUNCTIONS}: ret"]
    lines += [f"function{n}:;{block(n, 0, 6)};call function{n + 1};{block(n, 0, 6)};ret"
              for n in range(FUNCTIONS)]
    lines += [".bss", ".balign 4096", "data: .skip 8192", "stack:", '.section .note.GNU-stack,""']
    return "\n".join(lines).replace(";", "\n") + "\n"
