/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/log.h"
#include "lib/util/problem.h"

/* Keeps what is wrong now, which is "" for nothing, and logs it when it is new. */
static inline void warning_set(struct problem *warning, const char *text)
{
	if (*text && !streq(warning->text, text))
		log_warning("detector", "%s", text);
	problem_format(warning, "%s", text);
}
