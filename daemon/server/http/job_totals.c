/* SPDX-License-Identifier: MIT */
/*
 * Credits a job with what each of its containers has done since it was last credited. That happens
 * at a scrape and when a container's totals end, so a tick costs nothing more.
 */
#include "daemon/server/http/job_totals.h"

#include <assert.h>

#include "daemon/monitor/describe.h"

/* These bound the number of series. A namespace can have a job for each container of a node. */
#define MAX_JOBS 1024
#define MAX_JOBS_OF_OWNER 256

/* A job that has done nothing for so long has been scraped, and can make room for another. */
#define MIN_IDLE_NS (600 * NS_PER_S)
/* A job that runs daily keeps its series. */
#define MAX_IDLE_NS (25 * 3600 * NS_PER_S)

/* A container's names and last waits can come after its exit, so this many wait for a scrape. */
#define MAX_PENDING_EXITS DISCOVERY_MAX_EXITED

/* What has been credited of one container. */
struct job_totals_credit {
	uint64_t serial; /* of its totals; with another, nothing has been */
	struct job_totals_work work;
};

struct job_totals {
	const struct snapshot_sources *sources;
	struct job_totals_row rest;  /* has no job */
	struct job_totals_row *rows; /* the one that has been idle longest comes first */
	struct job_totals_row *by_job;
	struct tenant_quota owners;

	struct job_totals_credit *credits; /* by the containers' numbers */
	size_t credits_capacity;

	/* A ring of exited containers, with references, that have yet to be credited. */
	struct container *exits[MAX_PENDING_EXITS];
	size_t next_exit;
};

static void remove_row(struct job_totals *totals, struct job_totals_row *row)
{
	assert(totals->rows && totals->by_job);
	DL_DELETE(totals->rows, row);
	HASH_DEL(totals->by_job, row);
	tenant_quota_remove(&totals->owners, &row->quota);
	free(row->job);
	free(row);
}

static bool make_room(struct job_totals *totals, const char *owner, uint64_t now_ns)
{
	struct job_totals_row *idlest = totals->rows;

	if (tenant_quota_held(&totals->owners, owner) == MAX_JOBS_OF_OWNER)
		idlest = CONTAINER_OF(tenant_quota_own_victim(&totals->owners, owner),
				      struct job_totals_row, quota);
	else if (HASH_COUNT(totals->by_job) < MAX_JOBS)
		return true;
	if (now_ns < idlest->worked_ns + MIN_IDLE_NS)
		return false;
	remove_row(totals, idlest);
	return true;
}

/* Returns the row that a container's work goes to, and notes that it has worked. */
static struct job_totals_row *take_row(struct job_totals *totals, const struct container *container,
				       uint64_t now_ns)
{
	CLEANUP(arena_done) struct arena arena = {};
	const char *job = describe_job(container, &arena);
	struct job_totals_row *row;

	if (!job)
		return &totals->rest;
	HASH_FIND_STR(totals->by_job, job, row);
	if (row) {
		DL_DELETE(totals->rows, row);
		tenant_quota_touch(&row->quota);
	} else {
		CLEANUP(freep) char *owner = tenant_quota_owner(container->tenant, job);

		if (!make_room(totals, owner, now_ns))
			return &totals->rest;
		row = xcalloc(1, sizeof(*row));
		row->job = xstrdup(job);
		HASH_ADD_KEYPTR(hh, totals->by_job, row->job, strlen(row->job), row);
		tenant_quota_add(&totals->owners, &row->quota, owner);
	}
	DL_APPEND(totals->rows, row);
	row->worked_ns = now_ns;
	return row;
}

static bool advance(uint64_t total, uint64_t *credited, uint64_t *ret_growth)
{
	*ret_growth = saturating_sub(total, *credited);
	*credited += *ret_growth;
	return *ret_growth > 0;
}

/* Gives the work up to a sample that is not credited yet, and takes it as credited. */
static bool take_growth(struct job_totals *totals, const struct container *container,
			const struct history_sample *sample, struct job_totals_work *ret)
{
	const struct measurements *measurements = measurements_of(container);
	const struct history *history = &measurements->history;
	/* With some engines, the CPU time of a cgroup that is gone is that of the last tick. */
	uint64_t cpu_ns = max_u64(sample->cpu.total_ns, history->last->cpu.total_ns);
	struct job_totals_credit *credit;
	bool has_grown;

	totals->credits = xgrow_zeroed(totals->credits, &totals->credits_capacity,
				       history->number + 1, sizeof(*totals->credits));
	credit = &totals->credits[history->number];
	if (credit->serial != measurements->serial)
		*credit = (struct job_totals_credit){ measurements->serial,
						      .work.cpu_ns = history->first->cpu.total_ns };

	has_grown = advance(cpu_ns, &credit->work.cpu_ns, &ret->cpu_ns);
	has_grown |= advance(measurements->waits.total_ns, &credit->work.wait_ns, &ret->wait_ns);
	for (size_t i = 0; i < totals->sources->measure->events->n; i++)
		has_grown |=
			advance(sample->counts[i].value, &credit->work.counts[i], &ret->counts[i]);
	return has_grown;
}

static void credit_job(struct job_totals *totals, const struct container *container,
		       uint64_t now_ns)
{
	const struct measurements *measurements = measurements_of(container);
	struct job_totals_work growth = {}, *work;

	/* Its parent's totals include its own. */
	if (container->parent ||
	    !take_growth(totals, container, measurements->exit_sample ?: measurements->history.last,
			 &growth))
		return;
	work = &take_row(totals, container, now_ns)->work;
	work->cpu_ns += growth.cpu_ns;
	work->wait_ns += growth.wait_ns;
	for (size_t i = 0; i < totals->sources->measure->events->n; i++)
		work->counts[i] += growth.counts[i];
}

static void credit_exit(struct job_totals *totals, size_t i, uint64_t now_ns)
{
	CLEANUP(container_unrefp) struct container *container = TAKE_PTR(totals->exits[i]);

	if (container)
		credit_job(totals, container, now_ns);
}

static void on_totals_end(void *context, struct container *container)
{
	struct job_totals *totals = context;
	size_t i = totals->next_exit;

	if (!measurements_of(container)->exit_sample) {
		credit_job(totals, container, monotonic_ns());
		return;
	}
	credit_exit(totals, i, monotonic_ns());
	totals->exits[i] = container_ref(container);
	totals->next_exit = (i + 1) % MAX_PENDING_EXITS;
}

const struct job_totals_row *job_totals_update(struct job_totals *totals, uint64_t now_ns)
{
	const struct container_array *live = &discovery_table(totals->sources->discovery)->live;

	for (size_t i = 0; i < MAX_PENDING_EXITS; i++)
		credit_exit(totals, i, now_ns);
	for (size_t i = 0; i < live->n; i++)
		credit_job(totals, live->items[i], now_ns);
	while (totals->rows && now_ns >= totals->rows->worked_ns + MAX_IDLE_NS)
		remove_row(totals, totals->rows);
	totals->rest.next = totals->rows;
	return &totals->rest;
}

struct job_totals *job_totals_new(const struct snapshot_sources *sources)
{
	const struct container_array *live = &discovery_table(sources->discovery)->live;
	struct job_totals *totals = xcalloc(1, sizeof(*totals));
	struct job_totals_work ignored;

	totals->sources = sources;
	sources->measure->on_totals_end = on_totals_end;
	sources->measure->totals_end_context = totals;

	/* Prometheus would take totals that went on over a restart for new work. */
	for (size_t i = 0; i < live->n; i++) {
		const struct measurements *measurements = measurements_of(live->items[i]);
		union history_sample_buffer at_start;

		if (!measurements->carried)
			continue;
		history_at(&measurements->history, sources->measure->timeline.ticks_ns[0],
			   &at_start.sample);
		take_growth(totals, live->items[i], &at_start.sample, &ignored);
	}
	return totals;
}

void job_totals_free(struct job_totals *totals)
{
	totals->sources->measure->on_totals_end = NULL;
	for (size_t i = 0; i < MAX_PENDING_EXITS; i++)
		container_unref(totals->exits[i]);
	while (totals->rows)
		remove_row(totals, totals->rows);
	free(totals->credits);
	free(totals);
}
