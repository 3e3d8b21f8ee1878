/* SPDX-License-Identifier: MIT */
/* Lists a row's numbers, and turns their changes into small codes and back. */
#include "lib/archive/row.h"

/* A rounded number keeps so many bits after its first, and so is right to within 1.6%. */
#define MANTISSA_BITS 6

#define USAGE(field) offsetof(Cgperf__V1__Usage, field)

static const size_t usage_totals[] = {
	USAGE(cpu_user_ns),	  USAGE(cpu_system_ns),
	USAGE(cpu_periods),	  USAGE(cpu_throttled_periods),
	USAGE(cpu_throttled_ns),  USAGE(cpu_throttled_above_ns),
	USAGE(memory_bytes),	  USAGE(memory_anon_bytes),
	USAGE(memory_file_bytes), USAGE(memory_swap_bytes),
	USAGE(io_read_bytes),	  USAGE(io_write_bytes),
	USAGE(io_read_ops),	  USAGE(io_write_ops),
	USAGE(cpu_wait_ns),	  USAGE(cpu_stall_ns),
	USAGE(memory_wait_ns),	  USAGE(memory_stall_ns),
	USAGE(io_wait_ns),	  USAGE(io_stall_ns),
};

static struct row_number *list_usage(Cgperf__V1__Usage *usage, struct row_number *out)
{
	*out++ = (struct row_number){ &usage->cpu_ns, ROW_EXACT };
	*out++ = (struct row_number){ &usage->tasks, ROW_EXACT };
	for (size_t i = 0; i < ARRAY_SIZE(usage_totals); i++)
		*out++ = (struct row_number){ (uint64_t *)((char *)usage + usage_totals[i]),
					      ROW_TOTAL };

	/* Layouts that were stored without this field have no number for it. */
	if (usage->has_memory_working_set_bytes)
		*out++ = (struct row_number){ &usage->memory_working_set_bytes, ROW_TOTAL };
	for (size_t i = 0; i < usage->n_io_devices; i++) {
		*out++ = (struct row_number){ &usage->io_devices[i]->read_bytes, ROW_TOTAL };
		*out++ = (struct row_number){ &usage->io_devices[i]->write_bytes, ROW_TOTAL };
		*out++ = (struct row_number){ &usage->io_devices[i]->read_ops, ROW_TOTAL };
		*out++ = (struct row_number){ &usage->io_devices[i]->write_ops, ROW_TOTAL };
	}
	return out;
}

static struct row_number *list_runqueue(Cgperf__V1__Runqueue *runqueue, struct row_number *out)
{
	*out++ = (struct row_number){ &runqueue->total_ns, ROW_EXACT };
	*out++ = (struct row_number){ &runqueue->waits, ROW_WINDOW };
	*out++ = (struct row_number){ &runqueue->preempted_waits, ROW_WINDOW };
	*out++ = (struct row_number){ &runqueue->low_priority_waits, ROW_WINDOW };
	*out++ = (struct row_number){ &runqueue->p50_ns, ROW_WINDOW };
	*out++ = (struct row_number){ &runqueue->p99_ns, ROW_WINDOW };
	return out;
}

int row_list_numbers(Cgperf__V1__Container *message, struct row_number ret[ROW_MAX_NUMBERS])
{
	struct row_number *out = ret;

	if (message->n_counters > ROW_MAX_COUNTERS ||
	    (message->usage && message->usage->n_io_devices > ROW_MAX_DEVICES))
		return -E2BIG;
	for (size_t i = 0; i < message->n_counters; i++) {
		*out++ = (struct row_number){ &message->counters[i]->total, ROW_EXACT };
		*out++ = (struct row_number){ &message->counters[i]->delta, ROW_WINDOW };
	}
	if (message->runqueue)
		out = list_runqueue(message->runqueue, out);
	if (message->usage)
		out = list_usage(message->usage, out);
	return (int)(out - ret);
}

/* Gives an exponent and a mantissa in one, which grows as the logarithm does. It rounds down. */
static uint64_t to_float(uint64_t value)
{
	unsigned shift = saturating_sub(63 - __builtin_clzll(value | 1), MANTISSA_BITS);

	return ((uint64_t)shift << MANTISSA_BITS) + (value >> shift);
}

static uint64_t from_float(uint64_t number)
{
	uint64_t shift = saturating_sub(number >> MANTISSA_BITS, 1);

	return (number - (shift << MANTISSA_BITS)) << shift % 64;
}

static uint64_t with_sign(uint64_t (*convert)(uint64_t), uint64_t value)
{
	return (int64_t)value < 0 ? -convert(-value) : convert(value);
}

/* A change is mostly like the last one, so a code is their difference. That skips 0, for none. */
int64_t row_encode(const struct row_memory *memory, enum row_precision precision, uint64_t value)
{
	uint64_t change = value - memory->value;
	int64_t difference;

	if (precision == ROW_WINDOW)
		return (int64_t)(to_float(value) - memory->code);
	if (change == 0)
		return 0;
	difference = (int64_t)((precision == ROW_TOTAL ? with_sign(to_float, change) : change) -
			       memory->code);
	return (int64_t)((uint64_t)difference + (difference >= 0));
}

void row_decode(struct row_memory *memory, enum row_precision precision, int64_t code)
{
	if (code == 0)
		return;
	memory->code += (uint64_t)code - (code > 0 && precision != ROW_WINDOW);
	if (precision == ROW_WINDOW)
		memory->value = from_float(memory->code);
	else if (precision == ROW_TOTAL)
		memory->value += with_sign(from_float, memory->code);
	else if (TAKE(memory->value, memory->value + memory->code) == 0)
		memory->code = 0; /* A first value says nothing about the next change. */
}
