/* SPDX-License-Identifier: MIT */
/* Describes incidents in plain sentences. */
#pragma once

#include "proto/schema.h"

/*
 * Returns one line, which the caller frees: who is slow, by how much, why, and what to do about it.
 * Any field may be absent, or have a value of a later schema. In names, spaces and all that is not
 * ASCII are written as %XX.
 */
char *summary_format(const Cgperf__V1__Incident *incident);

/* Returns what to call a container: its name, or else its id. Either may be NULL. */
const char *summary_container_name(const char *name, const char *id);
