/* SPDX-License-Identifier: MIT */
#pragma once

#include "proto/schema.h"

/*
 * An incident in words: who is slow, by how much, why, and what to do about it. One line, without
 * the time or a newline. Any field may be absent, or have a value of a later schema.
 * In names, spaces and all that is not ASCII are written as %XX.
 * The caller frees the text; NULL if out of memory.
 */
char *summary_format(const Cgperf__V1__Incident *incident);

/* What a sentence calls a container: its name, else its id. Either may be NULL. */
const char *summary_container_name(const char *name, const char *id);
