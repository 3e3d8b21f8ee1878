/* SPDX-License-Identifier: MIT */
/* Decides whether a subcommand may write over a file, by that file's content and not its name. */
#pragma once

#include "lib/util/problem.h"

/* What a file may hold. */
enum overwrite_kind {
	OVERWRITE_RECORDING = 1,
	OVERWRITE_PROFILE = 2,
	OVERWRITE_PICTURE = 4,
	OVERWRITE_OTHER = 8,
	OVERWRITE_ANY = 15,
};

/*
 * Takes the kinds that may be replaced, and the paths that will be read, of which any may be NULL.
 * "-" is standard output or input. Returns 0, -EINVAL if the output is an input, or -EEXIST.
 */
MUST_CHECK int overwrite_check(const char *path, unsigned kinds, const char *const *inputs,
			       size_t n_inputs, struct problem *why);
