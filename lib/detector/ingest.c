/* SPDX-License-Identifier: MIT */
#include "lib/detector/ingest.h"

#include <math.h>
#include <zlib.h>

#include "lib/util/clock.h"

/* A container that neither uses nor waits for this much can be neither victim nor suspect. */
#define BUSY_CPUS 0.04f

#define PEAK_MEMORY_NS (3600 * NS_PER_S)
#define USERS "/user.slice/"

struct turn {
	const Cgperf__V1__Container *row;
	struct member *member;
	struct vitals vitals;
	bool ran;
};

void intake_begin(struct intake *intake, struct scene *scene, const Cgperf__V1__Snapshot *snapshot)
{
	*intake = (struct intake){
		.snapshot = snapshot,
		.host_meter = intake->host_meter,
		.host = { .cpus = NAN, .misses = NAN },
		.turns = intake->turns,
		.capacity = intake->capacity,
	};
	scene->window.host_cpus = NAN;
	if (snapshot->host)
		meter_read(&intake->host_meter, snapshot->host, &scene->window, &intake->host);
	else
		intake->host_meter = (struct meter){ 0 };
	scene->window.host_cpus = intake->host.cpus;
}

void intake_done(struct intake *intake)
{
	free(intake->turns);
	*intake = (struct intake){ 0 };
}

static int read_row(struct intake *intake, struct scene *scene, const Cgperf__V1__Container *row)
{
	uint64_t now_ns = scene->window.end_ns;
	struct turn turn = { .row = row, .member = roster_find(&scene->roster, row->id) };

	/* A tree of processes is counted in its containers already. */
	if (!row->id || row->has_pid)
		return 0;
	if (row->exited && turn.member && turn.member->meter.cgroup_id != row->cgroup_id)
		return 0; /* its id has passed to a live container */
	if (row->exited && !turn.member &&
	    row->since_ns < saturating_sub(scene->window.wall_ns, scene->window.length_ns))
		return 0; /* its exit has been dealt with */
	if (!turn.member) {
		int r = roster_add(&scene->roster, row->id, now_ns, &turn.member);

		if (r < 0)
			return r == -ENOSPC ? 0 : r;
	} else if (turn.member->ran_ns == now_ns) {
		/* Of two rows with one id, a live one follows one that exited. */
		if (!row->exited && intake->turns[turn.member->turn].row->exited)
			intake->turns[turn.member->turn].row = row;
		return 0;
	}

	turn.ran = meter_read(&turn.member->meter, row, &scene->window, &turn.vitals);
	if (!turn.ran && !row->exited)
		return 0;
	if (intake->n_turns == intake->capacity) {
		size_t capacity = 2 * intake->capacity + 64;
		struct turn *turns = reallocarray(intake->turns, capacity, sizeof(*turns));

		if (!turns)
			return -ENOMEM;
		intake->turns = turns;
		intake->capacity = capacity;
	}
	roster_note_run(&scene->roster, turn.member, now_ns);
	turn.member->turn = intake->n_turns;
	intake->turns[intake->n_turns++] = turn;
	return 0;
}

static struct turn *parent_of(const struct intake *intake, const struct scene *scene,
			      const struct turn *turn)
{
	const struct member *parent = roster_find(&scene->roster, turn->row->parent);

	return parent && parent->ran_ns == scene->window.end_ns ? &intake->turns[parent->turn] :
								  NULL;
}

static void nest(struct intake *intake, const struct scene *scene, struct turn *turn)
{
	struct dossier *dossier = turn->member->dossier;
	struct turn *parent = parent_of(intake, scene, turn);
	struct vitals *vitals = &turn->vitals;

	if (!turn->ran)
		return;
	if (dossier && isnan(vitals->misses))
		vitals->misses = dossier->misses_per_cpu * vitals->cpus;
	if (!parent) {
		intake->cpus += vitals->cpus;
		if (isnan(vitals->misses))
			intake->uncounted_cpus += vitals->cpus;
		else
			intake->misses += vitals->misses;
	}

	/* A container's waiting includes that of those inside it, but its throttling does not. */
	for (int depth = 0; parent && depth < MAX_NESTING; depth++) {
		parent->vitals.own_quota = fmaxf(parent->vitals.own_quota, vitals->own_quota);
		parent = parent_of(intake, scene, parent);
	}
}

static float outside_cpus(const struct intake *intake)
{
	return fmaxf(intake->host.cpus - intake->cpus, 0);
}

/* The misses that no container's counter saw go to those without one, by their use of CPU. */
static float uncounted_misses(const struct intake *intake, float cpus)
{
	float share = intake->uncounted_cpus > 0 ?
			      cpus / (intake->uncounted_cpus + outside_cpus(intake)) :
			      1;
	float counted_cpus = intake->cpus - intake->uncounted_cpus;

	/* Without the host's count, they are taken to miss as often as the rest. */
	if (isnan(intake->host.misses))
		return counted_cpus >= BUSY_CPUS ? cpus * intake->misses / counted_cpus : 0;
	return fminf(share, 1) * fmaxf(intake->host.misses - intake->misses, 0);
}

static void note_peaks(struct dossier *dossier, const struct window *window)
{
	float kept =
		1 - fminf((float)(window->end_ns - dossier->ran_ns) / (float)PEAK_MEMORY_NS, 1);

	for (enum harm harm = 0; harm < N_HARMS; harm++) {
		struct watch *watch = &dossier->watches[harm];
		enum series series = activity_of(dossier, harm);
		float activity =
			series == SERIES_MISSES ? dossier->vitals.misses : dossier->vitals.cpus;

		watch->peak *= kept;
		if (activity > 2 * watch->peak + activity_floor(series))
			watch->debut_ns = window->end_ns;
		watch->peak = fmaxf(watch->peak, activity);
	}
}

static uint32_t tenant_called(const char *name, size_t length)
{
	return (uint32_t)crc32(0, (const Bytef *)name, (uInt)length) ?: 1;
}

/* What a tenant makes has its path for an id, and lies below its container or its user's slice. */
static uint32_t tenant_of(const struct intake *intake, const struct scene *scene,
			  const struct turn *turn)
{
	const char *id = turn->row->id, *user;
	int depth = 0;

	for (; turn && id[0] == '/' && turn->row->parent; turn = parent_of(intake, scene, turn)) {
		if (++depth > MAX_NESTING)
			return UINT32_MAX;
		id = turn->row->parent;
	}
	if (id[0] == '/' && (user = strstr(id, USERS)))
		return tenant_called(id, strchrnul(user + strlen(USERS), '/') - id);
	return depth ? tenant_called(id, strlen(id)) : 0;
}

static bool is_busy(const struct turn *turn)
{
	return turn->vitals.cpus + fmaxf(turn->vitals.measures[HARM_WAIT], 0) >= BUSY_CPUS;
}

static int record(const struct intake *intake, struct scene *scene, const struct turn *turn)
{
	const Cgperf__V1__Container *row = turn->row;
	const struct vitals *vitals = &turn->vitals;
	uint64_t now_ns = scene->window.end_ns;
	struct dossier *dossier;

	if (!turn->ran)
		return 0;
	if (is_busy(turn) && roster_note_busy(&scene->roster, turn->member, row->job,
					      tenant_of(intake, scene, turn), now_ns) < 0)
		return -ENOMEM;
	dossier = turn->member->dossier;
	if (!dossier)
		return 0;
	if (identity_assign(&dossier->identity,
			    &(struct identity){ row->id, row->name, row->job, row->cgroup,
						row->parent, row->cgroup_id }) < 0)
		return -ENOMEM;

	dossier->vitals = *vitals;
	if (!isnan(vitals->misses))
		dossier->misses_per_cpu = vitals->misses / vitals->cpus;
	else if (intake->uncounted_cpus > 0)
		dossier->vitals.misses = uncounted_misses(intake, vitals->cpus);
	if (vitals->own_quota + vitals->ancestor_quota >= BUSY_CPUS)
		dossier->throttled_ns = now_ns;
	if (vitals->first && !dossier_has_incident(dossier))
		dossier->started_ns = now_ns;
	note_peaks(dossier, &scene->window);
	dossier->ran_ns = now_ns;
	track_record(&dossier->track, &scene->timeline, &dossier->vitals);
	roster_wake(&scene->roster, dossier);
	return 0;
}

static void record_outside(const struct intake *intake, struct scene *scene)
{
	struct vitals vitals = {
		.cpus = outside_cpus(intake),
		.misses = uncounted_misses(intake, outside_cpus(intake)),
		.measures = { NAN, NAN },
	};

	if (scene->window.length_ns)
		track_record(&scene->outside, &scene->timeline, &vitals);
}

int intake_step(struct intake *intake, struct scene *scene)
{
	size_t n = intake->stage == INTAKE_READ ? intake->snapshot->n_containers : intake->n_turns;
	size_t i = intake->cursor++;
	bool is_new;

	if (i >= n) {
		if (intake->stage == INTAKE_EXITS) {
			record_outside(intake, scene);
			return 0;
		}
		intake->stage++;
		intake->cursor = 0;
		return 1;
	}
	switch (intake->stage) {
	case INTAKE_READ:
		return read_row(intake, scene, intake->snapshot->containers[i]) ?: 1;
	case INTAKE_NEST:
		nest(intake, scene, &intake->turns[i]);
		return 1;
	case INTAKE_RECORD:
		/* A new dossier is cleared, and looked for among all others first. */
		is_new = !intake->turns[i].member->dossier && is_busy(&intake->turns[i]);
		return record(intake, scene, &intake->turns[i]) ?:
			       is_new ? 16 + (int)scene->roster.n_dossiers / 16 :
					2;
	default:
		if (intake->turns[i].row->exited)
			roster_remove(&scene->roster, intake->turns[i].member);
		return 1;
	}
}
