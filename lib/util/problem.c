/* SPDX-License-Identifier: MIT */
/* Formats an error message. libcgperf links this, so it must never abort. */
#include "lib/util/problem.h"

#include <stdarg.h>

void problem_format(struct problem *problem, const char *format, ...)
{
	struct problem fresh;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(fresh.text, sizeof(fresh.text), format, arguments);
	va_end(arguments);

	*problem = fresh;
}
