/* SPDX-License-Identifier: MIT */
/* Parsers for the formats of the cgroup and /proc files that usage is read from. */
#pragma once

#include "lib/cgroup/block.h"

/* The value that a parser gives for "max" and "-1". */
#define FORMAT_UNLIMITED UINT64_MAX

/* A cgroup's CPU weight unless one is set, on the scale of v2. */
#define FORMAT_DEFAULT_WEIGHT 100

/*
 * Takes one number out of the text of a cgroup or /proc file. What it does not know is skipped,
 * since kernels keep adding to these files.
 * Returns 0, -ENODATA if the key is absent, or -EINVAL or -ERANGE for a bad value.
 */
typedef int format_fn(const char *text, const char *key, struct block_devices *devices,
		      uint64_t *ret);

/* Adds up words of the first line, such as "max 100000". The key lists positions, from "1". */
format_fn format_word;
/* Scales a CPU weight to that of v2, from 1 up. The key is the file's default, such as "1024". */
format_fn format_weight;
/* Reads lines of "key 5" or "key: 5 kB". The key may be a sum, such as "MemTotal-MemFree". */
format_fn format_keyed;
/* Reads the total of "some avg10=0.00 total=5". The key is "some" or "full". */
format_fn format_pressure;
/* Sums lines of "8:0 rbytes=5 wbytes=0" over devices. The key is such as "rbytes=", or "". */
format_fn format_io_stat;
/* Sums lines of "8:0 Read 5" likewise, but gives -ENODATA for none. The key is such as "Read ". */
format_fn format_blkio;
/* Sums /proc/diskstats over devices. The key is the position after the name, from "1". */
format_fn format_diskstats;
/* Reads the number of threads from /proc/loadavg. */
format_fn format_loadavg;
