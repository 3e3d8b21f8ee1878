/* SPDX-License-Identifier: MIT */
/* Learns from sysfs which block devices are partitions, and which are stacked on others. */
#include "lib/cgroup/block.h"

#include <limits.h>
#include <sys/sysmacros.h>

#include "lib/util/file.h"
#include "lib/util/hash.h"
#include "lib/util/parse.h"

struct block_device {
	dev_t device;
	bool whole;
	dev_t *lower; /* the whole devices that it is directly stacked on */
	size_t n_lower;
	UT_hash_handle hh;
};

int block_parse_device(const char **cursor, dev_t *ret)
{
	const char *text = *cursor;
	uint64_t major, minor;

	if (parse_digits(&text, &major) < 0 || *text++ != ':' || parse_digits(&text, &minor) < 0)
		return -EINVAL;

	*cursor = text;
	*ret = makedev(major, minor);
	return 0;
}

/* Cgroups account a partition's I/O to its disk, which is its parent in sysfs. */
static void add_lower(struct block_device *upper, int slaves_fd, const char *name)
{
	CLEANUP(closep) int fd = openat(slaves_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
	CLEANUP(file_text_done) struct file_text file = {};
	dev_t disk;

	if (fd < 0 ||
	    file_read_attribute(fd, file_exists(fd, "partition") ? "../dev" : "dev", &file) < 0 ||
	    block_parse_device(&(const char *){ file.text }, &disk) < 0)
		return;
	upper->lower = xreallocarray(upper->lower, upper->n_lower + 1, sizeof(disk));
	upper->lower[upper->n_lower++] = disk;
}

static void read_sysfs(struct block_device *info, const char *sysfs)
{
	CLEANUP(closedirp) DIR *slaves = NULL;
	CLEANUP(closep) int fd = -1;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%u:%u", sysfs, major(info->device), minor(info->device));
	fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	info->whole = fd >= 0 && !file_exists(fd, "partition");
	if (info->whole)
		slaves = fdopendir(openat(fd, "slaves", O_RDONLY | O_DIRECTORY | O_CLOEXEC));

	for (struct dirent *entry; slaves && (entry = readdir(slaves));)
		if (entry->d_name[0] != '.')
			add_lower(info, dirfd(slaves), entry->d_name);
}

static const struct block_device *get_device(struct block_devices *devices, dev_t device)
{
	struct block_device *info;

	HASH_FIND(hh, devices->known, &device, sizeof(device), info);
	if (!info) {
		info = xcalloc(1, sizeof(*info));
		info->device = device;
		read_sysfs(info, devices->sysfs);
		HASH_ADD(hh, devices->known, device, sizeof(device), info);
	}
	return info;
}

static bool is_stacked_on(const struct block_device *upper, dev_t device)
{
	for (size_t i = 0; i < upper->n_lower; i++)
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
			if (j != i && is_stacked_on(get_device(devices, amounts[j].device),
						    amounts[i].device))
				own = saturating_sub(own, amounts[j].value);
		sum += own;
	}
	return sum;
}

bool block_is_whole(struct block_devices *devices, dev_t device)
{
	return get_device(devices, device)->whole;
}

void block_devices_done(struct block_devices *devices)
{
	struct block_device *info = devices->known;

	free(devices->parsed.items);
	devices->parsed = (struct block_amounts){};
	HASH_CLEAR(hh, devices->known);
	while (info) {
		free(info->lower);
		free(TAKE(info, info->hh.next));
	}
}
