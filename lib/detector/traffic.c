/* SPDX-License-Identifier: MIT */
/* Matches the devices of one row with those of the last, and weighs bytes and operations. */
#include "lib/detector/traffic.h"

#include <math.h>

#include "lib/detector/thresholds.h"
#include "lib/util/alloc.h"

#define MINOR_BITS 20 /* as in the kernel */

/* The bytes read and written, and the operations for each. */
#define N_COLUMNS 4
static const double column_bytes[N_COLUMNS] = { 1, 1, TRAFFIC_OP_BYTES, TRAFFIC_OP_BYTES };

struct traffic_totals {
	uint32_t device;
	uint64_t columns[N_COLUMNS];
};

static struct traffic_totals totals_of(const Cgperf__V1__DeviceIo *io)
{
	return (struct traffic_totals){
		(uint32_t)(io->major << MINOR_BITS | io->minor),
		{ io->read_bytes, io->write_bytes, io->read_ops, io->write_ops },
	};
}

bool traffic_is_counted(const Cgperf__V1__Usage *usage)
{
	return usage &&
	       (usage->n_io_devices || usage->has_io_read_bytes || usage->has_io_write_bytes ||
		usage->has_io_read_ops || usage->has_io_write_ops);
}

static size_t read_totals(const Cgperf__V1__Usage *usage,
			  struct traffic_totals ret[TRAFFIC_MAX_DEVICES])
{
	size_t n = min_u64(usage->n_io_devices, TRAFFIC_MAX_DEVICES);

	ret[0] = (struct traffic_totals){
		TRAFFIC_ANY_DEVICE,
		{ usage->io_read_bytes, usage->io_write_bytes, usage->io_read_ops,
		  usage->io_write_ops },
	};
	for (size_t i = 0; i < n; i++)
		ret[i] = totals_of(usage->io_devices[i]);
	return n ?: 1;
}

/* A device that is new to the list was unused before, unless the list was full. */
static struct traffic_totals earlier_totals(const struct traffic_previous *previous,
					    const struct traffic_totals *now)
{
	for (size_t i = 0; i < previous->n; i++)
		if (previous->devices[i].device == now->device)
			return previous->devices[i];
	return previous->n < TRAFFIC_MAX_DEVICES ? (struct traffic_totals){} : *now;
}

/* A column is 0 where there is no limit. */
static struct traffic_totals limits_of(const Cgperf__V1__Usage *usage, uint32_t device)
{
	for (size_t i = 0; i < usage->n_io_limits; i++)
		if (totals_of(usage->io_limits[i]).device == device)
			return totals_of(usage->io_limits[i]);
	return (struct traffic_totals){};
}

struct traffic traffic_compute(struct traffic_previous *previous, const Cgperf__V1__Usage *usage,
			       double seconds)
{
	struct traffic_totals totals[TRAFFIC_MAX_DEVICES];
	struct traffic traffic = {};

	if (!traffic_is_counted(usage))
		return traffic;
	traffic.n = read_totals(usage, totals);
	for (size_t i = 0; i < traffic.n && seconds > 0; i++) {
		struct traffic_totals earlier = earlier_totals(previous, &totals[i]);
		struct traffic_totals limits = limits_of(usage, totals[i].device);

		traffic.devices[i].device = totals[i].device;
		for (size_t c = 0; c < N_COLUMNS; c++) {
			double rate =
				(double)saturating_sub(totals[i].columns[c], earlier.columns[c]) /
				seconds;

			traffic.devices[i].rate += (float)(rate * column_bytes[c]);
			traffic.is_at_limit |= limits.columns[c] &&
					       rate >= QUOTA_IO_SHARE * (double)limits.columns[c];
		}
	}

	if (previous->n != traffic.n)
		previous->devices = xreallocarray(previous->devices, traffic.n, sizeof(*totals));
	previous->n = traffic.n;
	memcpy(previous->devices, totals, traffic.n * sizeof(*totals));
	return traffic;
}

float traffic_peak(const struct traffic *traffic)
{
	float peak = 0;

	for (size_t i = 0; i < traffic->n; i++)
		peak = fmaxf(peak, traffic->devices[i].rate);
	return peak;
}

void traffic_subtract(struct traffic *whole, const struct traffic *part)
{
	for (struct traffic_rate *from = whole->devices; from < whole->devices + whole->n; from++)
		for (size_t i = 0; i < part->n; i++)
			if (part->devices[i].device == from->device)
				from->rate = fmaxf(from->rate - part->devices[i].rate, 0);
}
