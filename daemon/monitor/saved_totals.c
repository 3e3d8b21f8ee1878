/* SPDX-License-Identifier: MIT */
/* Saves each container's identity, samples, usage and waiting, and restores them. */
#include "daemon/monitor/saved_totals.h"

#include <sys/sysmacros.h>

#include "daemon/monitor/lifecycle.h"
#include "daemon/monitor/measure_note.h"
#include "lib/util/escape.h"
#include "proto/reflect.h"

/* The numbers in a struct counter_reading. */
#define NUMBERS_PER_EVENT 3
_Static_assert(sizeof(struct counter_reading) == NUMBERS_PER_EVENT * sizeof(uint64_t), "no more");

struct totals_writer {
	struct measure_source *source;
	struct arena *arena;
	uint32_t *positions; /* by the histories' numbers: 1 + the index in the message, or 0 */
};

struct totals_reader {
	const struct snapshot_sources *sources;
	const Cgperf__State__Totals *saved;
	struct arena *arena;
	bool has_same_counters;
	struct container *
		*containers; /* by index in the message; NULL for those that are none now */
};

/* Totals go on only while this stays the same. */
static char *describe_counting(const struct measure_source *source, struct arena *arena)
{
	const struct engine_info *info = engine_info(source->engine);
	CLEANUP(freep)
	char *text = xasprintf("%s engine%s%s:", info->name, info->omits_cpus ? ", some CPUs" : "",
			       info->wait_error ? "" : ", waiting");

	for (size_t i = 0; i < source->events->n; i++)
		free(TAKE(text, xasprintf("%s %s", text, source->events->items[i].name)));
	return arena_strdup(arena, text);
}

static const char *key_of(enum names_field field)
{
	return field == NAMES_NAME ? "name" : field == NAMES_JOB ? "job" : names_label_key(field);
}

static uint32_t position_of(const struct totals_writer *writer, const struct container *container)
{
	return container ? writer->positions[measurements_of(container)->history.number] : 0;
}

static void write_identity(const struct totals_writer *writer, struct container *container,
			   Cgperf__State__Container *out)
{
	out->id = container->id;
	out->cgroup = container->cgroup;
	PROTO_SET(out, cgroup_id, container->cgroup_id);
	out->directory_ids = container->ref.ids;
	out->n_directory_ids = MOUNTS_MAX_HIERARCHIES;
	out->runtime = (char *)container->runtime;
	out->tenant = container->tenant;
	PROTO_SET(out, nested, container->nested);
	PROTO_SET(out, parent, position_of(writer, container->parent));
	PROTO_SET(out, exited_ns, container->exited_ns);
	PROTO_SET(out, exit_serial, container->exit_serial);

	out->names = arena_alloc(writer->arena, NAMES_FIELD_COUNT, sizeof(Cgperf__V1__Label *));
	for (enum names_field field = 0; field < NAMES_FIELD_COUNT; field++) {
		Cgperf__V1__Label name = CGPERF__V1__LABEL__INIT;

		name.key = (char *)key_of(field);
		name.value = (char *)names_get(container->names, field);
		if (name.value)
			out->names[out->n_names++] = arena_copy(writer->arena, &name, sizeof(name));
	}
}

static Cgperf__State__Sample *write_sample(const struct totals_writer *writer,
					   const struct history_sample *sample)
{
	Cgperf__State__Sample out = CGPERF__STATE__SAMPLE__INIT;

	out.at_ns = sample->at_ns;
	out.cpu_at_ns = sample->cpu.at_ns;
	out.cpu_ns = sample->cpu.total_ns;
	out.cpu_user_ns = sample->cpu.user_ns;
	out.n_counts = NUMBERS_PER_EVENT * writer->source->events->n;
	out.counts = arena_copy(writer->arena, sample->counts, out.n_counts * sizeof(uint64_t));
	return arena_copy(writer->arena, &out, sizeof(out));
}

static Cgperf__V1__Usage *write_usage(const struct totals_writer *writer, const struct usage *usage)
{
	Cgperf__V1__Container row = CGPERF__V1__CONTAINER__INIT;
	struct deriver deriver;

	deriver_init(&deriver, writer->source->events, engine_info(writer->source->engine));
	derive_usage(&deriver, usage, usage_cumulative_fields(), writer->arena, &row);
	row.usage->n_missing = 0;
	return row.usage;
}

static void write_waiting(const struct totals_writer *writer, const struct wait_totals *totals,
			  Cgperf__State__Container *out)
{
	if (!totals)
		return;
	out->waiting = (uint64_t *)totals->figures;
	out->n_waiting = WAIT_FIGURES;
	out->neighbours = arena_alloc(writer->arena, WAIT_TOTALS_NEIGHBOURS,
				      sizeof(Cgperf__State__Neighbour *));
	for (size_t i = 0; i < WAIT_TOTALS_NEIGHBOURS; i++) {
		const struct neighbour *neighbour = totals->neighbours[i].neighbour;
		uint32_t position = position_of(writer, neighbour ? neighbour->container : NULL);
		Cgperf__State__Neighbour item = CGPERF__STATE__NEIGHBOUR__INIT;

		item.index = position - 1;
		item.total_ns = totals->neighbours[i].total_ns;
		if (position)
			out->neighbours[out->n_neighbours++] =
				arena_copy(writer->arena, &item, sizeof(item));
	}
}

static Cgperf__State__Container *write_container(const struct totals_writer *writer,
						 struct container *container)
{
	struct measurements *measurements = measurements_of(container);
	Cgperf__State__Container out = CGPERF__STATE__CONTAINER__INIT;
	const struct history_sample *last = measurements->exit_sample;
	union history_sample_buffer buffer;

	if (!last) {
		measure_last_sample(writer->source, container, &buffer.sample);
		last = &buffer.sample;
	}
	if (!container_is_host(container))
		write_identity(writer, container, &out);
	out.since_wall_ns = measurements->since_wall_ns;
	out.first = write_sample(writer, measurements->history.first);
	out.last = write_sample(writer, last);
	out.gaps = last->gaps - measurements->history.first->gaps;
	out.count_error = -container->count_error;
	if (measurements->final_usage)
		out.usage = write_usage(writer, measurements->final_usage);
	write_waiting(writer, wait_history_totals(&measurements->waits), &out);
	return arena_copy(writer->arena, &out, sizeof(out));
}

static uint64_t read_sampled_host_ns(struct measure_source *source)
{
	struct usage usage;

	usage_read_host(&source->usage_reader, MEASURE_CPU_TIME_FIELDS, &usage);
	return usage.errors[USAGE_CPU] ? 0 : usage.values[USAGE_CPU];
}

Cgperf__State__Totals *saved_totals_make(const struct snapshot_sources *sources,
					 struct arena *arena)
{
	const struct container_table *table = discovery_table(sources->discovery);
	struct measure_source *source = sources->measure;
	CLEANUP(freep)
	uint32_t *positions = xcalloc(source->history_store.n_numbers, sizeof(*positions));
	struct totals_writer writer = { source, arena, positions };
	CLEANUP(container_array_done) struct container_array all = {};
	Cgperf__State__Totals out = CGPERF__STATE__TOTALS__INIT;
	struct container *exited;

	DL_FOREACH (table->exited, exited)
		container_array_add(&all, exited);
	for (size_t i = 0; i < table->live.n; i++)
		container_array_add(&all, table->live.items[i]);
	for (size_t i = 0; i < all.n; i++)
		positions[measurements_of(all.items[i])->history.number] = i + 1;

	measure_sync(source, true, UINT64_MAX);
	engine_deliver_waits(source->engine);
	out.saved_ns = source->instant_ns;
	out.counted = describe_counting(source, arena);
	out.last_exit_serial = table->last_exit_serial;
	out.host_sampled_ns = read_sampled_host_ns(source);
	out.host = write_container(&writer, sources->host);
	out.host_user_ns = source->host_user_ns;
	out.host_system_ns = source->host_system_ns;
	out.containers = arena_alloc(arena, all.n, sizeof(Cgperf__State__Container *));
	for (size_t i = 0; i < all.n; i++)
		out.containers[out.n_containers++] = write_container(&writer, all.items[i]);
	return arena_copy(arena, &out, sizeof(out));
}

static bool has_valid_totals(const struct totals_reader *reader,
			     const Cgperf__State__Container *record)
{
	size_t n_counts = NUMBERS_PER_EVENT * reader->sources->measure->events->n;

	return record->first->at_ns <= record->last->at_ns &&
	       record->last->at_ns <= reader->saved->saved_ns &&
	       record->exit_serial <= reader->saved->last_exit_serial &&
	       record->exited_ns <= reader->saved->saved_ns && record->count_error <= INT16_MAX &&
	       (!reader->has_same_counters ||
		(record->first->n_counts == n_counts && record->last->n_counts == n_counts));
}

/* A parent's path is shorter than its child's, so they cannot form a circle. */
static bool is_valid(const struct totals_reader *reader)
{
	const Cgperf__State__Totals *saved = reader->saved;

	for (size_t i = 0; i < saved->n_containers; i++) {
		const Cgperf__State__Container *record = saved->containers[i], *parent;

		if (!record->id || !record->cgroup || record->parent > saved->n_containers ||
		    !has_valid_totals(reader, record))
			return false;
		parent = record->parent ? saved->containers[record->parent - 1] : NULL;
		if (parent && (!parent->cgroup || strlen(parent->cgroup) >= strlen(record->cgroup)))
			return false;
	}
	return saved->saved_ns > 0 && saved->saved_ns <= monotonic_ns() &&
	       has_valid_totals(reader, saved->host);
}

static void read_sample(const struct totals_reader *reader, const Cgperf__State__Sample *sample,
			union history_sample_buffer *ret)
{
	*ret = (union history_sample_buffer){ .bytes = {} };
	ret->sample.at_ns = sample->at_ns;
	ret->sample.cpu =
		(struct history_cpu_time){ sample->cpu_at_ns, sample->cpu_ns, sample->cpu_user_ns };
	if (reader->has_same_counters)
		memcpy(ret->sample.counts, sample->counts, sample->n_counts * sizeof(uint64_t));
}

static void read_devices(const Cgperf__V1__Usage *from, struct io_table *table)
{
	for (size_t i = 0; i < from->n_io_devices && i < ARRAY_SIZE(table->rows); i++) {
		const Cgperf__V1__DeviceIo *device = from->io_devices[i];
		uint64_t *values = table->rows[i].values;

		table->rows[table->n++].device = makedev(device->major, device->minor);
		values[IO_READ_BYTES] = device->read_bytes;
		values[IO_WRITE_BYTES] = device->write_bytes;
		values[IO_READ_OPS] = device->read_ops;
		values[IO_WRITE_OPS] = device->write_ops;
	}
}

static struct usage *read_usage(const Cgperf__V1__Usage *from)
{
	struct usage *usage = xcalloc(1, sizeof(*usage));

	usage_fail(~(usage_fields)0, -ENODEV, usage);
	for (int i = 0; usage_field_name(i); i++)
		if (reflect_get_u64(&from->base, usage_field_name(i), &usage->values[i]))
			usage->errors[i] = 0;
	read_devices(from, &usage->io_devices);
	usage->errors[USAGE_IO_DEVICES] = usage->errors[USAGE_IO_SUMS];
	return usage;
}

static struct names *read_names(const Cgperf__State__Container *record)
{
	struct names_builder builder = {};

	for (size_t i = 0; i < record->n_names; i++)
		for (enum names_field field = 0; field < NAMES_FIELD_COUNT; field++) {
			const Cgperf__V1__Label *name = record->names[i];

			if (name->value && streq(name->key ?: "", key_of(field)))
				snprintf(builder.values[field], sizeof(builder.values[field]), "%s",
					 escape_undo(name->value));
		}
	return names_new(&builder);
}

/* Whether a cgroup that is no container now is still there, as after a change of the settings. */
static bool still_exists(const struct totals_reader *reader, const struct container *container)
{
	const struct mounts *mounts = reader->sources->measure->usage_reader.mounts;
	int h = mounts_perf_hierarchy(mounts);
	CLEANUP(closep) int fd = cgroup_open(mounts, &container->ref, h, O_PATH);

	/* The directory that counts decides, where there is one. */
	for (h = 0; (fd == -ENXIO || fd == -ENOENT) && h < MOUNTS_MAX_HIERARCHIES; h++)
		fd = cgroup_open(mounts, &container->ref, h, O_PATH);
	return fd >= 0;
}

/* Returns a container for one that has exited, before the stop or since, or else NULL. */
static struct container *read_exited(const struct totals_reader *reader,
				     const Cgperf__State__Container *record)
{
	struct container_data_type data_type =
		lifecycle_listener(reader->sources->measure).data_type;
	CLEANUP(freep) char *path = escape_undo(xstrdup(record->cgroup));
	CLEANUP(container_unrefp)
	struct container *container =
		container_new(&(struct container_identity){ .path = path }, &data_type);

	container->cgroup_id = record->cgroup_id;
	for (size_t h = 0; h < record->n_directory_ids && h < MOUNTS_MAX_HIERARCHIES; h++)
		container->ref.ids[h] = record->directory_ids[h];
	if (!cgroup_path_within(path, discovery_state(reader->sources->discovery).root) ||
	    (!record->exited_ns && still_exists(reader, container)))
		return NULL;

	/* Where totals start over, subscribers cannot say which exits they have had already. */
	if (record->exited_ns && !reader->has_same_counters)
		return NULL;

	free(TAKE(container->id, xstrdup(record->id)));
	free(TAKE(container->names, read_names(record)));
	container->runtime = record->runtime ? arena_strdup(reader->arena, record->runtime) : NULL;
	container->tenant = record->tenant ? xstrdup(record->tenant) : NULL;
	container->nested = record->nested;
	container->count_error = reader->has_same_counters ? -(int)record->count_error : -EAGAIN;
	container->exit_serial = record->exit_serial;
	container->exited_ns = record->exited_ns ?: monotonic_ns();
	return TAKE_PTR(container);
}

/* Returns a reference to the container that a record is of, or NULL. */
static struct container *find_container(const struct totals_reader *reader,
					const Cgperf__State__Container *record)
{
	struct container *live = container_table_find_cgroup(
		discovery_table(reader->sources->discovery), record->cgroup);

	if (live && live->cgroup_id == record->cgroup_id && !record->exited_ns)
		return container_ref(live);
	return read_exited(reader, record);
}

static void read_waiting(const struct totals_reader *reader, const Cgperf__State__Container *record,
			 struct container *container)
{
	struct wait_item named[WAIT_TOTALS_NEIGHBOURS];
	size_t n = 0;

	for (size_t i = 0; i < record->n_neighbours && i < WAIT_TOTALS_NEIGHBOURS; i++) {
		const Cgperf__State__Neighbour *total = record->neighbours[i];

		if (total->index < reader->saved->n_containers && reader->containers[total->index])
			named[n++] = (struct wait_item){
				{ measure_neighbour(reader->containers[total->index]) },
				CAUSE(NEIGHBOUR),
				total->total_ns
			};
	}
	measure_restore_waiting(container, record->waiting, named, n);
}

static void read_totals(const struct totals_reader *reader, const Cgperf__State__Container *record,
			struct container *container)
{
	struct measure_source *source = reader->sources->measure;
	union history_sample_buffer first, last;
	struct lifecycle_past past = {
		&first.sample,	       &last.sample,
		record->since_wall_ns, record->gaps,
		record->exited_ns > 0, record->n_waiting == WAIT_FIGURES ? record->waiting : NULL
	};

	read_sample(reader, record->first, &first);
	read_sample(reader, record->last, &last);
	if (container->exited_ns) {
		measurements_of(container)->final_usage =
			record->usage ? read_usage(record->usage) : NULL;
		lifecycle_restore_exited(source, container, &past);
	} else if (reader->has_same_counters && !record->count_error == !container->count_error) {
		if (container_is_host(container)) {
			past.gap_cpu_ns = saturating_sub(read_sampled_host_ns(source),
							 reader->saved->host_sampled_ns);
			source->host_user_ns =
				min_u64(reader->saved->host_user_ns, last.sample.cpu.total_ns);
			source->host_system_ns = reader->saved->host_system_ns;
		}
		lifecycle_continue(source, container, &past);
	}
	if (past.waiting && measurements_of(container)->since_wall_ns == record->since_wall_ns)
		read_waiting(reader, record, container);
}

int saved_totals_check(const struct snapshot_sources *sources, const Cgperf__State__Totals *saved)
{
	CLEANUP(arena_done) struct arena arena = {};
	struct totals_reader reader = { sources, saved, &arena,
					streq(saved->counted,
					      describe_counting(sources->measure, &arena)) };

	return !is_valid(&reader) ? -EBADMSG : reader.has_same_counters ? 0 : -ESTALE;
}

void saved_totals_take_up(const struct snapshot_sources *sources,
			  const Cgperf__State__Totals *saved, bool is_stale, struct arena *arena)
{
	struct container_table *table = discovery_table(sources->discovery);
	CLEANUP(freep)
	struct container **containers = xcalloc(saved->n_containers + 1, sizeof(*containers));
	struct totals_reader reader = { sources, saved, arena, !is_stale, containers };

	if (reader.has_same_counters)
		timeline_start_at(&sources->measure->timeline, saved->saved_ns);

	for (size_t i = 0; i < saved->n_containers; i++)
		containers[i] = find_container(&reader, saved->containers[i]);
	for (size_t i = 0; i < saved->n_containers; i++) {
		uint32_t parent = saved->containers[i]->parent;

		if (containers[i] && containers[i]->exited_ns && parent && containers[parent - 1])
			containers[i]->parent = container_ref(containers[parent - 1]);
	}

	read_totals(&reader, saved->host, sources->host);
	for (size_t i = 0; i < saved->n_containers; i++)
		if (containers[i])
			read_totals(&reader, saved->containers[i], containers[i]);
	for (size_t i = 0; i < saved->n_containers; i++) {
		if (containers[i] && containers[i]->exited_ns)
			container_table_add_exited(table, containers[i]);
		container_unref(containers[i]);
	}
}
