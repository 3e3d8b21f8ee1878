/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/cursor.h"

#include "daemon/monitor/state.h"

struct mark {
	struct container *container; /* a reference, which keeps its last record if it exits */
	uint64_t since_wall_ns;
	uint64_t round; /* in which it was last selected */
	UT_hash_handle hh;
	struct sample sample; /* last, for its counts */
};

static struct mark *find_mark(const struct cursor *cursor, const struct container *container)
{
	struct mark *mark;

	HASH_FIND_PTR(cursor->marks, &container, mark);
	return mark;
}

static void remove_mark(struct cursor *cursor, struct mark *mark)
{
	HASH_DEL(cursor->marks, mark);
	container_unref(mark->container);
	free(mark);
}

void cursor_init(struct cursor *cursor, struct monitor *monitor, uint64_t interval_ns,
		 void (*on_due)(void *context), void *context)
{
	*cursor = (struct cursor){
		.monitor = monitor,
		.on_due = on_due,
		.context = context,
		.interval_ns = interval_ns,
		.exit_serial = monitor->table.last_exit_serial,
	};
	DL_APPEND(monitor->cursors, cursor);
}

void cursor_done(struct cursor *cursor)
{
	while (cursor->marks)
		remove_mark(cursor, cursor->marks);
	DL_DELETE(cursor->monitor->cursors, cursor);
}

void cursors_note_tick(struct monitor *monitor, uint64_t tick_ns)
{
	struct cursor *cursor;

	DL_FOREACH (monitor->cursors, cursor) {
		/* The nearest tick, since none comes exactly on time. */
		uint64_t wait_ns = max_u64(cursor->interval_ns, monitor->interval_ns) -
				   monitor->interval_ns / 2;

		if (!cursor->at_ns || saturating_sub(tick_ns, cursor->due_from_ns) < wait_ns)
			continue;
		cursor->due_from_ns = tick_ns;
		cursor->n_due++;
		cursor->on_due(cursor->context);
	}
}

bool cursors_await(const struct monitor *monitor, const struct container *exited)
{
	const struct cursor *cursor;

	DL_FOREACH (monitor->cursors, cursor)
		if (exited && cursor->exit_serial < exited->exit_serial)
			return true;
	return false;
}

/* How many exits after the cursor's, up to that serial, are no longer in the table. */
static uint64_t count_forgotten(const struct cursor *cursor, uint64_t exit_serial)
{
	uint64_t forgotten = exit_serial - cursor->exit_serial;
	const struct container *exited;

	DL_FOREACH (forgotten ? cursor->monitor->table.exited : NULL, exited)
		if (exited->exit_serial > cursor->exit_serial && exited->exit_serial <= exit_serial)
			forgotten--;
	return forgotten;
}

int cursor_add_exits(struct cursor *cursor, uint64_t exit_serial, struct selection *selection,
		     uint64_t *ret_forgotten)
{
	uint64_t forgotten = count_forgotten(cursor, exit_serial);
	struct mark *mark, *next;

	cursor->round++;
	for (size_t i = 0; i < selection->n; i++)
		if ((mark = find_mark(cursor, selection->items[i])))
			mark->round = cursor->round;

	HASH_ITER (hh, cursor->marks, mark, next) {
		struct container *container = mark->container;
		int r = 0;

		if (container->node || container_is_host(container) ||
		    container->exit_serial > exit_serial)
			continue;
		if (!container->exited_ns) { /* a reload has made it no container, or another */
			remove_mark(cursor, mark);
			continue;
		}

		if (!table_remembers(container))
			forgotten--;
		if (mark->round != cursor->round)
			r = selection_append(selection, container);
		if (r < 0)
			return r;
	}

	*ret_forgotten = forgotten;
	return 0;
}

uint64_t cursor_move(struct cursor *cursor, uint64_t at_ns, uint64_t exit_serial)
{
	cursor->due_from_ns = cursor->due_from_ns ?: at_ns;
	cursor->at_ns = at_ns;
	cursor->exit_serial = exit_serial;
	return saturating_sub(TAKE(cursor->n_due, 0), 1);
}

bool cursor_has_news(const struct cursor *cursor, const struct container *container)
{
	const struct mark *mark = find_mark(cursor, container);

	return !mark || mark->since_wall_ns != container->since_wall_ns ||
	       history_last(&container->history)->at_ns > mark->sample.at_ns;
}

void cursor_start(const struct cursor *cursor, const struct container *container,
		  struct sample *ret)
{
	const struct mark *mark = find_mark(cursor, container);

	if (mark && mark->since_wall_ns == container->since_wall_ns)
		memcpy(ret, &mark->sample, container->history.sample_bytes);
	else
		history_at(&container->history, 0, ret);
}

int cursor_mark(struct cursor *cursor, struct container *container, uint64_t since_wall_ns,
		const struct sample *end)
{
	size_t size = container->history.sample_bytes;
	struct mark *mark = find_mark(cursor, container);

	if (!mark) {
		mark = calloc(1, offsetof(struct mark, sample) + size);
		if (!mark)
			return -ENOMEM;
		mark->container = container;
		HASH_ADD_PTR(cursor->marks, container, mark);
		if (!HASH_ADDED(mark->hh)) {
			free(mark);
			return -ENOMEM;
		}
		container_ref(container);
	}

	mark->since_wall_ns = since_wall_ns;
	memcpy(&mark->sample, end, size);
	return 0;
}

void cursor_unmark(struct cursor *cursor, const struct container *container)
{
	struct mark *mark = find_mark(cursor, container);

	if (mark)
		remove_mark(cursor, mark);
}
