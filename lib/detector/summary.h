/* SPDX-License-Identifier: MIT */
/* Describes incidents in plain sentences. */
#pragma once

#include <stdio.h>

#include "proto/schema.h"

/*
 * Returns one line, which the caller frees: who is slow, by how much, why, and what to do about it.
 * Any field may be absent, or have a value of a later schema. In names, spaces and all that is not
 * ASCII are written as %XX.
 */
char *summary_format(const Cgperf__V1__Incident *incident);

/* Writes what follows the victim's name, as in " is 50% slower (CPI 1.5)". It names nobody. */
void summary_write_harm(const Cgperf__V1__Incident *incident, FILE *out);

/* Returns the cause without its suspects, such as "because of its own load". */
const char *summary_reason(const Cgperf__V1__Incident *incident);

/*
 * Returns a name as one word of ASCII, which the caller frees. Tenants choose names, and in this
 * form none can pass for another or for part of a sentence. A name's own '%' is escaped already, so
 * the escaping can be undone.
 */
char *summary_escape(const char *name);

/* Returns what to call a container: its name, or else its id. Either may be NULL. */
const char *summary_container_name(const char *name, const char *id);
