/* SPDX-License-Identifier: MIT */
#include "interference/census.h"

#include <math.h>

#include "common/clock.h"

/* A container that neither uses nor waits for this much can be neither victim nor suspect. */
#define BUSY_CPUS 0.04f

#define PEAK_MEMORY_NS (3600 * NS_PER_S)

struct turn {
	const Cgperf__V1__Container *row;
	struct member *member;
	struct reading reading;
	bool ran;
};

void census_begin(struct census *census, struct scene *scene, const Cgperf__V1__Snapshot *snapshot)
{
	*census = (struct census){
		.snapshot = snapshot,
		.host_meter = census->host_meter,
		.host = { .cpus = NAN, .misses = NAN },
		.turns = census->turns,
		.capacity = census->capacity,
	};
	scene->window.host_cpus = NAN;
	if (snapshot->host)
		meter_read(&census->host_meter, snapshot->host, &scene->window, &census->host);
	else
		census->host_meter = (struct meter){ 0 };
	scene->window.host_cpus = census->host.cpus;
}

void census_done(struct census *census)
{
	free(census->turns);
	*census = (struct census){ 0 };
}

static int read_row(struct census *census, struct scene *scene, const Cgperf__V1__Container *row)
{
	uint64_t now_ns = scene->window.end_ns;
	struct turn turn = { .row = row, .member = roster_find(&scene->roster, row->id) };

	/* A tree of processes is counted in its containers already. */
	if (!row->id || row->has_pid)
		return 0;
	if (row->exited && turn.member && turn.member->meter.cgroup_id != row->cgroup_id)
		return 0; /* its id has passed to a live container */
	if (row->exited && !turn.member &&
	    row->since_ns < excess(scene->window.wall_ns, scene->window.length_ns))
		return 0; /* its exit has been dealt with */
	if (!turn.member) {
		int r = roster_add(&scene->roster, row->id, now_ns, &turn.member);

		if (r < 0)
			return r == -ENOSPC ? 0 : r;
	} else if (turn.member->ran_ns == now_ns) {
		/* Of two rows with one id, a live one follows one that exited. */
		if (!row->exited && census->turns[turn.member->turn].row->exited)
			census->turns[turn.member->turn].row = row;
		return 0;
	}

	turn.ran = meter_read(&turn.member->meter, row, &scene->window, &turn.reading);
	if (!turn.ran && !row->exited)
		return 0;
	if (census->n_turns == census->capacity) {
		size_t capacity = 2 * census->capacity + 64;
		struct turn *turns = reallocarray(census->turns, capacity, sizeof(*turns));

		if (!turns)
			return -ENOMEM;
		census->turns = turns;
		census->capacity = capacity;
	}
	roster_note_run(&scene->roster, turn.member, now_ns);
	turn.member->turn = census->n_turns;
	census->turns[census->n_turns++] = turn;
	return 0;
}

static struct turn *parent_of(const struct census *census, const struct scene *scene,
			      const struct turn *turn)
{
	const struct member *parent = roster_find(&scene->roster, turn->row->parent);

	return parent && parent->ran_ns == scene->window.end_ns ? &census->turns[parent->turn] :
								  NULL;
}

static void nest(struct census *census, const struct scene *scene, struct turn *turn)
{
	struct profile *profile = turn->member->profile;
	struct turn *parent = parent_of(census, scene, turn);
	struct reading *reading = &turn->reading;

	if (!turn->ran)
		return;
	if (profile && isnan(reading->misses))
		reading->misses = profile->misses_per_cpu * reading->cpus;
	if (!parent) {
		census->cpus += reading->cpus;
		if (isnan(reading->misses))
			census->uncounted_cpus += reading->cpus;
		else
			census->misses += reading->misses;
	}

	/* A container's waiting includes that of those inside it, but its throttling does not. */
	for (int depth = 0; parent && depth < MAX_NESTING; depth++) {
		parent->reading.own_quota = fmaxf(parent->reading.own_quota, reading->own_quota);
		parent = parent_of(census, scene, parent);
	}
}

static float outside_cpus(const struct census *census)
{
	return fmaxf(census->host.cpus - census->cpus, 0);
}

/* The misses that no container's counter saw go to those without one, by their use of CPU. */
static float uncounted_misses(const struct census *census, float cpus)
{
	float share = census->uncounted_cpus > 0 ?
			      cpus / (census->uncounted_cpus + outside_cpus(census)) :
			      1;

	return fminf(share, 1) * fmaxf(census->host.misses - census->misses, 0);
}

static void note_peaks(struct profile *profile, const struct window *window)
{
	float kept = 1 - fminf((float)(window->end_ns - profile->ran_ns) / PEAK_MEMORY_NS, 1);

	for (enum harm harm = 0; harm < N_HARMS; harm++) {
		struct watch *watch = &profile->watches[harm];
		enum series series = activity_of(profile, harm);
		float activity =
			series == SERIES_MISSES ? profile->reading.misses : profile->reading.cpus;

		watch->peak *= kept;
		if (activity > 2 * watch->peak + activity_floor(series))
			watch->debut_ns = window->end_ns;
		watch->peak = fmaxf(watch->peak, activity);
	}
}

static int record(const struct census *census, struct scene *scene, const struct turn *turn)
{
	const Cgperf__V1__Container *row = turn->row;
	const struct reading *reading = &turn->reading;
	uint64_t now_ns = scene->window.end_ns;
	struct profile *profile;

	if (!turn->ran)
		return 0;
	if (reading->cpus + fmaxf(reading->measures[HARM_WAIT], 0) >= BUSY_CPUS &&
	    roster_note_busy(&scene->roster, turn->member, row->job, now_ns) < 0)
		return -ENOMEM;
	profile = turn->member->profile;
	if (!profile)
		return 0;
	if (identity_assign(&profile->identity,
			    &(struct identity){ row->id, row->name, row->job, row->cgroup,
						row->parent, row->cgroup_id }) < 0)
		return -ENOMEM;

	profile->reading = *reading;
	if (!isnan(reading->misses))
		profile->misses_per_cpu = reading->misses / reading->cpus;
	else if (census->uncounted_cpus > 0)
		profile->reading.misses = uncounted_misses(census, reading->cpus);
	if (reading->own_quota + reading->ancestor_quota >= BUSY_CPUS)
		profile->throttled_ns = now_ns;
	note_peaks(profile, &scene->window);
	profile->ran_ns = now_ns;
	track_record(&profile->track, &scene->timeline, &profile->reading);
	roster_wake(&scene->roster, profile);
	return 0;
}

static void record_outside(const struct census *census, struct scene *scene)
{
	struct reading reading = {
		.cpus = outside_cpus(census),
		.misses = uncounted_misses(census, outside_cpus(census)),
		.measures = { NAN, NAN },
	};

	if (scene->window.length_ns)
		track_record(&scene->outside, &scene->timeline, &reading);
}

int census_step(struct census *census, struct scene *scene)
{
	size_t n = census->stage == CENSUS_READ ? census->snapshot->n_containers : census->n_turns;
	size_t i = census->cursor++;
	bool is_new;

	if (i >= n) {
		if (census->stage == CENSUS_EXITS) {
			record_outside(census, scene);
			return 0;
		}
		census->stage++;
		census->cursor = 0;
		return 1;
	}
	switch (census->stage) {
	case CENSUS_READ:
		return read_row(census, scene, census->snapshot->containers[i]) ?: 1;
	case CENSUS_NEST:
		nest(census, scene, &census->turns[i]);
		return 1;
	case CENSUS_RECORD:
		/* A new profile is cleared, and looked for among all others first. */
		is_new = !census->turns[i].member->profile &&
			 census->turns[i].reading.cpus >= BUSY_CPUS;
		return record(census, scene, &census->turns[i]) ?:
			       is_new ? 16 + (int)scene->roster.n_profiles / 16 :
					2;
	default:
		if (census->turns[i].row->exited)
			roster_remove(&scene->roster, census->turns[i].member);
		return 1;
	}
}
