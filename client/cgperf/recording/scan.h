/* SPDX-License-Identifier: MIT */
/* A fast parser for the lines that cgperf itself writes. */
#pragma once

#include "lib/util/arena.h"
#include "proto/schema.h"

/*
 * Parses a line as json_to_message() would, but without json-c's tree, which makes an analysis
 * several times slower; tests/bench/interference_day.py measures both. The text has a NUL after its
 * length. Returns NULL for any line that is not in cgperf's own plain form, valid or not, so only
 * json-c ever refuses input.
 */
Cgperf__V1__Snapshot *scan_snapshot(const char *text, size_t length, struct arena *arena);
