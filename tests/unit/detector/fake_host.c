/* SPDX-License-Identifier: MIT */
/* Adds up the totals of the simulated containers, and builds their rows. */
#include "tests/unit/detector/fake_host.h"

#include <zlib.h>

#include "lib/detector/incident_log.h"

#include "lib/detector/measure.h"

#define MAX_CONTAINERS 4096
#define CYCLES_PER_NS 2
#define MB 1e6

static void note_as_text(struct fake_host *host, const Cgperf__V1__Incident *incident)
{
	static const char *const causes[] = { "",	  "unknown",   "neighbour",
					      "own-load", "own-quota", "ancestor-quota",
					      "outside" };
	bool named = incident->n_suspects > 0;

	if (strlen(host->reported.text) > sizeof(host->reported.text) / 2)
		return;
	if (incident->state == CGPERF__V1__INCIDENT__STATE__CLOSED)
		text_add(&host->reported, textf("-%s", incident->victim).text);
	else
		text_add(&host->reported,
			 textf("%c%s:%s%s%s",
			       incident->state == CGPERF__V1__INCIDENT__STATE__OPEN ? '+' : '=',
			       incident->victim, causes[incident->cause], named ? ":" : "",
			       named ? incident->suspects[0]->id : "")
				 .text);
	for (size_t i = 1;
	     host->has_stalls && incident->state != CGPERF__V1__INCIDENT__STATE__CLOSED &&
	     i < incident->n_suspects;
	     i++)
		text_add(&host->reported, textf("and %s", incident->suspects[i]->id).text);
}

static void on_incident(const Cgperf__V1__Incident *incident, void *context)
{
	struct fake_host *host = context;
	static uint8_t packed[4096];
	size_t size = cgperf__v1__incident__get_packed_size(incident);

	assert_in_range(size, 1, sizeof(packed));
	cgperf__v1__incident__pack(incident, packed);
	host->checksum = crc32(host->checksum, packed, size);
	cgperf__v1__incident__free_unpacked(host->last, NULL);
	host->last = cgperf__v1__incident__unpack(NULL, size, packed);
	host->n_opened += incident->state == CGPERF__V1__INCIDENT__STATE__OPEN;
	host->n_closed += incident->state == CGPERF__V1__INCIDENT__STATE__CLOSED;
	note_as_text(host, incident);
}

static void on_figures(const Cgperf__V1__Incident *incident, void *context)
{
	struct fake_host *host = context;

	incident_message_free(TAKE(host->refreshed, incident_message_copy(incident)));
}

void host_restart(struct fake_host *host, struct fake_container *container)
{
	container->since_ns = host->wall_ns;
	container->listed = false;
	container->usage = (Cgperf__V1__Usage)CGPERF__V1__USAGE__INIT;
	container->usage.has_cpu_ns = container->usage.has_cpu_wait_ns = true;
	container->usage.has_cpu_throttled_ns = container->usage.has_cpu_throttled_above_ns = true;
	for (size_t i = 0; i < FAKE_DISKS; i++)
		container->disks[i] = (Cgperf__V1__DeviceIo){ .major = 8, .minor = 16 * i };
	for (size_t i = 0; i < ARRAY_SIZE(container->counters); i++) {
		container->counters[i] = (Cgperf__V1__Counter)CGPERF__V1__COUNTER__INIT;
		container->counters[i].has_total = container->counters[i].has_coverage = true;
		container->counter_list[i] = &container->counters[i];
	}
}

struct fake_host *host_new_with_events(unsigned interval_s, const char *cost, const char *work)
{
	struct fake_host *host = malloc(sizeof(*host));

	expect(host, "out of memory");
	*host = (struct fake_host){
		.interval_ns = interval_s * SECOND,
		.wall_ns = 1800000000 * SECOND,
		.cpu_model = "Model A",
		.events = { "cycles", "instructions", "cache-misses" },
		.noise = 0.03,
		.whole.coverage = 1,
		.containers = malloc(MAX_CONTAINERS * sizeof(*host->containers)),
	};
	assert_non_null(host->containers);
	host_restart(host, &host->whole);
	detector_new(&(struct detector_options){ cost, work, on_incident, host, on_figures },
		     &host->detector);
	return host;
}

struct fake_host *host_new(unsigned interval_s)
{
	return host_new_with_events(interval_s, NULL, NULL);
}

void host_replace_detector(struct fake_host *host)
{
	Cgperf__State__Incident saved = CGPERF__STATE__INCIDENT__INIT;
	CLEANUP(detector_freep) struct detector *old = host->detector;
	CLEANUP(arena_done) struct arena arena = {};

	saved.latest = host->last;
	detector_save_incident(old, &arena, &saved);
	detector_new(&(struct detector_options){ NULL, NULL, on_incident, host, on_figures },
		     &host->detector);
	detector_resume_incident(host->detector, &saved);
	for (size_t i = 0; i < host->n_containers; i++)
		host->containers[i].listed = false;
}

void host_free(struct fake_host *host)
{
	if (!host)
		return;
	detector_free(host->detector);
	incident_message_free(host->refreshed);
	cgperf__v1__incident__free_unpacked(host->last, NULL);
	free(host->containers);
	free(host);
}

struct fake_container *host_add(struct fake_host *host, const char *id, double cpus, double mpki)
{
	struct fake_container *container = host->containers;

	while (container < host->containers + host->n_containers && !container->gone)
		container++;
	host->n_containers += container == host->containers + host->n_containers;
	assert_in_range(host->n_containers, 1, MAX_CONTAINERS);
	*container = (struct fake_container){ .cpus = cpus, .cpi = 1, .mpki = mpki, .coverage = 1 };
	snprintf(container->id, sizeof(container->id), "%s", id);
	container->job = container->id;
	host_restart(host, container);
	return container;
}

/* From -1 to 1, and the same in every run. */
static double random_unit(struct fake_host *host)
{
	host->random = host->random * 1664525 + 1013904223;
	return host->random / (UINT32_MAX / 2.0) - 1;
}

static void charge(struct fake_container *to, const struct fake_container *from, double cpi,
		   double length_ns)
{
	double cycles = from->cpus * length_ns * CYCLES_PER_NS;

	to->usage.cpu_ns += (uint64_t)(from->cpus * length_ns);
	to->usage.cpu_wait_ns +=
		(uint64_t)((from->wait + from->own_quota + from->ancestor_quota) * length_ns);
	to->counters[0].total += (uint64_t)cycles;
	to->counters[1].total += (uint64_t)(cycles / cpi);
	to->counters[2].total += (uint64_t)(cycles / cpi * from->mpki / 1000);
	to->counters[3].total += (uint64_t)(cycles / cpi * from->stall_cpi);

	to->memory += from->growth_per_s * length_ns / SECOND;
	for (size_t i = 0; i < FAKE_DISKS; i++) {
		to->disks[i].read_bytes += (uint64_t)(from->mb_per_s[i] * MB * length_ns / SECOND);
		to->disks[i].read_ops += (uint64_t)(from->ops_per_s[i] * length_ns / SECOND);
	}
}

static void run_for_interval(struct fake_host *host, struct fake_container *container)
{
	double cpi = container->cpi * (1 + host->noise * random_unit(host));
	double length_ns = (double)host->interval_ns;

	charge(container, container, cpi, length_ns);
	charge(&host->whole, container, cpi, length_ns);
	for (size_t i = 0; container->parent && i < host->n_containers; i++)
		if (streq(host->containers[i].id, container->parent))
			charge(&host->containers[i], container, cpi, length_ns);
	container->usage.cpu_throttled_ns += (uint64_t)(container->own_quota * length_ns);
	container->usage.cpu_throttled_above_ns +=
		(uint64_t)(container->ancestor_quota * length_ns);
	if (host->has_stalls) {
		length_ns *= 1 + host->stall_noise * random_unit(host);
		container->usage.io_wait_ns += (uint64_t)(container->io_wait * length_ns);
		container->usage.memory_wait_ns += (uint64_t)(container->memory_wait * length_ns);
	}
}

static bool shows(const struct fake_host *host, const char *field)
{
	return !host->omits_unneeded || detector_needs_field(host->detector, field);
}

static void show_io(const struct fake_host *host, struct fake_container *container)
{
	Cgperf__V1__Usage *usage = &container->usage;

	usage->has_io_read_bytes = usage->has_io_read_ops = !container->io_uncounted;
	usage->io_read_bytes = usage->io_read_ops = usage->n_io_devices = 0;
	usage->io_devices = container->disk_list;
	for (Cgperf__V1__DeviceIo *disk = container->disks; disk < container->disks + FAKE_DISKS;
	     disk++) {
		usage->io_read_bytes += disk->read_bytes;
		usage->io_read_ops += disk->read_ops;
		if (!host->has_only_sums && !container->io_uncounted &&
		    disk->read_bytes + disk->read_ops)
			usage->io_devices[usage->n_io_devices++] = disk;
	}

	container->limit =
		(Cgperf__V1__DeviceIo){ .major = 8,
					.read_bytes = (uint64_t)(container->mb_per_s_limit * MB) };
	container->limit_list = &container->limit;
	usage->io_limits = &container->limit_list;
	usage->n_io_limits =
		container->mb_per_s_limit > 0 && !host->has_only_sums && shows(host, "io_limits");
}

static void show_stalls(const struct fake_host *host, struct fake_container *container)
{
	Cgperf__V1__Usage *usage = &container->usage;

	usage->has_io_wait_ns = usage->has_memory_wait_ns = usage->has_memory_bytes = true;
	usage->memory_bytes = (uint64_t)(container->memory * MB);
	usage->memory_limit_bytes = (uint64_t)(container->memory_limit * MB);
	usage->has_memory_limit_bytes =
		container->memory_limit > 0 && shows(host, "memory_limit_bytes");
	usage->memory_file_bytes = (uint64_t)(container->cache * MB);
	usage->has_memory_file_bytes = shows(host, "memory_file_bytes");
	usage->memory_high_bytes = (uint64_t)(container->memory_high * MB);
	usage->has_memory_high_bytes =
		container->memory_high > 0 && shows(host, "memory_high_bytes");
	usage->memory_full_ancestor = container->full_ancestor;
	usage->has_memory_full_ancestor =
		!host->has_only_sums && shows(host, "memory_full_ancestor");
	container->inherited_limit =
		(Cgperf__V1__InheritedLimit){ .key = container->inherited, .value = 1 };
	container->inherited_list = &container->inherited_limit;
	usage->inherited = &container->inherited_list;
	usage->n_inherited = container->inherited != NULL;
	show_io(host, container);
}

/*
 * The three events take the places of these, and have their roles if they are a spelling of them.
 */
static void set_role(Cgperf__V1__Counter *counter, size_t place)
{
	static const char *const names[] = { "cycles", "instructions", "cache-misses" };
	static const Cgperf__V1__Counter__Role roles[] = { ROLE(CYCLES), ROLE(INSTRUCTIONS),
							   ROLE(CACHE_MISSES) };

	counter->role = roles[place];
	counter->has_role =
		strcasestr(counter->event, names[place]) && !strstr(counter->event, "ref-");
}

static Cgperf__V1__Container *row_of(const struct fake_host *host, struct fake_container *container)
{
	static Cgperf__V1__MissingUsage unread = { .key = "cpu_throttled_ns",
						   .value = CGPERF__V1__MISSING__READ_FAILED };
	static Cgperf__V1__MissingUsage *missing = &unread;

	container->row = (Cgperf__V1__Container){
		.id = container->id,
		.job = (char *)container->job,
		.parent = (char *)container->parent,
		.tenant = (char *)container->tenant,
		.exited = container->exits,
		.has_since_ns = true,
		.since_ns = container->since_ns,
		.usage = &container->usage,
		.counters = container->counter_list,
		.n_counters = container->uncounted ?
				      0 :
				      ARRAY_SIZE(host->events) + (container->stall_cpi > 0),
		.placement = container->placement.cores ? &container->placement : NULL,
	};
	container->usage.has_cpu_throttled_ns = !container->quota_unread;
	container->usage.n_missing = container->quota_unread;
	container->usage.missing = &missing;
	container->counters[3].event = "memory-stalls";
	container->counters[3].coverage = container->coverage;
	PROTO_SET(&container->counters[3], role, ROLE(MEMORY_STALLS));
	for (size_t i = 0; i < ARRAY_SIZE(host->events); i++) {
		container->counters[i].event = (char *)host->events[i];
		set_role(&container->counters[i], i);
		container->counters[i].coverage = container->coverage;
		container->counters[i].implausible = container->implausible;
	}
	if (host->has_stalls)
		show_stalls(host, container);
	container->listed = true;
	container->gone = container->exits;
	return &container->row;
}

int host_step(struct fake_host *host)
{
	static Cgperf__V1__Container *rows[MAX_CONTAINERS];
	Cgperf__V1__Snapshot snapshot = {
		.has_time_ns = true,
		.time_ns = host->wall_ns += host->interval_ns,
		.has_monotonic_ns = true,
		.monotonic_ns = host->monotonic_ns += host->interval_ns,
		.cpu_model = (char *)host->cpu_model,
		.containers = rows,
	};
	int r;

	for (struct fake_container *container = host->containers;
	     container < host->containers + host->n_containers; container++) {
		bool runs = container->cpus > 0;

		if (container->gone)
			continue;
		if (runs)
			run_for_interval(host, container);
		if (!container->outside &&
		    (runs || !host->omits_idle || !container->listed || container->exits))
			rows[snapshot.n_containers++] = row_of(host, container);
	}
	snapshot.host = row_of(host, &host->whole);
	for (r = detector_begin(host->detector, &snapshot); r == 0; host->n_calls++)
		r = detector_work(host->detector);
	return r < 0 ? r : 0;
}

void host_run(struct fake_host *host, unsigned seconds)
{
	for (uint64_t ns = 0; ns < seconds * SECOND; ns += host->interval_ns)
		assert_ok(host_step(host));
}

void host_expect(struct fake_host *host, const char *want)
{
	expect_text(textf("every %.0f s", (double)host->interval_ns / SECOND).text,
		    host->reported.text, want);
	host->reported = (struct text){ "" };
}
