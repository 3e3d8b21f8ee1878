/* SPDX-License-Identifier: MIT */
/* Gathers shares of waiting, joins the equal ones by sorting, and words their causes. */
#include "client/cgperf/common/shares.h"

#include "client/cgperf/common/columns.h"
#include "lib/detector/summary.h"

/* However little room there is, a name keeps enough to be recognized. */
#define MIN_NAME_WIDTH 12

static void append(struct shares *shares, Cgperf__V1__Share share)
{
	if (share.delta_ns == 0)
		return;
	shares->items[shares->n++] = share;
	shares->sum_ns += share.delta_ns;
}

void shares_add(struct shares *shares, const Cgperf__V1__Runqueue *runqueue)
{
	uint64_t jobs_ns = 0;

	if (!runqueue || runqueue->n_shares == 0)
		return;
	shares->items =
		xreallocarray(shares->items, shares->n + runqueue->n_shares + runqueue->n_jobs,
			      sizeof(*shares->items));
	for (size_t i = 0; i < runqueue->n_jobs; i++) {
		Cgperf__V1__Share share = *runqueue->jobs[i];

		share.cause = CAUSE(NEIGHBOUR);
		jobs_ns += share.delta_ns;
		append(shares, share);
	}
	for (size_t i = 0; i < runqueue->n_shares; i++) {
		Cgperf__V1__Share share = *runqueue->shares[i];

		if (share.has_cause && share.cause == CAUSE(UNKNOWN))
			share.delta_ns = saturating_sub(share.delta_ns, jobs_ns);
		append(shares, share);
	}
}

static int by_cause(const void *left, const void *right)
{
	const Cgperf__V1__Share *a = left, *b = right;

	if (a->cause != b->cause)
		return a->cause < b->cause ? -1 : 1;
	return strcmp(a->id ?: "", b->id ?: "") ?: a->id ? 0 : strcmp(a->job ?: "", b->job ?: "");
}

static int largest_first(const void *left, const void *right)
{
	const Cgperf__V1__Share *a = left, *b = right;

	return (a->delta_ns < b->delta_ns) - (a->delta_ns > b->delta_ns) ?: by_cause(a, b);
}

void shares_sort(struct shares *shares)
{
	Cgperf__V1__Share *last = shares->items;

	if (shares->n == 0)
		return;
	qsort(shares->items, shares->n, sizeof(*last), by_cause);
	for (size_t i = 1; i < shares->n; i++)
		if (by_cause(last, &shares->items[i]) == 0)
			last->delta_ns += shares->items[i].delta_ns;
		else
			*++last = shares->items[i];
	shares->n = last + 1 - shares->items;
	qsort(shares->items, shares->n, sizeof(*last), largest_first);
}

void shares_done(struct shares *shares)
{
	free(shares->items);
}

struct short_text shares_percent(const struct shares *shares, uint64_t part_ns)
{
	double percent = 100 * (double)part_ns / (double)max_u64(shares->sum_ns, 1);
	struct short_text out = { "<1%" };

	if (percent >= 1)
		snprintf(out.text, sizeof(out.text), "%.0f%%", percent);
	return out;
}

char *shares_name(const char *lead, const char *name, const char *id, size_t width)
{
	CLEANUP(freep) char *title = column_title(name, id ?: "");
	CLEANUP(freep) char *word = summary_escape(title);

	width = max_u64(saturating_sub(width, strlen(lead)), MIN_NAME_WIDTH);
	free(TAKE(word, text_shorten(word, width)));
	return xasprintf("%s%s", lead, word);
}

char *shares_describe(const struct shares *shares, size_t i, size_t width)
{
	static const char *const phrases[] = {
		[CAUSE(NEIGHBOUR)] = "behind other containers",
		[CAUSE(OWN_LOAD)] = "behind its own tasks",
		[CAUSE(OWN_QUOTA)] = "on its own quota",
		[CAUSE(ANCESTOR_QUOTA)] = "on a pod's or parent's quota",
		[CAUSE(OUTSIDE_LOAD)] = "behind load outside containers",
		[CAUSE(IDLE_CPU)] = "for an idle CPU to wake",
	};
	const Cgperf__V1__Share *share = &shares->items[i];

	if (shares->of_host && share->cause == CAUSE(OWN_LOAD))
		return xstrdup("behind tasks of the same container");
	/* A newer daemon may give a cause that is not in the table. */
	if (share->cause != CAUSE(NEIGHBOUR) || (!share->id && !share->job))
		return xstrdup(
			((size_t)share->cause < ARRAY_SIZE(phrases) ? phrases[share->cause] : NULL) ?:
				"for no known reason");

	return share->id ? shares_name("behind ", share->name, share->id, width) :
			   shares_name("behind containers of ", share->job, NULL, width);
}
