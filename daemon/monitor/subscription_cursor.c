/* SPDX-License-Identifier: MIT */
/* Keeps a mark for each container that a subscriber knows, and accounts for those that exit. */
#include "daemon/monitor/subscription_cursor.h"

/*
 * Reading a container's files takes about 50 µs, which is more than many run for. So running is
 * news only from this part of the time on, or once it adds up to so much that the detector would
 * take it for a burst. Waiting needs ten times as much, since the least is not harm.
 */
#define NEWS_TIME_DIVISOR 1000
#define NEWS_MAX_RUN_NS (50 * NS_PER_MS)
#define NEWS_WAIT_RATIO 10

/* What was last sent of a container. It is zeroed if nothing was. */
struct subscription_mark {
	struct container *container;   /* a reference, which keeps its last record if it exits */
	struct history_sample *sample; /* NULL if it is the history's, at the cursor's instant */
	uint64_t serial;
	uint64_t at_ns, cpu_ns, waited_ns;
	uint32_t stalls;
};

static struct subscription_mark *find_mark(const struct subscription_cursor *cursor,
					   const struct container *container)
{
	uint32_t number = measurements_of(container)->history.number;

	return number < cursor->capacity && cursor->marks[number].container ?
		       &cursor->marks[number] :
		       NULL;
}

static struct subscription_mark *add_mark(struct subscription_cursor *cursor,
					  struct container *container)
{
	uint32_t number = measurements_of(container)->history.number;

	cursor->marks =
		xgrow_zeroed(cursor->marks, &cursor->capacity, number + 1, sizeof(*cursor->marks));
	cursor->marks[number].container = container_ref(container);
	cursor->n_marks++;
	return &cursor->marks[number];
}

static void remove_mark(struct subscription_cursor *cursor, struct subscription_mark *mark)
{
	cursor->n_marks--;
	container_unref(mark->container);
	free(TAKE(*mark, (struct subscription_mark){}).sample);
}

/* Gives a mark room for a sample of its own, and returns that. */
static struct history_sample *own_sample(struct subscription_mark *mark)
{
	return mark->sample = mark->sample ?:
					     xmalloc(measurements_of(mark->container)
							     ->history.store->sample_bytes);
}

void subscription_cursor_init(struct subscription_cursor *cursor,
			      const struct snapshot_sources *sources,
			      const Cgperf__V1__Resume *resume)
{
	struct timeline *timeline = &sources->measure->timeline;
	uint64_t last_exit_serial = discovery_table(sources->discovery)->last_exit_serial;
	size_t i = 0;

	*cursor = (struct subscription_cursor){ timeline };
	if (!resume) {
		cursor->exit_serial = last_exit_serial;
		return;
	}

	/* All totals have started over, so the subscriber has had nothing of what there is. */
	if (resume->since_ns != measurements_of(sources->host)->since_wall_ns)
		return;

	cursor->exit_serial = min_u64(resume->exits, last_exit_serial);
	while (i < timeline->n && timeline->ticks_ns[i] < resume->monotonic_ns)
		i++;
	if (i < timeline->n)
		subscription_cursor_hold(cursor, timeline->ticks_ns[i]);
	cursor->resumed_ns = resume->monotonic_ns;
}

void subscription_cursor_done(struct subscription_cursor *cursor)
{
	for (size_t i = 0; i < cursor->capacity; i++)
		if (cursor->marks[i].container)
			remove_mark(cursor, &cursor->marks[i]);
	free(cursor->marks);
	timeline_release(cursor->timeline, cursor->instant_ns);
}

void subscription_cursor_hold(struct subscription_cursor *cursor, uint64_t instant_ns)
{
	timeline_hold(cursor->timeline, instant_ns);
	timeline_release(cursor->timeline, TAKE(cursor->instant_ns, instant_ns));
	cursor->resumed_ns = 0;
}

bool subscription_cursor_has_news(const struct subscription_cursor *cursor,
				  const struct container *container)
{
	const struct subscription_mark *mark = find_mark(cursor, container);
	const struct measurements *measurements = measurements_of(container);
	uint64_t least_ns, waited_ns;

	if (!mark || mark->serial != measurements->serial)
		return true;
	waited_ns = measurements->waits.total_ns - mark->waited_ns;
	if (measurements->cpu_from_files)
		return waited_ns > 0 || measurements->history.last->at_ns > mark->at_ns;

	least_ns = min_u64((measurements->source->instant_ns - mark->at_ns) / NEWS_TIME_DIVISOR,
			   NEWS_MAX_RUN_NS);
	return measurements->history.last->cpu.total_ns > mark->cpu_ns + least_ns ||
	       waited_ns > NEWS_WAIT_RATIO * least_ns || measurements->stalls != mark->stalls;
}

/* Gives the start of a first window after a break. Returns false if counting began after that. */
static bool resume_window(const struct subscription_cursor *cursor, const struct history *history,
			  const struct history_sample *end, struct history_sample *ret_start)
{
	if (history->first->at_ns >= cursor->resumed_ns)
		return false;
	if (cursor->instant_ns && cursor->instant_ns < end->at_ns)
		history_at(history, cursor->instant_ns, ret_start);
	else
		history_copy(history, end, ret_start);
	return true;
}

bool subscription_cursor_advance(struct subscription_cursor *cursor,
				 const struct snapshot_batch_entry *entry,
				 const struct history_sample *end, struct history_sample *ret_start)
{
	struct container *container = entry->container;
	const struct measurements *measurements = measurements_of(container);
	struct subscription_mark *mark = find_mark(cursor, container);
	bool continues = mark && mark->serial == measurements->serial;

	if (continues && mark->sample)
		history_copy(&measurements->history, mark->sample, ret_start);
	else if (continues)
		history_at(&measurements->history, mark->at_ns, ret_start);
	else
		continues = resume_window(cursor, &measurements->history, end, ret_start);
	if (entry->exited) {
		if (mark)
			remove_mark(cursor, mark);
		return continues;
	}

	mark = mark ?: add_mark(cursor, container);
	mark->serial = measurements->serial;
	mark->at_ns = end->at_ns;
	mark->cpu_ns = end->cpu.total_ns;
	mark->waited_ns = measurements->waits.total_ns;
	mark->stalls = measurements->stalls;
	if (entry->end)
		history_copy(&measurements->history, end, own_sample(mark));
	else if (mark->sample)
		free(TAKE_PTR(mark->sample));
	cursor->n_advanced += container->node || container_is_host(container);
	return continues;
}

/* Counts the exits between the two serials that the table still has, or that the batch has. */
static uint64_t count_known_exits(uint64_t after, const struct snapshot_readings *readings,
				  const struct container_table *table)
{
	const struct container *exited;
	uint64_t n = 0;

	if (after == readings->exit_serial)
		return 0;
	DL_FOREACH (table->exited, exited)
		n += exited->exit_serial > after && exited->exit_serial <= readings->exit_serial;
	for (size_t i = 0; i < readings->n_entries; i++) {
		exited = readings->entries[i].container;
		n += readings->entries[i].exited && exited->exit_serial > after &&
		     !container_table_remembers(exited);
	}
	return n;
}

uint64_t subscription_cursor_finish(struct subscription_cursor *cursor,
				    const struct snapshot_readings *readings,
				    const struct container_table *table,
				    struct container_array *ret_unsent)
{
	uint64_t after = TAKE(cursor->exit_serial, readings->exit_serial);
	uint64_t n_known = count_known_exits(after, readings, table);
	bool has_sent_all = TAKE(cursor->n_advanced, 0) == cursor->n_marks;

	for (size_t i = 0; !has_sent_all && i < cursor->capacity; i++) {
		struct subscription_mark *mark = &cursor->marks[i];
		struct container *container = mark->container;

		/* The history is about to forget the instant of one that was left out. */
		if (container && !mark->sample && mark->at_ns == cursor->instant_ns)
			history_at(&measurements_of(container)->history, mark->at_ns,
				   own_sample(mark));
		if (!container || container->node || container_is_host(container) ||
		    container->exit_serial > readings->exit_serial)
			continue;
		if (container->exited_ns) {
			container_array_add(ret_unsent, container);
			n_known += !container_table_remembers(container);
		} else { /* A reload has made it another container, or none. */
			remove_mark(cursor, mark);
		}
	}
	return readings->exit_serial - after - n_known;
}
