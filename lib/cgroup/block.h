/* SPDX-License-Identifier: MIT */
#pragma once

#include <sys/types.h>

#include "lib/util/util.h"

/* What sysfs says of block devices, learned as needed. Starts out zeroed, but for the path. */
struct block_devices {
	const char *sysfs; /* "/sys/dev/block" */
	struct block_device *known;
};

/* Bytes or operations on one device. */
struct block_amount {
	dev_t device;
	uint64_t value;
};

/*
 * The kernel accounts I/O at each layer that it passes, such as a logical volume and the disk below
 * it. This sums each device's amount less that of the listed devices that are stacked on it.
 */
uint64_t block_sum(struct block_devices *devices, const struct block_amount *amounts, size_t n);

/* Whether sysfs knows the device, and it is not a partition. */
bool block_is_whole(struct block_devices *devices, dev_t device);

/* Forgets everything, and can be used again. */
void block_devices_done(struct block_devices *devices);
