/* SPDX-License-Identifier: MIT */
/* Turns a row's totals of I/O into one rate for each device, and compares them with its limits. */
#pragma once

#include "lib/util/util.h"
#include "proto/schema.h"

#define TRAFFIC_MAX_DEVICES 8

/* The device of a row that has only sums over all devices, which is taken to be shared. */
#define TRAFFIC_ANY_DEVICE 0

/* The traffic of one window, in the unit of ACTIVITY_TRAFFIC. */
struct traffic {
	size_t n; /* 0 if it was not counted */
	struct traffic_rate {
		uint32_t device;
		float rate;
	} devices[TRAFFIC_MAX_DEVICES];
	bool is_at_limit; /* on any device */
};

/* The totals that the next row's are compared with. Starts out zeroed. Free the array. */
struct traffic_previous {
	struct traffic_totals *devices;
	size_t n;
};

bool traffic_is_counted(const Cgperf__V1__Usage *usage);

/* Returns the traffic since the previous totals, as if in so many seconds, and replaces those. */
struct traffic traffic_compute(struct traffic_previous *previous, const Cgperf__V1__Usage *usage,
			       double seconds);

/* Returns the rate on the busiest device. A sum would count stacked devices twice. */
float traffic_peak(const struct traffic *traffic);

/* Takes a part out of the whole, device by device. */
void traffic_subtract(struct traffic *whole, const struct traffic *part);
