/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/arena.h"
#include "proto/schema.h"

/*
 * A short cut past json-c, whose tree takes most of the time of reading. It takes only the plain
 * lines that cgperf writes, and gives for them what json_to_message() would. For any other, right
 * or wrong, it returns NULL and says nothing. The text has a NUL after its length.
 */
Cgperf__V1__Snapshot *scan_snapshot(const char *text, size_t length, struct arena *arena);
