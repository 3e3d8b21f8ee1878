/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/arena.h"
#include "proto/schema.h"

/*
 * A short cut past json-c, which has no way to parse without building a tree. That tree makes an
 * analysis several times slower, and a day's recording is a gigabyte; interference_day.py in
 * tests/bench measures both ways, and test_scan.c holds them to the same results.
 *
 * It takes only the plain lines that cgperf writes, and gives for them what json_to_message()
 * would. For any other, right or wrong, it returns NULL and says nothing, so every verdict on bad
 * input is json-c's. The text has a NUL after its length.
 */
Cgperf__V1__Snapshot *scan_snapshot(const char *text, size_t length, struct arena *arena);
