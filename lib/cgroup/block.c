/* SPDX-License-Identifier: MIT */
#include "lib/cgroup/block.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/sysmacros.h>

#include "lib/cgroup/formats.h"
#include "lib/util/file.h"
#include "lib/util/folder.h"
#include "lib/util/hash.h"

struct block_device {
	dev_t device;
	bool whole;
	dev_t *lower; /* the whole devices that it is directly stacked on */
	size_t n_lower;
	UT_hash_handle hh;
};

static bool is_partition(int dir_fd)
{
	return file_exists(dir_fd, "partition");
}

/* Cgroups account a partition's I/O to its disk, which is its parent in sysfs. */
static int read_disk(int slaves_fd, const char *name, dev_t *ret)
{
	CLEANUP(closep) int fd = openat(slaves_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
	CLEANUP(file_text_done) struct file_text file = {};
	const char *text;
	int r;

	if (fd < 0)
		return last_error();
	r = file_read_attribute(fd, is_partition(fd) ? "../dev" : "dev", &file);
	if (r < 0)
		return r;

	text = file.text;
	return format_device(&text, ret);
}

static void read_lower(struct block_device *upper, const char *path)
{
	CLEANUP(closedirp) DIR *slaves = opendir(path);
	struct dirent *entry;
	dev_t disk;

	while (slaves && (entry = readdir(slaves))) {
		if (entry->d_name[0] == '.' || read_disk(dirfd(slaves), entry->d_name, &disk) < 0)
			continue;

		dev_t *lower = reallocarray(upper->lower, upper->n_lower + 1, sizeof(*lower));
		if (!lower)
			return;
		upper->lower = lower;
		upper->lower[upper->n_lower++] = disk;
	}
}

static const struct block_device *describe(struct block_devices *devices, dev_t device)
{
	CLEANUP(closep) int fd = -1;
	struct block_device *known;
	char path[PATH_MAX];

	HASH_FIND(hh, devices->known, &device, sizeof(device), known);
	if (known)
		return known;

	known = calloc(1, sizeof(*known));
	if (!known)
		return NULL;
	known->device = device;
	HASH_ADD(hh, devices->known, device, sizeof(device), known);
	if (!HASH_ADDED(known->hh)) {
		free(known);
		return NULL;
	}

	snprintf(path, sizeof(path), "%s/%u:%u", devices->sysfs, major(device), minor(device));
	fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	known->whole = fd >= 0 && !is_partition(fd);

	snprintf(path, sizeof(path), "%s/%u:%u/slaves", devices->sysfs, major(device),
		 minor(device));
	if (known->whole)
		read_lower(known, path);
	return known;
}

static bool is_stacked_on(const struct block_device *upper, dev_t device)
{
	for (size_t i = 0; upper && i < upper->n_lower; i++)
		if (upper->lower[i] == device)
			return true;
	return false;
}

uint64_t block_sum(struct block_devices *devices, const struct block_amount *amounts, size_t n)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < n; i++) {
		uint64_t own = amounts[i].value;

		for (size_t j = 0; j < n; j++)
			if (j != i &&
			    is_stacked_on(describe(devices, amounts[j].device), amounts[i].device))
				own = saturating_sub(own, amounts[j].value);
		sum += own;
	}
	return sum;
}

bool block_is_whole(struct block_devices *devices, dev_t device)
{
	const struct block_device *known = describe(devices, device);

	return known && known->whole;
}

void block_devices_done(struct block_devices *devices)
{
	struct block_device *known = devices->known;

	HASH_CLEAR(hh, devices->known);
	while (known) {
		free(known->lower);
		free(TAKE(known, known->hh.next));
	}
}
