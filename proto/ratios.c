/* SPDX-License-Identifier: MIT */
/* The daemon, the compact form and the stored history all get their ratios here. */
#include "proto/ratios.h"

#define NOT_MISSING 0

/* Returns why there is no quotient, or NOT_MISSING. */
static Cgperf__V1__Missing divide(const Cgperf__V1__Container *container, const int32_t pair[2],
				  double *ret)
{
	const Cgperf__V1__Counter *dividend, *divisor;

	if ((size_t)pair[0] >= container->n_counters || (size_t)pair[1] >= container->n_counters)
		return MISSING(NOT_CONFIGURED);
	dividend = container->counters[pair[0]];
	divisor = container->counters[pair[1]];

	if (dividend->has_missing || divisor->has_missing)
		return dividend->has_missing ? dividend->missing : divisor->missing;
	if (dividend->implausible || divisor->implausible)
		return MISSING(IMPLAUSIBLE);
	if (divisor->delta == 0)
		return MISSING(IDLE);

	*ret = (double)dividend->delta / (double)divisor->delta;
	return NOT_MISSING;
}

#define SET_RATIO(container, field, pair, factor)                             \
	do {                                                                  \
		double quotient = 0;                                          \
		Cgperf__V1__Missing why = divide(container, pair, &quotient); \
		(container)->has_##field = why == NOT_MISSING;                \
		(container)->field = (factor)*quotient;                       \
		(container)->has_##field##_missing = why != NOT_MISSING;      \
		(container)->field##_missing = why;                           \
	} while (0)

void ratios_set(Cgperf__V1__Container *container, const int32_t indexes[RATIO_INDEXES])
{
	SET_RATIO(container, cpi, indexes, 1);
	SET_RATIO(container, cache_mpki, indexes + 2, 1000);
	SET_RATIO(container, cache_miss_ratio, indexes + 4, 1);
}
