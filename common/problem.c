/* SPDX-License-Identifier: MIT */
#include "common/problem.h"

#include <stdarg.h>

int problem_set(struct problem *problem, int error, const char *format, ...)
{
	struct problem fresh;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(fresh.text, sizeof(fresh.text), format, arguments);
	va_end(arguments);

	*problem = fresh;
	return error;
}
