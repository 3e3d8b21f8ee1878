/* SPDX-License-Identifier: MIT */
/* Subtracts the totals of one device in two snapshots, and weighs traffic as the detector does. */
#include "client/cgperf/why/disk_traffic.h"

#include <math.h>

#include "lib/detector/thresholds.h"

/* The files are read one after another, so a small rest may be nobody's traffic. */
#define MIN_USER_SHARE 0.02

static double weight_of(struct disk_traffic_user user)
{
	return user.bytes_per_s + TRAFFIC_OP_BYTES * user.ops_per_s;
}

static Cgperf__V1__DeviceIo totals_of(const Cgperf__V1__Container *container,
				      const Cgperf__V1__DeviceIo *disk)
{
	const Cgperf__V1__Usage *usage = container ? container->usage : NULL;

	for (size_t i = 0; usage && i < usage->n_io_devices; i++)
		if (usage->io_devices[i]->major == disk->major &&
		    usage->io_devices[i]->minor == disk->minor)
			return *usage->io_devices[i];
	return (Cgperf__V1__DeviceIo){};
}

static struct disk_traffic_user use_of(const Cgperf__V1__Container *from,
				       const Cgperf__V1__Container *to,
				       const Cgperf__V1__DeviceIo *disk, double seconds)
{
	Cgperf__V1__DeviceIo a = totals_of(from, disk), b = totals_of(to, disk);

	return (struct disk_traffic_user){
		to,
		(double)saturating_sub(b.read_bytes + b.write_bytes, a.read_bytes + a.write_bytes) /
			seconds,
		(double)saturating_sub(b.read_ops + b.write_ops, a.read_ops + a.write_ops) /
			seconds,
	};
}

static void rank(struct disk_traffic *traffic, struct disk_traffic_user user, double least)
{
	if (weight_of(user) <= least)
		return;
	for (size_t i = 0; i < traffic->n_users; i++)
		if (weight_of(user) > weight_of(traffic->users[i]))
			SWAP(user, traffic->users[i]);
	if (traffic->n_users < DISK_TRAFFIC_MAX_USERS)
		traffic->users[traffic->n_users++] = user;
}

/* Snapshots mostly list containers in the same order, so the search goes on from the last find. */
static const Cgperf__V1__Container *find(const Cgperf__V1__Snapshot *snapshot,
					 const Cgperf__V1__Container *wanted, size_t *position)
{
	for (size_t i = 0; i < snapshot->n_containers; i++) {
		const Cgperf__V1__Container *each =
			snapshot->containers[(*position)++ % snapshot->n_containers];

		if (each->cgroup_id == wanted->cgroup_id && streq(each->id ?: "", wanted->id ?: ""))
			return each;
	}
	return NULL;
}

struct disk_traffic disk_traffic_find(const Cgperf__V1__Container *subject,
				      const Cgperf__V1__Snapshot *from,
				      const Cgperf__V1__Snapshot *to)
{
	double seconds =
		(double)saturating_sub(snapshot_instant_ns(to), snapshot_instant_ns(from)) /
		NS_PER_S;
	const Cgperf__V1__DeviceIo *disk = NULL;
	struct disk_traffic_user rest = {};
	struct disk_traffic traffic = {};
	size_t position = 0;
	double least;

	for (size_t i = 0; seconds > 0 && subject->usage && i < subject->usage->n_io_devices; i++) {
		struct disk_traffic_user all =
			use_of(from->host, to->host, subject->usage->io_devices[i], seconds);

		if (weight_of(all) > weight_of(rest)) {
			disk = subject->usage->io_devices[i];
			rest = all;
		}
	}
	if (!disk)
		return traffic;

	traffic = (struct disk_traffic){ disk->major, disk->minor };
	least = MIN_USER_SHARE * weight_of(rest);
	for (size_t i = 0; i < to->n_containers; i++) {
		const Cgperf__V1__Container *container = to->containers[i];
		struct disk_traffic_user user;

		/* A container's totals include those of the containers in it. */
		if (container->parent)
			continue;
		user = use_of(find(from, container, &position), container, disk, seconds);
		rank(&traffic, user, least);
		rest.bytes_per_s = fmax(rest.bytes_per_s - user.bytes_per_s, 0);
		rest.ops_per_s = fmax(rest.ops_per_s - user.ops_per_s, 0);
	}
	rest.container = NULL;
	rank(&traffic, rest, least);
	return traffic;
}
