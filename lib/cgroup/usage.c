/* SPDX-License-Identifier: MIT */
/* The table of usage fields, with the file that gives each on v2, on v1 and for the host. */
#include "lib/cgroup/usage.h"

#include "lib/cgroup/fd_cache.h"
#include "lib/util/clock.h"

/* Without a memory limit, v1 shows the largest multiple of the page size that fits 63 bits. */
#define V1_UNLIMITED (BIT(63) - BIT(20))

#define US NS_PER_US
#define KIB 1024
#define SECTOR 512
#define TICK UINT32_MAX /* stands for the length of a USER_HZ tick */

struct usage_source {
	const char *file;
	format_fn *format;
	const char *key;
	uint32_t unit; /* what to multiply by; 0 for nothing */
};

struct usage_field {
	const char *name;
	enum usage_group group;
	enum {
		CUMULATIVE,
		GAUGE
	} kind;
	enum mounts_controller controller; /* of the v1 source */
	struct usage_source v2, v1, host;
};

/* Rows that share a file are adjacent, so that the file is read once. */
/* clang-format off */
static const struct usage_field table[] = {
	[USAGE_OOM_KILLS] =
	{ "memory_oom_kills", USAGE_GROUP_MEMORY, CUMULATIVE, CONTROLLER_MEMORY,
	  .v2 = { "memory.events", format_keyed, "oom_kill" },
	  .v1 = { "memory.oom_control", format_keyed, "oom_kill" },
	  .host = { "vmstat", format_keyed, "oom_kill" } },
	[USAGE_TASKS] =
	{ "tasks", USAGE_GROUP_TASKS, GAUGE, CONTROLLER_PIDS,
	  .v2 = { "pids.current", format_word, "1" },
	  .v1 = { "pids.current", format_word, "1" },
	  .host = { "loadavg", format_loadavg } },

	[USAGE_MEMORY] =
	{ "memory_bytes", USAGE_GROUP_MEMORY, GAUGE, CONTROLLER_MEMORY,
	  .v2 = { "memory.current", format_word, "1" },
	  .v1 = { "memory.usage_in_bytes", format_word, "1" },
	  .host = { "meminfo", format_keyed, "MemTotal-MemFree", KIB } },
	[USAGE_MEMORY_LIMIT] =
	{ "memory_limit_bytes", USAGE_GROUP_MEMORY, GAUGE, CONTROLLER_MEMORY,
	  .v2 = { "memory.max", format_word, "1" },
	  .v1 = { "memory.limit_in_bytes", format_word, "1" },
	  .host = { "meminfo", format_keyed, "MemTotal", KIB } },
	[USAGE_MEMORY_HIGH] =
	{ "memory_high_bytes", USAGE_GROUP_MEMORY, GAUGE, CONTROLLER_MEMORY,
	  .v2 = { "memory.high", format_word, "1" } },
	[USAGE_MEMORY_FULL_ANCESTOR] =
	{ "memory_full_ancestor", USAGE_GROUP_MEMORY, GAUGE },

	[USAGE_IO_SUMS] =
	{ "io_read_bytes", USAGE_GROUP_IO, CUMULATIVE, CONTROLLER_BLKIO,
	  .v2 = { "io.stat", format_io_stat, "rbytes=" },
	  .v1 = { "blkio.throttle.io_service_bytes_recursive", format_blkio, "Read " },
	  .host = { "diskstats", format_diskstats, "3", SECTOR } },
	{ "io_write_bytes", USAGE_GROUP_IO, CUMULATIVE, CONTROLLER_BLKIO,
	  .v2 = { "io.stat", format_io_stat, "wbytes=" },
	  .v1 = { "blkio.throttle.io_service_bytes_recursive", format_blkio, "Write " },
	  .host = { "diskstats", format_diskstats, "7", SECTOR } },
	{ "io_read_ops", USAGE_GROUP_IO, CUMULATIVE, CONTROLLER_BLKIO,
	  .v2 = { "io.stat", format_io_stat, "rios=" },
	  .v1 = { "blkio.throttle.io_serviced_recursive", format_blkio, "Read " },
	  .host = { "diskstats", format_diskstats, "1" } },
	{ "io_write_ops", USAGE_GROUP_IO, CUMULATIVE, CONTROLLER_BLKIO,
	  .v2 = { "io.stat", format_io_stat, "wios=" },
	  .v1 = { "blkio.throttle.io_serviced_recursive", format_blkio, "Write " },
	  .host = { "diskstats", format_diskstats, "5" } },
	[USAGE_IO_DEVICES] =
	{ "io_devices", USAGE_GROUP_IO, CUMULATIVE },
	[USAGE_IO_LIMITS] =
	{ "io_limits", USAGE_GROUP_IO, GAUGE, CONTROLLER_BLKIO },

	[USAGE_CPU_THROTTLED_ABOVE] =
	{ "cpu_throttled_above_ns", USAGE_GROUP_CPU, CUMULATIVE },
	[USAGE_CPU_WEIGHT] =
	{ "cpu_weight", USAGE_GROUP_CPU, GAUGE, CONTROLLER_CPU,
	  .v2 = { "cpu.weight", format_weight, "100" },
	  .v1 = { "cpu.shares", format_weight, "1024" } },
	[USAGE_CPU] =
	{ "cpu_ns", USAGE_GROUP_CPU, CUMULATIVE, CONTROLLER_CPUACCT,
	  .v2 = { "cpu.stat", format_keyed, "usage_usec", US },
	  .v1 = { "cpuacct.usage", format_word, "1" },
	  .host = { "stat", format_word, "23478", TICK } }, /* the sum of the next two */
	[USAGE_CPU_USER] =
	{ "cpu_user_ns", USAGE_GROUP_CPU, CUMULATIVE, CONTROLLER_CPUACCT,
	  .v2 = { "cpu.stat", format_keyed, "user_usec", US },
	  .v1 = { "cpuacct.stat", format_keyed, "user", TICK },
	  .host = { "stat", format_word, "23", TICK } }, /* user, nice */
	[USAGE_CPU_SYSTEM] =
	{ "cpu_system_ns", USAGE_GROUP_CPU, CUMULATIVE, CONTROLLER_CPUACCT,
	  .v2 = { "cpu.stat", format_keyed, "system_usec", US },
	  .v1 = { "cpuacct.stat", format_keyed, "system", TICK },
	  .host = { "stat", format_word, "478", TICK } }, /* system, irq, softirq */
	[USAGE_CPU_THROTTLED] =
	{ "cpu_throttled_ns", USAGE_GROUP_CPU, CUMULATIVE, CONTROLLER_CPU,
	  .v2 = { "cpu.stat", format_keyed, "throttled_usec", US },
	  .v1 = { "cpu.stat", format_keyed, "throttled_time" } },
	[USAGE_CPU_PERIODS] =
	{ "cpu_periods", USAGE_GROUP_CPU, CUMULATIVE, CONTROLLER_CPU,
	  .v2 = { "cpu.stat", format_keyed, "nr_periods" },
	  .v1 = { "cpu.stat", format_keyed, "nr_periods" } },
	[USAGE_CPU_THROTTLED_PERIODS] =
	{ "cpu_throttled_periods", USAGE_GROUP_CPU, CUMULATIVE, CONTROLLER_CPU,
	  .v2 = { "cpu.stat", format_keyed, "nr_throttled" },
	  .v1 = { "cpu.stat", format_keyed, "nr_throttled" } },
	[USAGE_CPU_QUOTA] =
	{ "cpu_quota_ns", USAGE_GROUP_CPU, GAUGE, CONTROLLER_CPU,
	  .v2 = { "cpu.max", format_word, "1", US },
	  .v1 = { "cpu.cfs_quota_us", format_word, "1", US } },
	[USAGE_CPU_PERIOD] =
	{ "cpu_period_ns", USAGE_GROUP_CPU, GAUGE, CONTROLLER_CPU,
	  .v2 = { "cpu.max", format_word, "2", US },
	  .v1 = { "cpu.cfs_period_us", format_word, "1", US } },

	[USAGE_TASKS_LIMIT] =
	{ "tasks_limit", USAGE_GROUP_TASKS, GAUGE, CONTROLLER_PIDS,
	  .v2 = { "pids.max", format_word, "1" },
	  .v1 = { "pids.max", format_word, "1" } },

	[USAGE_WORKING_SET] = /* The sources give what to take from memory_bytes. */
	{ "memory_working_set_bytes", USAGE_GROUP_MEMORY, GAUGE, CONTROLLER_MEMORY,
	  .v2 = { "memory.stat", format_keyed, "inactive_file" },
	  .v1 = { "memory.stat", format_keyed, "total_inactive_file" },
	  .host = { "meminfo", format_keyed, "Inactive(file)", KIB } },
	{ "memory_anon_bytes", USAGE_GROUP_MEMORY, GAUGE, CONTROLLER_MEMORY,
	  .v2 = { "memory.stat", format_keyed, "anon" },
	  .v1 = { "memory.stat", format_keyed, "total_rss" },
	  .host = { "meminfo", format_keyed, "AnonPages", KIB } },
	{ "memory_file_bytes", USAGE_GROUP_MEMORY, GAUGE, CONTROLLER_MEMORY,
	  .v2 = { "memory.stat", format_keyed, "file" },
	  .v1 = { "memory.stat", format_keyed, "total_cache" },
	  .host = { "meminfo", format_keyed, "Cached+Buffers", KIB } },
	{ "memory_swap_bytes", USAGE_GROUP_MEMORY, GAUGE, CONTROLLER_MEMORY,
	  .v2 = { "memory.swap.current", format_word, "1" },
	  .v1 = { "memory.stat", format_keyed, "total_swap" },
	  .host = { "meminfo", format_keyed, "SwapTotal-SwapFree", KIB } },

	{ "cpu_wait_ns", USAGE_GROUP_PRESSURE, CUMULATIVE,
	  .v2 = { "cpu.pressure", format_pressure, "some", US },
	  .host = { "pressure/cpu", format_pressure, "some", US } },
	{ "cpu_stall_ns", USAGE_GROUP_PRESSURE, CUMULATIVE, /* undefined for a host */
	  .v2 = { "cpu.pressure", format_pressure, "full", US } },
	{ "memory_wait_ns", USAGE_GROUP_PRESSURE, CUMULATIVE,
	  .v2 = { "memory.pressure", format_pressure, "some", US },
	  .host = { "pressure/memory", format_pressure, "some", US } },
	{ "memory_stall_ns", USAGE_GROUP_PRESSURE, CUMULATIVE,
	  .v2 = { "memory.pressure", format_pressure, "full", US },
	  .host = { "pressure/memory", format_pressure, "full", US } },
	{ "io_wait_ns", USAGE_GROUP_PRESSURE, CUMULATIVE,
	  .v2 = { "io.pressure", format_pressure, "some", US },
	  .host = { "pressure/io", format_pressure, "some", US } },
	{ "io_stall_ns", USAGE_GROUP_PRESSURE, CUMULATIVE,
	  .v2 = { "io.pressure", format_pressure, "full", US },
	  .host = { "pressure/io", format_pressure, "full", US } },
};

/* The sources of the columns of io_limits. */
static const struct usage_field io_limits[IO_COLUMN_COUNT] = {
	{ .controller = CONTROLLER_BLKIO,
	  .v2 = { "io.max", format_io_stat, "rbps=" },
	  .v1 = { "blkio.throttle.read_bps_device", format_io_stat, "" } },
	{ .controller = CONTROLLER_BLKIO,
	  .v2 = { "io.max", format_io_stat, "wbps=" },
	  .v1 = { "blkio.throttle.write_bps_device", format_io_stat, "" } },
	{ .controller = CONTROLLER_BLKIO,
	  .v2 = { "io.max", format_io_stat, "riops=" },
	  .v1 = { "blkio.throttle.read_iops_device", format_io_stat, "" } },
	{ .controller = CONTROLLER_BLKIO,
	  .v2 = { "io.max", format_io_stat, "wiops=" },
	  .v1 = { "blkio.throttle.write_iops_device", format_io_stat, "" } },
};

static const struct usage_field throttling_seen = {
	.controller = CONTROLLER_CPU,
	.v2 = { "cpu.stat.local", format_keyed, "throttled_usec", US },
	.v1 = { "cpu.stat.local", format_keyed, "throttled_time" },
};
/* clang-format on */

_Static_assert(ARRAY_SIZE(table) <= USAGE_MAX_FIELDS, "widen usage_fields");

/* The state of one call, which reads one cgroup or the host. */
struct usage_reading {
	struct usage_reader *reader;
	const struct cgroup_ref *cgroup;  /* NULL for the host */
	int dirs[MOUNTS_MAX_HIERARCHIES]; /* descriptors or negative errnos */
	unsigned opened;		  /* a bit for each of dirs that is set */

	/* The file that is in the reader's buffer, and the result of reading it. */
	const char *loaded_file;
	int loaded_from, loaded_error;

	int proc; /* for the host: a descriptor of /proc, or a negative errno */
};

static void reading_done(struct usage_reading *reading)
{
	for (int h = 0; h < MOUNTS_MAX_HIERARCHIES; h++)
		if (reading->opened & BIT(h))
			closep(&reading->dirs[h]);
	closep(&reading->proc);
}

static int get_dir(struct usage_reading *reading, int h)
{
	if (h < 0)
		return -ENOENT;
	if (!(reading->opened & BIT(h))) {
		reading->dirs[h] = cgroup_open(reading->reader->mounts, reading->cgroup, h, O_PATH);
		reading->opened |= BIT(h);
	}
	return reading->dirs[h];
}

static int load_cgroup_file(struct usage_reading *reading, int h, const char *name)
{
	struct fd_cache *cache = reading->cgroup->fd_cache;
	struct file_text *buffer = &reading->reader->file;
	int dir, r;

	if (cache && fd_cache_reread(cache, h, name, buffer))
		return 0;
	dir = get_dir(reading, h);
	if (dir < 0)
		return dir;

	r = cache ? fd_cache_read(cache, h, dir, name, buffer) :
		    file_read_attribute(dir, name, buffer);

	/* A file is also missing once its cgroup is removed. */
	return r == -ENOENT && !file_exists(dir, "cgroup.procs") ? -ENODEV : r;
}

/* Reads from one of a cgroup's hierarchies, or for the host from a descriptor of /proc. */
static int read_source(struct usage_reading *reading, int from, const struct usage_source *source,
		       uint64_t *ret)
{
	struct usage_reader *reader = reading->reader;
	uint64_t value, unit = source->unit ?: 1;
	int r;

	if (!reading->loaded_file || reading->loaded_from != from ||
	    !streq(reading->loaded_file, source->file)) {
		reading->loaded_from = from;
		reading->loaded_file = source->file;
		reading->loaded_error = reading->cgroup ?
						load_cgroup_file(reading, from, source->file) :
						file_read(from, source->file, &reader->file);
	}
	if (reading->loaded_error < 0)
		return reading->loaded_error;

	r = source->format(reader->file.text, source->key, &reader->devices, &value);
	if (r < 0)
		return r;

	if (unit == TICK)
		unit = NS_PER_S / sysconf(_SC_CLK_TCK);
	if (source->format == format_word && value >= V1_UNLIMITED)
		value = USAGE_UNLIMITED;
	else if (__builtin_mul_overflow(value, unit, &value))
		return -ERANGE;

	*ret = value;
	return 0;
}

/*
 * Recent kernels count v1 I/O only on disks that have had a throttle rule, and list no others. A
 * cgroup lists only the disks that it has used, but the root lists all that are counted.
 */
static bool blkio_counts_any(struct usage_reader *reader)
{
	const struct mounts *mounts = reader->mounts;
	CLEANUP(file_text_done) struct file_text file = {};
	char path[PATH_MAX];
	uint64_t sum;

	if (reader->blkio_counts == 0) {
		snprintf(path, sizeof(path), "%s/blkio.throttle.io_serviced",
			 mounts->hierarchies[mounts->of[CONTROLLER_BLKIO]].mount_point);
		bool counts = file_read_attribute(AT_FDCWD, path, &file) == 0 &&
			      format_blkio(file.text, "Read ", &reader->devices, &sum) == 0;
		reader->blkio_counts = counts ? 1 : -1;
	}
	return reader->blkio_counts > 0;
}

static int read_v1(struct usage_reading *reading, const struct usage_field *field, uint64_t *ret)
{
	int h = reading->reader->mounts->of[field->controller];
	int r = field->v1.file ? read_source(reading, h, &field->v1, ret) : -ENOENT;
	uint64_t total;

	/* Older kernels list each disk that was used, but count only where a rule applies. */
	if (r == 0 && field->controller == CONTROLLER_BLKIO &&
	    format_keyed(reading->reader->file.text, "Total", NULL, &total) == 0 && total == 0)
		return -EAGAIN;
	if (r == -ENODATA && field->controller == CONTROLLER_BLKIO) {
		r = blkio_counts_any(reading->reader) ? 0 : -EAGAIN;
		reading->reader->devices.parsed.n = 0;
		*ret = 0;
		return r;
	}
	return r == -ENODATA || r == -ENOENT ? -EOPNOTSUPP : r;
}

static int read_v2(struct usage_reading *reading, const struct usage_field *field, uint64_t *ret)
{
	int r = read_source(reading, reading->reader->mounts->of[CONTROLLER_V2], &field->v2, ret);

	/* Pressure needs no controller. cpu.stat always exists, but the controller adds keys. */
	if (r == -ENOENT && field->group == USAGE_GROUP_PRESSURE)
		return -EOPNOTSUPP;
	if (r == -ENODATA)
		return field->controller == CONTROLLER_CPU ? -ENOENT : -EOPNOTSUPP;
	return r;
}

static bool comes_from_v1(const struct mounts *mounts, const struct cgroup_ref *cgroup,
			  const struct usage_field *field)
{
	int v2 = mounts->of[CONTROLLER_V2];

	if (field->controller == CONTROLLER_V2 || mounts->of[field->controller] < 0)
		return false;
	/* v2 has CPU time without any controller, and splits it more finely than v1. */
	return field->controller != CONTROLLER_CPUACCT || v2 < 0 || !cgroup->ids[v2];
}

/* Everything comes from /proc, since the root cgroup's memory.stat can take seconds to read. */
static int read_host(struct usage_reading *reading, const struct usage_field *field, uint64_t *ret)
{
	int r = field->host.file ? reading->proc : -EOPNOTSUPP;

	if (r >= 0)
		r = read_source(reading, reading->proc, &field->host, ret);
	return r == -ENOENT || r == -ENODATA ? -EOPNOTSUPP : r;
}

static int read_field(struct usage_reading *reading, const struct usage_field *field, uint64_t *ret)
{
	if (!reading->cgroup)
		return read_host(reading, field, ret);
	if (comes_from_v1(reading->reader->mounts, reading->cgroup, field))
		return read_v1(reading, field, ret);
	return read_v2(reading, field, ret);
}

/* Reads the four sums, and keeps their parts. */
static int read_io_devices(struct usage_reading *reading, struct usage *usage)
{
	CLEANUP(io_table_builder_done) struct io_table_builder builder = {};
	int error = 0;

	for (enum io_column column = 0; column < IO_COLUMN_COUNT; column++) {
		int i = USAGE_IO_SUMS + (int)column, r = error;
		uint64_t unit = reading->cgroup ? 1 : table[i].host.unit ?: 1;

		/* On v1 the operations are in another file, which lists the same devices. */
		usage->values[i] = 0;
		if (column < IO_READ_OPS || builder.n > 0)
			r = read_field(reading, &table[i], &usage->values[i]);
		usage->errors[i] = (int16_t)r;
		error = error ?: r;
		if (r == 0)
			io_table_builder_add(&builder, column, &reading->reader->devices.parsed,
					     unit);
	}
	io_table_builder_take_busiest(&builder, &usage->io_devices);
	return error;
}

static int read_all_io_limits(struct usage_reading *reading, struct io_table_builder *builder)
{
	for (enum io_column column = 0; column < IO_COLUMN_COUNT; column++) {
		uint64_t sum;
		int r = read_field(reading, &io_limits[column], &sum);

		if (r < 0)
			return r;
		io_table_builder_add(builder, column, &reading->reader->devices.parsed, 1);
	}
	return 0;
}

/* Only the limits on devices in use are given, which spares most containers four files on v1. */
static int read_io_limits(struct usage_reading *reading, struct usage *usage)
{
	struct io_table_builder builder = {};
	int r = usage->io_devices.n ? read_all_io_limits(reading, &builder) : 0;

	io_table_builder_take_common(&builder, &usage->io_devices, &usage->io_limits);
	return r;
}

static void read_fields(struct usage_reading *reading, usage_fields fields, struct usage *ret)
{
	int16_t *errors = ret->errors;

	for (usage_fields rest = fields & USAGE_LIMIT_FIELDS; rest; rest &= rest - 1)
		ret->levels[__builtin_ctzll(rest)] = 0;
	if (fields & (BIT(USAGE_IO_DEVICES) | BIT(USAGE_IO_LIMITS))) {
		errors[USAGE_IO_DEVICES] = (int16_t)read_io_devices(reading, ret);
		if (fields & BIT(USAGE_IO_LIMITS))
			errors[USAGE_IO_LIMITS] =
				(int16_t)(errors[USAGE_IO_DEVICES] ?: read_io_limits(reading, ret));
		fields &= ~usage_group_fields(USAGE_GROUP_IO);
	}
	if (fields & (BIT(USAGE_MEMORY_FULL_ANCESTOR) | BIT(USAGE_WORKING_SET)))
		fields |= BIT(USAGE_MEMORY);
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if ((fields & BIT(i)) && (table[i].v2.file || !reading->cgroup))
			errors[i] = (int16_t)read_field(reading, &table[i], &ret->values[i]);

	/* A quota means nothing without its period, which on v1 is another file. */
	if ((fields & (BIT(USAGE_CPU_QUOTA) | BIT(USAGE_CPU_PERIOD))) == BIT(USAGE_CPU_QUOTA) &&
	    !errors[USAGE_CPU_QUOTA] && ret->values[USAGE_CPU_QUOTA] != USAGE_UNLIMITED)
		errors[USAGE_CPU_PERIOD] = (int16_t)read_field(reading, &table[USAGE_CPU_PERIOD],
							       &ret->values[USAGE_CPU_PERIOD]);

	if ((fields & BIT(USAGE_WORKING_SET)) && !errors[USAGE_WORKING_SET]) {
		uint64_t *value = &ret->values[USAGE_WORKING_SET];

		errors[USAGE_WORKING_SET] = errors[USAGE_MEMORY];
		if (!errors[USAGE_MEMORY])
			*value = saturating_sub(ret->values[USAGE_MEMORY], *value);
	}
}

void usage_read(struct usage_reader *reader, const struct cgroup_ref *cgroup, usage_fields fields,
		struct usage *ret)
{
	CLEANUP(reading_done) struct usage_reading reading = { reader, cgroup, .proc = -1 };

	read_fields(&reading, fields, ret);
}

void usage_read_host(struct usage_reader *reader, usage_fields fields, struct usage *ret)
{
	CLEANUP(reading_done) struct usage_reading reading = { reader };

	reading.proc = open(reader->proc, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (reading.proc < 0)
		reading.proc = last_error();
	read_fields(&reading, fields, ret);
}

void usage_fail(usage_fields fields, int error, struct usage *ret)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (fields & BIT(i))
			ret->errors[i] = (int16_t)error;
}

int usage_read_io_limits(struct usage_reader *reader, const struct cgroup_ref *cgroup,
			 struct io_table_builder *builder)
{
	CLEANUP(reading_done) struct usage_reading reading = { reader, cgroup, .proc = -1 };

	return read_all_io_limits(&reading, builder);
}

int usage_read_throttling_seen(struct usage_reader *reader, const struct cgroup_ref *cgroup,
			       uint64_t *ret_ns)
{
	CLEANUP(reading_done) struct usage_reading reading = { reader, cgroup, .proc = -1 };

	return read_field(&reading, &throttling_seen, ret_ns);
}

int usage_hierarchy(const struct mounts *mounts, int field)
{
	int h = mounts->of[table[field].controller];

	return h >= 0 ? h : mounts->of[CONTROLLER_V2];
}

bool usage_is_local(const struct mounts *mounts, int field)
{
	int h = usage_hierarchy(mounts, field);
	bool is_v1 = h != mounts->of[CONTROLLER_V2];

	if (field == USAGE_OOM_KILLS)
		return is_v1 || (h >= 0 && mounts->hierarchies[h].has_local_events);
	return field == USAGE_CPU_THROTTLED || (field == USAGE_IO_LIMITS && is_v1);
}

/* The list of processes would not do, since threads of one may be in several cgroups. */
int usage_has_tasks(struct usage_reader *reader, const struct cgroup_ref *cgroup, int h)
{
	CLEANUP(reading_done) struct usage_reading reading = { reader, cgroup, .proc = -1 };
	int r = load_cgroup_file(
		&reading, h, h == reader->mounts->of[CONTROLLER_V2] ? "cgroup.threads" : "tasks");

	return r < 0 ? r : reader->file.text[0] != '\0';
}

int usage_is_populated(struct usage_reader *reader, const struct cgroup_ref *cgroup)
{
	static const struct usage_source events = { "cgroup.events", format_keyed, "populated" };
	CLEANUP(reading_done) struct usage_reading reading = { reader, cgroup, .proc = -1 };
	int v2 = reader->mounts->of[CONTROLLER_V2], dir = get_dir(&reading, v2);
	uint64_t value = 0;
	int r;

	if (dir >= 0)
		r = read_source(&reading, v2, &events, &value);
	else if (reader->mounts->of[CONTROLLER_PIDS] >= 0)
		r = read_v1(&reading, &table[USAGE_TASKS], &value);
	else
		r = dir;
	return r < 0 ? r : value > 0;
}

void usage_reader_init(struct usage_reader *reader, const struct mounts *mounts)
{
	*reader = (struct usage_reader){
		.mounts = mounts,
		.proc = "/proc",
		.devices = { .sysfs = "/sys/dev/block" },
	};
}

void usage_reader_refresh(struct usage_reader *reader)
{
	block_devices_done(&reader->devices);
	reader->blkio_counts = 0;
}

void usage_reader_done(struct usage_reader *reader)
{
	block_devices_done(&reader->devices);
	file_text_done(&reader->file);
}

const char *usage_field_name(int field)
{
	return (size_t)field < ARRAY_SIZE(table) ? table[field].name : NULL;
}

const char *usage_group_name(enum usage_group group)
{
	static const char *const names[USAGE_GROUP_COUNT] = {
		"cpu", "memory", "io", "pressure", "tasks",
	};

	return names[group];
}

/* The set of the fields whose row, table[i], meets a condition. */
#define FIELDS_WHERE(condition)                                \
	({                                                     \
		usage_fields fields = 0;                       \
		for (size_t i = 0; i < ARRAY_SIZE(table); i++) \
			if (condition)                         \
				fields |= BIT(i);              \
		fields;                                        \
	})

usage_fields usage_field_named(const char *name)
{
	return FIELDS_WHERE(streq(table[i].name, name));
}

usage_fields usage_group_fields(enum usage_group group)
{
	return FIELDS_WHERE(table[i].group == group);
}

usage_fields usage_cumulative_fields(void)
{
	return FIELDS_WHERE(table[i].kind == CUMULATIVE);
}

usage_fields usage_host_fields(void)
{
	return FIELDS_WHERE(table[i].host.file != NULL) | BIT(USAGE_IO_DEVICES);
}
