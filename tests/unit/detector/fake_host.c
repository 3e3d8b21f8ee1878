/* SPDX-License-Identifier: MIT */
#include "tests/unit/detector/fake_host.h"

#include <zlib.h>

#define MAX_ACTORS 4096
#define CYCLES_PER_NS 2

static void note_in_words(struct fake_host *host, const Cgperf__V1__Incident *incident)
{
	static const char *const causes[] = { "",	  "unknown",   "neighbour",
					      "own-load", "own-quota", "ancestor-quota",
					      "outside" };
	bool named = incident->n_suspects > 0;

	if (strlen(host->said.text) > sizeof(host->said.text) / 2)
		return;
	if (incident->state == CGPERF__V1__INCIDENT__STATE__CLOSED)
		text_add(&host->said, textf("-%s", incident->victim).text);
	else
		text_add(&host->said,
			 textf("%c%s:%s%s%s",
			       incident->state == CGPERF__V1__INCIDENT__STATE__OPEN ? '+' : '=',
			       incident->victim, causes[incident->cause], named ? ":" : "",
			       named ? incident->suspects[0]->id : "")
				 .text);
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
	note_in_words(host, incident);
}

void host_restart(struct fake_host *host, struct actor *actor)
{
	actor->since_ns = host->wall_ns;
	actor->listed = false;
	actor->usage = (Cgperf__V1__Usage)CGPERF__V1__USAGE__INIT;
	actor->usage.has_cpu_ns = actor->usage.has_cpu_wait_ns = true;
	actor->usage.has_cpu_throttled_ns = actor->usage.has_cpu_throttled_above_ns = true;
	for (size_t i = 0; i < ARRAY_SIZE(actor->counters); i++) {
		actor->counters[i] = (Cgperf__V1__Counter)CGPERF__V1__COUNTER__INIT;
		actor->counters[i].has_total = actor->counters[i].has_coverage = true;
		actor->counter_list[i] = &actor->counters[i];
	}
}

struct fake_host *host_new_judging(unsigned interval_s, const char *cost, const char *work)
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
		.actors = malloc(MAX_ACTORS * sizeof(*host->actors)),
	};
	assert_non_null(host->actors);
	host_restart(host, &host->whole);
	assert_ok(detector_new(&(struct detector_options){ cost, work, on_incident, host },
			       &host->detector));
	return host;
}

struct fake_host *host_new(unsigned interval_s)
{
	return host_new_judging(interval_s, NULL, NULL);
}

void host_free(struct fake_host *host)
{
	if (!host)
		return;
	detector_free(host->detector);
	cgperf__v1__incident__free_unpacked(host->last, NULL);
	free(host->actors);
	free(host);
}

struct actor *host_add(struct fake_host *host, const char *id, double cpus, double mpki)
{
	struct actor *actor = host->actors;

	while (actor < host->actors + host->n_actors && !actor->gone)
		actor++;
	host->n_actors += actor == host->actors + host->n_actors;
	assert_in_range(host->n_actors, 1, MAX_ACTORS);
	*actor = (struct actor){ .cpus = cpus, .cpi = 1, .mpki = mpki, .coverage = 1 };
	snprintf(actor->id, sizeof(actor->id), "%s", id);
	actor->job = actor->id;
	host_restart(host, actor);
	return actor;
}

/* From -1 to 1, and the same in every run. */
static double random_unit(struct fake_host *host)
{
	host->random = host->random * 1664525 + 1013904223;
	return host->random / (UINT32_MAX / 2.0) - 1;
}

static void charge(struct actor *to, const struct actor *from, double cpi, double length_ns)
{
	double cycles = from->cpus * length_ns * CYCLES_PER_NS;

	to->usage.cpu_ns += (uint64_t)(from->cpus * length_ns);
	to->usage.cpu_wait_ns +=
		(uint64_t)((from->wait + from->own_quota + from->ancestor_quota) * length_ns);
	to->counters[0].total += (uint64_t)cycles;
	to->counters[1].total += (uint64_t)(cycles / cpi);
	to->counters[2].total += (uint64_t)(cycles / cpi * from->mpki / 1000);
}

static void act(struct fake_host *host, struct actor *actor)
{
	double cpi = actor->cpi * (1 + host->noise * random_unit(host));
	double length_ns = (double)host->interval_ns;

	charge(actor, actor, cpi, length_ns);
	charge(&host->whole, actor, cpi, length_ns);
	for (size_t i = 0; actor->parent && i < host->n_actors; i++)
		if (streq(host->actors[i].id, actor->parent))
			charge(&host->actors[i], actor, cpi, length_ns);
	actor->usage.cpu_throttled_ns += (uint64_t)(actor->own_quota * length_ns);
	actor->usage.cpu_throttled_above_ns += (uint64_t)(actor->ancestor_quota * length_ns);
}

static Cgperf__V1__Container *row_of(const struct fake_host *host, struct actor *actor)
{
	static Cgperf__V1__MissingUsage unread = { .key = "cpu_throttled_ns",
						   .value = CGPERF__V1__MISSING__READ_FAILED };
	static Cgperf__V1__MissingUsage *missing = &unread;

	actor->row = (Cgperf__V1__Container){
		.id = actor->id,
		.job = (char *)actor->job,
		.parent = (char *)actor->parent,
		.exited = actor->exits,
		.has_since_ns = true,
		.since_ns = actor->since_ns,
		.usage = &actor->usage,
		.counters = actor->counter_list,
		.n_counters = actor->uncounted ? 0 : ARRAY_SIZE(actor->counters),
	};
	actor->usage.has_cpu_throttled_ns = !actor->quota_unread;
	actor->usage.n_missing = actor->quota_unread;
	actor->usage.missing = &missing;
	for (size_t i = 0; i < ARRAY_SIZE(actor->counters); i++) {
		actor->counters[i].event = (char *)host->events[i];
		actor->counters[i].coverage = actor->coverage;
		actor->counters[i].implausible = actor->implausible;
	}
	actor->listed = true;
	actor->gone = actor->exits;
	return &actor->row;
}

int host_step(struct fake_host *host)
{
	static Cgperf__V1__Container *rows[MAX_ACTORS];
	Cgperf__V1__Snapshot snapshot = {
		.has_time_ns = true,
		.time_ns = host->wall_ns += host->interval_ns,
		.has_monotonic_ns = true,
		.monotonic_ns = host->monotonic_ns += host->interval_ns,
		.cpu_model = (char *)host->cpu_model,
		.host = row_of(host, &host->whole),
		.containers = rows,
	};
	int r;

	for (struct actor *actor = host->actors; actor < host->actors + host->n_actors; actor++) {
		bool runs = actor->cpus > 0;

		if (actor->gone)
			continue;
		if (runs)
			act(host, actor);
		if (!actor->outside &&
		    (runs || !host->omits_idle || !actor->listed || actor->exits))
			rows[snapshot.n_containers++] = row_of(host, actor);
	}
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
	expect_text(textf("every %.0f s", (double)host->interval_ns / SECOND).text, host->said.text,
		    want);
	host->said = (struct text){ "" };
}
