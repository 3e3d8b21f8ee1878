/* SPDX-License-Identifier: MIT */
/* Adds up I/O over block devices, so that stacked devices and partitions count only once. */
#pragma once

#include <sys/types.h>

#include "lib/util/util.h"

/* Bytes or operations on one device. */
struct block_amount {
	dev_t device;
	uint64_t value;
};

struct block_amounts {
	struct block_amount *items;
	size_t n, capacity;
};

/* A cache of what sysfs says about block devices. Starts out zeroed but for the path. */
struct block_devices {
	const char *sysfs; /* "/sys/dev/block" */
	struct block_device *known;
	struct block_amounts parsed; /* the amounts above 0 that a parser last added up */
};

/* Parses "MAJOR:MINOR" at *cursor and moves past it. Returns 0 or -EINVAL. */
MUST_CHECK int block_parse_device(const char **cursor, dev_t *ret);

/*
 * Sums each device's amount, less the amounts of the listed devices that are stacked on it. The
 * kernel accounts I/O at each layer that it passes, such as a logical volume and the disk below.
 */
uint64_t block_sum(struct block_devices *devices, const struct block_amount *amounts, size_t n);

/* Returns whether sysfs knows the device and it is not a partition. */
bool block_is_whole(struct block_devices *devices, dev_t device);

/* Empties the cache, which can then be used again. */
void block_devices_done(struct block_devices *devices);
