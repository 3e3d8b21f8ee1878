/* SPDX-License-Identifier: MIT */
/*
 * Applies the call frame information that libdw decodes. libdwfl could do both, but it handles one
 * process at a time, and decodes a function's rules again for each frame of each sample.
 */
#include "lib/profiler/cfi.h"

#include <dwarf.h>

/* The longest DWARF expression that is evaluated. Compilers and linkers emit far shorter ones. */
#define MAX_OPERATIONS 32

/* How to compute one value. Nearly all are a register plus an offset, with no expression. */
struct cfi_rule {
	const Dwarf_Op *operations;
	int64_t offset;
	uint8_t n_operations;
	uint8_t base; /* a register, or BASE_CFA */
	uint8_t target;
	bool in_memory;
};

#define BASE_CFA ARCH_N_REGISTERS

struct cfi_rules {
	bool outermost, signal_frame;
	uint8_t n;
	struct cfi_rule cfa; /* the canonical frame address: the caller's stack pointer */
	struct cfi_rule registers[];
};

static int rule_init(const Dwarf_Op *ops, size_t n, struct arena *arena, struct cfi_rule *rule)
{
	Dwarf_Op *copy;

	if (n == 0 || n > MAX_OPERATIONS)
		return -EINVAL;
	if (ops[n - 1].atom == DW_OP_stack_value) {
		rule->in_memory = false;
		n--;
	}

	if (n == 1 && (ops->atom == DW_OP_bregx || ops->atom == DW_OP_regx)) {
		rule->base = ops->number;
		rule->offset = ops->atom == DW_OP_bregx ? (int64_t)ops->number2 : 0;
		rule->in_memory &= ops->atom == DW_OP_bregx;
		return ops->number < ARCH_N_REGISTERS ? 0 : -EINVAL;
	}
	if (ops->atom == DW_OP_call_frame_cfa &&
	    (n == 1 || (n == 2 && ops[1].atom == DW_OP_plus_uconst))) {
		rule->base = BASE_CFA;
		rule->offset = n == 2 ? (int64_t)ops[1].number : 0;
		return 0;
	}

	copy = n > 0 ? arena_try_alloc(arena, n, sizeof(*ops)) : NULL;
	if (!copy)
		return -EINVAL;
	rule->operations = memcpy(copy, ops, n * sizeof(*ops));
	rule->n_operations = n;
	return 0;
}

const struct cfi_rules *cfi_rules_at(Dwarf_CFI *cfi, uint64_t address, struct arena *arena)
{
	CLEANUP(freep) Dwarf_Frame *frame = NULL;
	struct cfi_rule registers[ARCH_REG_RA + 1];
	struct cfi_rules head = {}, *rules;
	Dwarf_Op spare[3], *ops;
	size_t n;

	if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) != 0 ||
	    dwarf_frame_info(frame, NULL, NULL, &head.signal_frame) != ARCH_REG_RA ||
	    dwarf_frame_cfa(frame, &ops, &n) != 0 || rule_init(ops, n, arena, &head.cfa) < 0)
		return NULL;

	for (int i = 0; i <= ARCH_REG_RA; i++) {
		if (dwarf_frame_register(frame, i, spare, &ops, &n) != 0)
			return NULL;

		/*
		 * libdw reports an untouched rbx as undefined, so believe that only of the return
		 * address.
		 */
		if (n == 0) {
			head.outermost = i == ARCH_REG_RA && ops;
			continue;
		}
		registers[head.n] = (struct cfi_rule){ .target = i, .in_memory = true };
		if (rule_init(ops, n, arena, &registers[head.n++]) < 0)
			return NULL;
	}

	rules = arena_try_alloc(arena, 1, sizeof(head) + head.n * sizeof(*registers));
	if (rules)
		memcpy(mempcpy(rules, &head, sizeof(head)), registers, head.n * sizeof(*registers));
	return rules;
}

static int read_stack(const struct cfi_state *state, uint64_t address, uint64_t *ret)
{
	uint64_t offset = address - state->stack_address;

	if (address < state->stack_address)
		return -EINVAL;
	if (offset >= state->stack_bytes || state->stack_bytes - offset < sizeof(*ret))
		return -ERANGE;
	memcpy(ret, state->stack + offset, sizeof(*ret));
	return 0;
}

/* If the operation only pushes a value, gives that value and returns true. */
static bool operand(const struct cfi_state *state, const Dwarf_Op *op, uint64_t cfa, uint64_t *ret)
{
	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
		*ret = op->atom - DW_OP_lit0;
	else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
		*ret = op->number;
	else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31 &&
		 op->atom - DW_OP_breg0 < ARCH_N_REGISTERS)
		*ret = state->registers[op->atom - DW_OP_breg0] + op->number;
	else if (op->atom == DW_OP_call_frame_cfa)
		*ret = cfa;
	else
		return false;
	return true;
}

/* If the operation takes two values, stores its result in the first and returns true. */
static bool combine(uint8_t atom, uint64_t *a, uint64_t b)
{
	if (atom == DW_OP_plus)
		*a += b;
	else if (atom == DW_OP_minus)
		*a -= b;
	else if (atom == DW_OP_mul)
		*a *= b;
	else if (atom == DW_OP_and)
		*a &= b;
	else if (atom == DW_OP_shl)
		*a <<= b % 64;
	else if (atom == DW_OP_ge)
		*a = (int64_t)*a >= (int64_t)b;
	else
		return false;
	return true;
}

/* Supports the operations that PLTs, signal frames, realigned stacks and OpenSSL use. */
static int run_expression(const struct cfi_state *state, const struct cfi_rule *rule, uint64_t cfa,
			  uint64_t *ret)
{
	uint64_t values[MAX_OPERATIONS];
	size_t n = 0;
	int r = 0;

	for (size_t i = 0; r == 0 && i < rule->n_operations; i++) {
		const Dwarf_Op *op = &rule->operations[i];

		if (operand(state, op, cfa, &values[n]))
			n++;
		else if (n >= 1 && op->atom == DW_OP_deref)
			r = read_stack(state, values[n - 1], &values[n - 1]);
		else if (n >= 1 && op->atom == DW_OP_plus_uconst)
			values[n - 1] += op->number;
		else if (n >= 2 && combine(op->atom, &values[n - 2], values[n - 1]))
			n--;
		else
			r = -EINVAL;
	}
	if (r < 0 || n == 0)
		return r ?: -EINVAL;
	*ret = values[n - 1];
	return 0;
}

static int evaluate(const struct cfi_state *state, const struct cfi_rule *rule, uint64_t cfa,
		    uint64_t *ret)
{
	uint64_t value = rule->base == BASE_CFA ? cfa : state->registers[rule->base];
	int r;

	value += rule->offset;
	if (rule->operations && (r = run_expression(state, rule, cfa, &value)) < 0)
		return r;
	if (rule->in_memory)
		return read_stack(state, value, ret);
	*ret = value;
	return 0;
}

/* Returns the rule of a register if that is saved at an offset from the CFA, or else NULL. */
static const struct cfi_rule *saved_in_frame(const struct cfi_rules *rules, unsigned target)
{
	for (const struct cfi_rule *rule = rules->registers; rule < rules->registers + rules->n;
	     rule++)
		if (rule->target == target && rule->base == BASE_CFA && rule->in_memory)
			return rule;
	return NULL;
}

bool cfi_keeps_frame_pointer(const struct cfi_rules *rules)
{
	const struct cfi_rule *fp, *ra;

	if (!rules)
		return true;
	fp = saved_in_frame(rules, ARCH_REG_FP);
	ra = saved_in_frame(rules, ARCH_REG_RA);

	/* On arm64, GCC reckons the CFA from the stack pointer even if there is a frame record. */
	return fp && ra && (uint64_t)fp->offset + 8 == (uint64_t)ra->offset &&
	       (!ARCH_FRAME_RECORD_ENDS_FRAME || rules->cfa.base == ARCH_REG_FP);
}

static int find_cfa(const struct cfi_state *state, const struct cfi_rules *rules, uint64_t *ret)
{
	const struct cfi_rule *fp =
		state->stack_guessed ? saved_in_frame(rules, ARCH_REG_FP) : NULL;

	if (!fp)
		return evaluate(state, &rules->cfa, 0, ret);

	/* The frame pointer holds the address at which its former value was saved. */
	*ret = state->registers[ARCH_REG_FP] - fp->offset;
	return 0;
}

int cfi_step(struct cfi_state *state, const struct cfi_rules *rules)
{
	uint64_t *registers = state->registers, values[ARCH_REG_RA + 1], cfa;
	uint64_t former_pc = registers[ARCH_REG_PC], former_stack = registers[ARCH_REG_SP];
	int r;

	if (rules->outermost)
		return 0;
	r = find_cfa(state, rules, &cfa);
	if (r < 0)
		return r;

	for (size_t i = 0; i < rules->n; i++) {
		const struct cfi_rule *rule = &rules->registers[i];

		/* In an epilogue, the rule of a popped register still points below the stack. */
		values[i] = registers[rule->target];
		r = evaluate(state, rule, cfa, &values[i]);
		if (r < 0 && rule->target == ARCH_REG_RA)
			return r;
	}

	registers[ARCH_REG_SP] = cfa;
	for (size_t i = 0; i < rules->n; i++)
		registers[rules->registers[i].target] = values[i];
	registers[ARCH_REG_PC] = registers[ARCH_REG_RA] & ARCH_PC_MASK;
	state->interrupted = rules->signal_frame;
	state->stack_guessed = false;

	if (registers[ARCH_REG_PC] == former_pc && registers[ARCH_REG_SP] == former_stack)
		return -EINVAL;
	return registers[ARCH_REG_PC] != 0;
}

int cfi_follow_frame_pointer(struct cfi_state *state)
{
	uint64_t *registers = state->registers, record = registers[ARCH_REG_FP], next, pc;
	int r;

	if (record < registers[ARCH_REG_SP])
		return -EINVAL;
	r = read_stack(state, record, &next) ?: read_stack(state, record + 8, &pc);
	if (r < 0)
		return r;

	registers[ARCH_REG_FP] = next;
	registers[ARCH_REG_SP] = record + 16;
	registers[ARCH_REG_PC] = pc & ARCH_PC_MASK;
	state->interrupted = false;
	state->stack_guessed = !ARCH_FRAME_RECORD_ENDS_FRAME;
	return pc != 0;
}

int cfi_return(struct cfi_state *state, size_t frame_bytes)
{
	uint64_t *registers = state->registers, pc = registers[ARCH_REG_RA];
	uint64_t top = registers[ARCH_REG_SP] + frame_bytes;
	int r = ARCH_CALL_USES_STACK ? read_stack(state, top, &pc) : 0;

	if (r < 0)
		return r;
	registers[ARCH_REG_SP] = top + (ARCH_CALL_USES_STACK ? sizeof(pc) : 0);
	registers[ARCH_REG_PC] = pc & ARCH_PC_MASK;
	state->interrupted = false;
	return pc != 0;
}
