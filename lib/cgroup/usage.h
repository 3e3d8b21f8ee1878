/* SPDX-License-Identifier: MIT */
/* Reads the CPU, memory, I/O, pressure and task figures of a cgroup or of the host. */
#pragma once

#include "lib/cgroup/formats.h"
#include "lib/cgroup/io_table.h"
#include "lib/cgroup/mounts.h"
#include "lib/util/file.h"

#define USAGE_MAX_FIELDS 40
#define USAGE_UNLIMITED UINT64_MAX
#define USAGE_DEFAULT_WEIGHT FORMAT_DEFAULT_WEIGHT

enum usage_group {
	USAGE_GROUP_CPU,
	USAGE_GROUP_MEMORY,
	USAGE_GROUP_IO,
	USAGE_GROUP_PRESSURE,
	USAGE_GROUP_TASKS,
	USAGE_GROUP_COUNT,
};

/* Fields are numbered by their row in the table. These are the ones that code refers to. */
enum {
	USAGE_OOM_KILLS, /* read first, in case the cgroup is about to be removed */
	USAGE_TASKS,
	USAGE_MEMORY,
	USAGE_MEMORY_LIMIT,
	USAGE_MEMORY_HIGH,
	USAGE_MEMORY_FULL_ANCESTOR, /* left to the caller, who knows the ancestors */
	USAGE_IO_SUMS,		    /* the first of a field for each io_column */
	USAGE_IO_DEVICES = USAGE_IO_SUMS + IO_COLUMN_COUNT, /* this and the next are tables */
	USAGE_IO_LIMITS,
	USAGE_CPU_THROTTLED_ABOVE, /* left to the caller */
	USAGE_CPU_WEIGHT,	   /* the cgroup's own, which the caller may lower */
	USAGE_CPU,
	USAGE_CPU_USER,
	USAGE_CPU_SYSTEM,
	USAGE_CPU_THROTTLED,
	USAGE_CPU_PERIODS,
	USAGE_CPU_THROTTLED_PERIODS,
	USAGE_CPU_QUOTA,
	USAGE_CPU_PERIOD,
	USAGE_TASKS_LIMIT,
	USAGE_WORKING_SET,
};

/* A set of fields, with a bit for each. */
typedef uint64_t usage_fields;

/* The limits. A reader gives the cgroup's own, which the caller may tighten. */
#define USAGE_LIMIT_FIELDS                                                         \
	(BIT(USAGE_CPU_QUOTA) | BIT(USAGE_MEMORY_LIMIT) | BIT(USAGE_MEMORY_HIGH) | \
	 BIT(USAGE_IO_LIMITS) | BIT(USAGE_TASKS_LIMIT))

/*
 * A field has a value where its error is 0. Errors are negative errnos:
 *   -ENOENT      the controller is not mounted, or not enabled for the cgroup
 *   -ENXIO       the cgroup is not in the controller's hierarchy
 *   -ENODEV      the cgroup is gone, which is routine
 *   -EOPNOTSUPP  this kernel does not offer the field
 *   -EAGAIN      it does, but is not counting
 */
struct usage {
	uint64_t values[USAGE_MAX_FIELDS];
	int16_t errors[USAGE_MAX_FIELDS];
	uint8_t levels[USAGE_MAX_FIELDS];      /* how far above the cgroup a limit is set */
	struct io_table io_devices, io_limits; /* in the second, 0 stands for no limit */
};

struct usage_reader {
	const struct mounts *mounts;
	const char *proc; /* "/proc" */
	struct file_text file;
	struct block_devices devices;
	int blkio_counts; /* whether v1 counts any I/O: 1, -1, or 0 until that is known */
};

/* Sets up a reader, which borrows mounts. */
void usage_reader_init(struct usage_reader *reader, const struct mounts *mounts);
void usage_reader_done(struct usage_reader *reader);

/* Forgets what was learned about block devices. Call it once for each batch. */
void usage_reader_refresh(struct usage_reader *reader);

/* These set the given fields, and those that they are made from. Each file is read once. */
void usage_read(struct usage_reader *reader, const struct cgroup_ref *cgroup, usage_fields fields,
		struct usage *ret);
void usage_read_host(struct usage_reader *reader, usage_fields fields, struct usage *ret);
void usage_fail(usage_fields fields, int error, struct usage *ret);

/* Adds a cgroup's own limits on all devices to a builder. Returns 0 or a field's error. */
MUST_CHECK int usage_read_io_limits(struct usage_reader *reader, const struct cgroup_ref *cgroup,
				    struct io_table_builder *builder);

/* Gives the time throttled by its own quota or one above it, which Linux has from 6.6 on. */
MUST_CHECK int usage_read_throttling_seen(struct usage_reader *reader,
					  const struct cgroup_ref *cgroup, uint64_t *ret_ns);

/* Returns the hierarchy of a field's controller, or -1. */
int usage_hierarchy(const struct mounts *mounts, int field);

/* Returns whether a cgroup's total leaves out those below it, or its limit spares their tasks. */
bool usage_is_local(const struct mounts *mounts, int field);

/* Returns 1 if the cgroup itself has a task in hierarchy h, 0 if not, or a field's error. */
MUST_CHECK int usage_has_tasks(struct usage_reader *reader, const struct cgroup_ref *cgroup, int h);

/* Returns 1 if the cgroup or one below it has a task, 0 if not, or a negative errno. */
MUST_CHECK int usage_is_populated(struct usage_reader *reader, const struct cgroup_ref *cgroup);

/* These return the names that the schema uses. Past the last field, the name is NULL. */
const char *usage_field_name(int field);
const char *usage_group_name(enum usage_group group);

/* Returns a set of the one field with that name, or an empty set. */
usage_fields usage_field_named(const char *name);
usage_fields usage_group_fields(enum usage_group group);
/* Returns the fields that only grow, and so still mean something once a cgroup is gone. */
usage_fields usage_cumulative_fields(void);
/* Returns the fields that a host has, which leaves out quotas and the like. */
usage_fields usage_host_fields(void);
