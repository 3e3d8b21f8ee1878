/* SPDX-License-Identifier: MIT */
/* Keeps a mark for each container that a subscriber knows, and accounts for those that exit. */
#include "daemon/monitor/subscription_cursor.h"

struct subscription_mark {
	struct container *container; /* a reference, which keeps its last record if it exits */
	uint64_t since_wall_ns;
	struct wait_segment *waits; /* is held; or NULL */
	UT_hash_handle hh;
	struct history_sample sample; /* comes last, for its counts */
};

static struct subscription_mark *find_mark(const struct subscription_cursor *cursor,
					   const struct container *container)
{
	struct subscription_mark *mark;

	HASH_FIND_PTR(cursor->marks, &container, mark);
	return mark;
}

static void remove_mark(struct subscription_cursor *cursor, struct subscription_mark *mark)
{
	HASH_DEL(cursor->marks, mark);
	wait_history_release(&measurements_of(mark->container)->waits, mark->waits);
	container_unref(mark->container);
	free(mark);
}

void subscription_cursor_done(struct subscription_cursor *cursor)
{
	while (cursor->marks)
		remove_mark(cursor, cursor->marks);
}

bool subscription_cursor_has_news(const struct subscription_cursor *cursor,
				  const struct container *container)
{
	const struct subscription_mark *mark = find_mark(cursor, container);
	const struct measurements *measurements = measurements_of(container);

	return !mark || mark->since_wall_ns != measurements->since_wall_ns ||
	       history_last(&measurements->history)->at_ns > mark->sample.at_ns ||
	       (mark->waits && wait_history_has_grown_since(mark->waits));
}

struct wait_segment *subscription_cursor_advance(struct subscription_cursor *cursor,
						 const struct snapshot_batch_entry *entry,
						 struct history_sample *ret_start)
{
	struct subscription_mark *mark = find_mark(cursor, entry->container);
	size_t size = measurements_of(entry->container)->history.sample_bytes;
	bool continues = mark && mark->since_wall_ns == entry->since_wall_ns;
	struct wait_segment *waits = wait_history_hold(continues ? mark->waits : entry->waits_from);

	memcpy(ret_start, continues ? &mark->sample : entry->window.start, size);
	if (entry->exited) {
		if (mark)
			remove_mark(cursor, mark);
		return waits;
	}

	if (!mark) {
		mark = xmalloc(offsetof(struct subscription_mark, sample) + size);
		mark->container = container_ref(entry->container);
		mark->waits = NULL;
		HASH_ADD_PTR(cursor->marks, container, mark);
	}
	mark->since_wall_ns = entry->since_wall_ns;
	memcpy(&mark->sample, entry->window.end, size);
	wait_history_release(&measurements_of(entry->container)->waits,
			     TAKE(mark->waits, wait_history_hold(entry->waits_to)));
	return waits;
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
	struct subscription_mark *mark, *next;

	HASH_ITER (hh, cursor->marks, mark, next) {
		struct container *container = mark->container;

		if (container->node || container_is_host(container) ||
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
