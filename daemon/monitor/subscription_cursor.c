/* SPDX-License-Identifier: MIT */
/* Keeps a mark for each container that a subscriber knows, and accounts for those that exit. */
#include "daemon/monitor/subscription_cursor.h"

#include "lib/util/prefetch.h"

/*
 * Reading a container's files takes about 50 µs, which is more than many run for. So running is
 * news only from this part of the time on, or once it adds up to so much that the detector would
 * take it for a burst. Waiting needs ten times as much, since the least is not harm.
 */
#define NEWS_TIME_DIVISOR 1000
#define NEWS_MAX_RUN_NS (50 * NS_PER_MS)
#define NEWS_WAIT_RATIO 10

struct subscription_mark {
	struct container *container; /* a reference, which keeps its last record if it exits */
	uint64_t serial;
	uint64_t waited_ns;
	uint32_t stalls;
	struct history_sample sample; /* comes last, for its counts */
};

static struct subscription_mark *find_mark(const struct subscription_cursor *cursor,
					   const struct container *container)
{
	uint32_t number = measurements_of(container)->history.number;

	return number < cursor->capacity ? cursor->marks[number] : NULL;
}

static struct subscription_mark *add_mark(struct subscription_cursor *cursor,
					  struct container *container)
{
	const struct measurements *measurements = measurements_of(container);
	struct subscription_mark *mark = xmalloc(offsetof(struct subscription_mark, sample) +
						 measurements->history.store->sample_bytes);

	cursor->marks =
		xgrow_zeroed(cursor->marks, &cursor->capacity, measurements->history.number + 1,
			     sizeof(struct subscription_mark *));
	mark->container = container_ref(container);
	cursor->n_marks++;
	return cursor->marks[measurements->history.number] = mark;
}

static void remove_mark(struct subscription_cursor *cursor, struct subscription_mark *mark)
{
	cursor->marks[measurements_of(mark->container)->history.number] = NULL;
	cursor->n_marks--;
	container_unref(mark->container);
	free(mark);
}

void subscription_cursor_done(struct subscription_cursor *cursor)
{
	for (size_t i = 0; i < cursor->capacity; i++)
		if (cursor->marks[i])
			remove_mark(cursor, cursor->marks[i]);
	free(cursor->marks);
	timeline_release(cursor->timeline, cursor->instant_ns);
}

void subscription_cursor_hold(struct subscription_cursor *cursor, uint64_t instant_ns)
{
	timeline_hold(cursor->timeline, instant_ns);
	timeline_release(cursor->timeline, TAKE(cursor->instant_ns, instant_ns));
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
		return waited_ns > 0 || measurements->history.last->at_ns > mark->sample.at_ns;

	least_ns =
		min_u64((measurements->source->instant_ns - mark->sample.at_ns) / NEWS_TIME_DIVISOR,
			NEWS_MAX_RUN_NS);
	return measurements->cpu_before_ns + container->totals->cpu_ns >
		       mark->sample.cpu.total_ns + least_ns ||
	       waited_ns > NEWS_WAIT_RATIO * least_ns || container->totals->stalls != mark->stalls;
}

bool subscription_cursor_advance(struct subscription_cursor *cursor,
				 const struct snapshot_batch_entry *entry,
				 struct history_sample *ret_start)
{
	struct container *container = entry->container;
	struct subscription_mark *mark = find_mark(cursor, container);
	size_t size = measurements_of(container)->history.store->sample_bytes;
	bool continues = mark && mark->serial == entry->serial;

	if (continues)
		memcpy(ret_start, &mark->sample, size);
	if (entry->exited) {
		if (mark)
			remove_mark(cursor, mark);
		return continues;
	}

	mark = mark ?: add_mark(cursor, container);
	mark->serial = entry->serial;
	mark->waited_ns = measurements_of(container)->waits.total_ns;
	mark->stalls = container->totals ? container->totals->stalls : 0;
	memcpy(&mark->sample, entry->window.end, size);
	cursor->n_advanced += container->node || container_is_host(container);
	return continues;
}

void subscription_cursor_prefetch(const struct subscription_cursor *cursor,
				  const struct snapshot_batch_entry *entry)
{
	prefetch(find_mark(cursor, entry->container),
		 offsetof(struct subscription_mark, sample) +
			 measurements_of(entry->container)->history.store->sample_bytes);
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
		struct subscription_mark *mark = cursor->marks[i];
		struct container *container = mark ? mark->container : NULL;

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
