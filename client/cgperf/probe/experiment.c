/* SPDX-License-Identifier: MIT */
/*
 * Runs a randomised block design. Each round has one spell for each suspect and some controls, in a
 * fresh random order. All spells are timed and measured alike.
 *
 * First each suspect is held alone, against controls that hold nobody. But a neighbour that only
 * takes CPU time leaves the victim less work between a thrasher's passes, and so raises its cost
 * too. So if several are confirmed, each then runs alone, against controls that hold them all.
 */
#include "client/cgperf/probe/experiment.h"

#include <math.h>
#include <sodium.h>

#include "client/cgperf/common/human.h"
#include "client/cgperf/common/shutdown.h"
#include "client/cgperf/probe/holder.h"
#include "lib/detector/measure.h"
#include "lib/util/escape.h"

/* The victim is measured from when its caches have begun to refill until just before the thaw. */
#define SETTLE_NS (10 * NS_PER_MS)
#define MARGIN_NS (3 * NS_PER_MS)
/* After each spell everybody runs for this long, and a suspect works off its backlog. */
#define PAUSE_NS (20 * NS_PER_MS)

/* The promises: nobody is held for longer at once, or for more than one part in so many. */
#define MAX_HELD_NS (100 * NS_PER_MS)
#define TIME_PER_HELD 5

/* Where a suspect is held in nearly every spell, this keeps that to a sixth of the time. */
#define LONG_PAUSE_NS (5 * HOLDER_SPELL_NS)

/* With six spells a suspect is held for an eighth of the time, and under a fifth of any second. */
#define MIN_SPELLS 6
/* With these, a suspect that wins every round is confirmed even among the most that are allowed. */
#define MIN_CONTROLS 3
#define MIN_ROUNDS 6
#define MAX_SPELLS (PROBE_MAX_SUSPECTS + MIN_CONTROLS)

/* A victim that has done no work in this time will do none in most spells. */
#define CHECK_WINDOW_NS (5 * NS_PER_S)

#define TOO_LATE "cgperfd answered too late in most spells; raise --seconds"
#define TOO_IDLE "no work of the victim was counted in most spells; raise --seconds"

struct reading {
	uint64_t ns, cost, work;
	bool is_valid;
};

/* One of the two stages. Its first spells are the suspects', and the rest are controls. */
struct stage {
	bool is_alone; /* A suspect runs alone in its spell, rather than being held alone. */
	size_t n_suspects, n_spells;
	uint64_t n_rounds, pause_ns;
	struct probe_suspect *suspects[PROBE_MAX_SUSPECTS];
	struct estimate_sample samples[PROBE_MAX_SUSPECTS];
};

struct experiment {
	struct probe *probe;
	struct cgperf_query *query;
	struct holder holder;
	uint64_t overrun_ns;   /* time held that no rest has made up for yet */
	uint64_t longest_ns;   /* of the spells that held somebody */
	size_t n_late, n_idle; /* spells that were not measured */
};

static size_t spells_per_round(const struct probe *probe)
{
	return max_u64(MIN_SPELLS, probe->n_held + MIN_CONTROLS);
}

uint64_t experiment_round_ns(const struct probe *probe)
{
	return spells_per_round(probe) * (HOLDER_SPELL_NS + PAUSE_NS);
}

uint64_t experiment_rounds(const struct probe *probe)
{
	return max_u64(MIN_ROUNDS, probe->duration_ns / experiment_round_ns(probe));
}

/* Another container may have taken the path, so the victim is told by its inode. */
static int ask_for_victim(const struct probe *probe, const struct cgperf_query *query,
			  struct cgperf_reply **ret_reply, const Cgperf__V1__Container **ret)
{
	const Cgperf__V1__Snapshot *snapshot;

	if (cgperf_snapshot(probe->client, query, ret_reply) < 0)
		return probe_fail_request(probe);
	snapshot = (*ret_reply)->response->snapshot;
	for (size_t i = 0; i < snapshot->n_containers; i++) {
		*ret = snapshot->containers[i];
		if ((*ret)->cgroup_id == probe->victim->cgroup_id)
			return EXIT_SUCCESS;
	}
	return cli_fail("%s has exited", probe_name_of(probe->victim));
}

static int check_counter(const Cgperf__V1__Container *victim, const char *event,
			 Cgperf__V1__Counter__Role role, const char *usual)
{
	const Cgperf__V1__Counter *counter = measure_find_counter(victim, event, role);
	const char *why = !counter	       ? "it is not among cgperfd's events" :
			  !counter->has_total  ? human_missing(counter->missing) :
			  counter->implausible ? "the count is implausibly low" :
						 NULL;

	if (why)
		return cli_fail("cannot count %s for %s: %s; see cgperf doctor, or give cgperfd "
				"another measure with --cost and --work",
				event ?: usual, probe_name_of(victim), why);
	if (counter->has_delta && counter->delta == 0)
		return cli_fail("%s has had no %s lately; probe it while it is at work",
				probe_name_of(victim), counter->event);
	return EXIT_SUCCESS;
}

int experiment_check(const struct probe *probe)
{
	CLEANUP(cgperf_query_freep)
	struct cgperf_query *query = probe_query(probe->victim->cgroup, "counters");
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	const Cgperf__V1__Container *victim = NULL;

	cgperf_query_set_window_ns(query, CHECK_WINDOW_NS);
	if (ask_for_victim(probe, query, &reply, &victim) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	return check_counter(victim, probe->cost, MEASURE_ROLE(CYCLES), "cycles") ?:
		       check_counter(victim, probe->work, MEASURE_ROLE(INSTRUCTIONS),
				     "instructions");
}

static void sleep_until(uint64_t ns)
{
	shutdown_wait(-1, saturating_sub(ns, monotonic_ns()));
}

static int read_at(const struct experiment *experiment, uint64_t ns, struct reading *ret)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	const struct probe *probe = experiment->probe;
	const Cgperf__V1__Container *victim = NULL;
	const Cgperf__V1__Counter *cost, *work;

	sleep_until(ns);
	if (ask_for_victim(probe, experiment->query, &reply, &victim) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	cost = measure_find_counter(victim, probe->cost, MEASURE_ROLE(CYCLES));
	work = measure_find_counter(victim, probe->work, MEASURE_ROLE(INSTRUCTIONS));

	*ret = (struct reading){ monotonic_ns() };
	if (cost && work && cost->has_total && work->has_total)
		*ret = (struct reading){ ret->ns, cost->total, work->total,
					 !cost->implausible && !work->implausible };
	return EXIT_SUCCESS;
}

/* Returns the cost of a unit of work, or NAN. A late reading can only understate a slowdown. */
static double measure_spell(struct experiment *experiment, const struct reading *first,
			    const struct reading *last, uint64_t ended_ns)
{
	if (saturating_sub(last->ns, ended_ns) >= saturating_sub(ended_ns, first->ns)) {
		experiment->n_late++;
		return NAN;
	}
	if (!first->is_valid || !last->is_valid || last->cost <= first->cost ||
	    last->work <= first->work) {
		experiment->n_idle++;
		return NAN;
	}
	return (double)(last->cost - first->cost) / (double)(last->work - first->work);
}

static int fail_holder(void)
{
	return cli_fail("the process that holds the suspects has ended or stopped");
}

static struct holder_spell spell_of(const struct stage *stage, size_t index)
{
	struct holder_spell spell = {};

	for (size_t i = 0, n = 0; i < stage->n_suspects; i++)
		if ((i == index) != stage->is_alone)
			spell.freezers[n++] = stage->suspects[i]->freezer;
	return spell;
}

static int run_spell(struct experiment *experiment, const struct stage *stage, size_t index,
		     double *ret)
{
	struct holder_spell spell = spell_of(stage, index);
	struct reading first = {}, last = {};
	uint64_t began_ns, ended_ns, held_ns;
	int status;

	if (holder_begin(&experiment->holder, &spell, &began_ns) < 0)
		return fail_holder();
	status = read_at(experiment, began_ns + SETTLE_NS, &first) ?:
			 read_at(experiment, began_ns + HOLDER_SPELL_NS - MARGIN_NS, &last);
	if (holder_await_end(&experiment->holder, &ended_ns) < 0)
		return fail_holder();
	*ret = measure_spell(experiment, &first, &last, ended_ns);

	/* Whatever a spell overran is made up for before the next round. */
	held_ns = spell.freezers[0] ? ended_ns - began_ns : 0;
	experiment->longest_ns = max_u64(experiment->longest_ns, held_ns);
	experiment->overrun_ns += saturating_sub(held_ns, HOLDER_SPELL_NS);
	sleep_until(ended_ns + stage->pause_ns);
	return status;
}

static int run_round(struct experiment *experiment, struct stage *stage)
{
	size_t order[MAX_SPELLS] = {};
	double costs[MAX_SPELLS] = {};

	for (size_t i = 0; i < stage->n_spells; i++) {
		size_t place = randombytes_uniform(i + 1);

		order[i] = order[place];
		order[place] = i;
	}

	shutdown_wait(-1, (TIME_PER_HELD - 1) * TAKE(experiment->overrun_ns, 0));
	for (size_t i = 0; i < stage->n_spells; i++) {
		double cost = NAN;

		if (shutdown_requested())
			return cli_fail("interrupted; nobody is held any longer");
		if (run_spell(experiment, stage, order[i], &cost) != EXIT_SUCCESS)
			return EXIT_FAILURE;
		/* A suspect that runs alone does harm if its own spell is the costlier. */
		costs[order[i]] = stage->is_alone ? 1 / cost : cost;
	}
	for (size_t i = 0; i < stage->n_suspects; i++)
		estimate_add_round(&stage->samples[i], costs[i], costs + stage->n_suspects,
				   stage->n_spells - stage->n_suspects);
	return EXIT_SUCCESS;
}

static bool has_suspects(const struct stage *stage)
{
	for (size_t i = 0; i < stage->n_suspects; i++)
		if (!freezer_problem(stage->suspects[i]->freezer))
			return true;
	return false;
}

/* Gives each suspect an estimate, or else its reason. */
static int run_stage(struct experiment *experiment, struct stage *stage, struct estimate *ret)
{
	/* The last stage, or another probe, may have held one of them until a moment ago. */
	experiment->overrun_ns += MAX_HELD_NS;
	for (uint64_t i = 0; i < stage->n_rounds && has_suspects(stage); i++)
		if (run_round(experiment, stage) != EXIT_SUCCESS)
			return EXIT_FAILURE;

	for (size_t i = 0; i < stage->n_suspects; i++) {
		const char *reason = freezer_problem(stage->suspects[i]->freezer);

		if (!reason && estimate_make(&stage->samples[i], stage->n_suspects, &ret[i]) < 0)
			reason = experiment->n_late > experiment->n_idle ? TOO_LATE : TOO_IDLE;
		stage->suspects[i]->reason = reason ? xstrdup(reason) : NULL;
	}
	return EXIT_SUCCESS;
}

static void stage_done(struct stage *stage)
{
	for (size_t i = 0; i < stage->n_suspects; i++)
		estimate_sample_done(&stage->samples[i]);
}

static int hold_each_alone(struct experiment *experiment)
{
	const struct probe *probe = experiment->probe;
	struct estimate estimates[PROBE_MAX_SUSPECTS] = {};
	CLEANUP(stage_done)
	struct stage stage = {
		.n_spells = spells_per_round(probe),
		.n_rounds = experiment_rounds(probe),
		.pause_ns = PAUSE_NS,
	};

	for (size_t i = 0; i < probe->n_suspects; i++)
		if (probe->suspects[i].freezer)
			stage.suspects[stage.n_suspects++] = &probe->suspects[i];
	if (run_stage(experiment, &stage, estimates) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	for (size_t i = 0; i < stage.n_suspects; i++)
		stage.suspects[i]->estimate = estimates[i];
	return EXIT_SUCCESS;
}

/* This only withdraws confirmations, and never that of the suspect that does most harm alone. */
static int run_each_alone(struct experiment *experiment)
{
	const struct probe *probe = experiment->probe;
	struct estimate estimates[PROBE_MAX_SUSPECTS] = {};
	CLEANUP(stage_done) struct stage stage = { .is_alone = true, .pause_ns = LONG_PAUSE_NS };
	uint64_t round_ns;
	double worst = 0;

	for (size_t i = 0; i < probe->n_suspects; i++)
		if (probe->suspects[i].estimate.is_confirmed)
			stage.suspects[stage.n_suspects++] = &probe->suspects[i];
	if (stage.n_suspects < 2)
		return EXIT_SUCCESS;
	stage.n_spells = stage.n_suspects + MIN_CONTROLS;
	round_ns = stage.n_spells * (HOLDER_SPELL_NS + LONG_PAUSE_NS);
	stage.n_rounds = max_u64(MIN_ROUNDS, probe->duration_ns / round_ns);

	fprintf(stderr,
		"%zu suspects slow it. To tell which do so alone, they will be frozen together,\n"
		"for a sixth of another %.0f s.\n",
		stage.n_suspects, (double)(stage.n_rounds * round_ns) / NS_PER_S);
	if (run_stage(experiment, &stage, estimates) != EXIT_SUCCESS)
		return EXIT_FAILURE;

	/* One for which this stage has no estimate keeps the first, and may be the worst. */
	for (size_t i = 0; i < stage.n_suspects; i++) {
		if (stage.suspects[i]->reason)
			estimates[i] = stage.suspects[i]->estimate;
		free(TAKE_PTR(stage.suspects[i]->reason));
		worst = fmax(worst, estimates[i].slowdown);
	}
	for (size_t i = 0; i < stage.n_suspects; i++)
		if (!estimates[i].is_confirmed && estimates[i].slowdown < worst)
			stage.suspects[i]->estimate = estimates[i];
	return EXIT_SUCCESS;
}

static void experiment_done(struct experiment *experiment)
{
	holder_stop(&experiment->holder);
	cgperf_query_free(experiment->query);
}

int experiment_run(struct probe *probe)
{
	CLEANUP(experiment_done)
	struct experiment experiment = {
		.probe = probe,
		.query = probe_query(probe->victim->cgroup, "counters"),
		.holder.fd = -1,
	};
	CLEANUP(freep)
	char *home = escape_undo(xstrdup(probe->status->response->status->root ?: "/"));
	int r, status;

	if (sodium_init() < 0)
		return cli_fail("cannot get random numbers");
	r = holder_start(&experiment.holder, &probe->freezers, home);
	if (r < 0)
		return cli_fail("cannot start the process that holds the suspects: %s",
				strerror(-r));

	shutdown_catch_signals();
	status = hold_each_alone(&experiment) ?: run_each_alone(&experiment);
	if (experiment.longest_ns > MAX_HELD_NS)
		cli_notice("the host delayed a thaw, so one spell lasted %ju ms",
			   (uintmax_t)(experiment.longest_ns / NS_PER_MS));
	return status;
}
