/* SPDX-License-Identifier: MIT */
/* The table of harms, in the units that thresholds.h explains. */
#include "lib/detector/harm.h"

const struct harm_rules harm_rules[N_HARMS] = {
	[HARM_EFFICIENCY] = {
		.name = HARM(EFFICIENCY),
		.activity = ACTIVITY_MISSES,
		.min_deviation = 0.02f,
		.reference_excess = 0.04f,
		.faint_excess = 0.14f,
		.reportable_excess = 0.18232156f, /* the logarithm of 1.2 */
	},
	[HARM_WAIT] = {
		.name = HARM(CPU_WAIT),
		.measure = "cpu_wait",
		.activity = ACTIVITY_CPUS,
		.min_deviation = 0.01f,
		.reference_excess = 0.03f,
		.faint_excess = 0.07f,
		.reportable_excess = 0.1f,
	},
	[HARM_IO] = {
		.name = HARM(IO_WAIT),
		.measure = "io_wait",
		.activity = ACTIVITY_TRAFFIC,
		.min_deviation = 0.015f,
		.reference_excess = 0.03f,
		.faint_excess = 0.07f,
		.reportable_excess = 0.2f, /* a database's checkpoints add less */
	},
	[HARM_MEMORY] = {
		.name = HARM(MEMORY_WAIT),
		.measure = "memory_wait",
		.activity = ACTIVITY_GROWTH,
		.min_deviation = 0.008f, /* most containers never stall on memory at all */
		.reference_excess = 0.015f,
		.faint_excess = 0.03f,
		.reportable_excess = 0.04f,
	},
};

const float harm_min_activity[N_ACTIVITIES] = {
	[ACTIVITY_CPUS] = ACTIVITY_MIN_CPUS,
	[ACTIVITY_MISSES] = ACTIVITY_MIN_MISSES_PER_S,
	[ACTIVITY_GROWTH] = ACTIVITY_MIN_GROWTH_BYTES,
	[ACTIVITY_TRAFFIC] = ACTIVITY_MIN_TRAFFIC_BYTES_PER_S,
};
