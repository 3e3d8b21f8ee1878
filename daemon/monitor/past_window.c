/* SPDX-License-Identifier: MIT */
/* Builds each row from the history alone, and so reads no file. */
#include "daemon/monitor/past_window.h"

#include "daemon/monitor/describe.h"
#include "daemon/monitor/runqueue.h"

struct past_window {
	uint64_t from_ns, to_ns;
	snapshot_message_sink *sink;
	void *context;
	struct deriver deriver;
	struct arena arena;
};

static void visit(struct past_window *past, const struct container *container)
{
	const struct measurements *measurements = measurements_of(container);
	const struct history *history = &measurements->history;
	Cgperf__V1__Container row = CGPERF__V1__CONTAINER__INIT;
	Cgperf__V1__Usage usage = CGPERF__V1__USAGE__INIT;
	union history_sample_buffer samples[2];
	struct history_sample *start = &samples[0].sample, *end = &samples[1].sample;
	const struct derive_window window = { start, end, container->count_error };

	if (history->started_ns > past->to_ns ||
	    (container->exited_ns && container->exited_ns <= past->from_ns))
		return;
	if (container->exited_ns && container->exited_ns <= past->to_ns)
		PROTO_SET(&row, exited, true);
	else if (history->last->at_ns <= past->from_ns &&
		 measurements->waits.at_ns < past->from_ns && !container_is_host(container))
		return;

	history_at(history, past->from_ns, start);
	if (row.exited)
		history_copy(history, measurements->exit_sample, end);
	else
		history_at(history, past->to_ns, end);
	describe_container(container, &past->arena, &row);
	PROTO_SET(&row, since_ns, measurements->since_wall_ns);
	PROTO_SET(&row, window_ns, saturating_sub(end->at_ns, start->at_ns));
	derive_counters(&past->deriver, &window, &past->arena, &row);
	row.usage = &usage;
	if (end->cpu.at_ns) {
		PROTO_SET(&usage, cpu_ns, end->cpu.total_ns);
		derive_cpus(&window, &row);
	}
	if (!past->deriver.info.wait_error && !container->count_error)
		row.runqueue =
			runqueue_message(&measurements->waits, past->from_ns,
					 row.exited ? UINT64_MAX : past->to_ns, &past->arena);
	past->sink(past->context, &row);
	arena_clear(&past->arena);
}

void past_window_visit(const struct snapshot_sources *sources, uint64_t from_ns, uint64_t to_ns,
		       snapshot_message_sink *sink, void *context)
{
	const struct container_table *table = discovery_table(sources->discovery);
	struct past_window past = { from_ns, to_ns, sink, context };
	const struct container *exited;

	deriver_init(&past.deriver, sources->measure->events,
		     engine_info(sources->measure->engine));
	visit(&past, sources->host);
	for (size_t i = 0; i < table->live.n; i++)
		visit(&past, table->live.items[i]);
	DL_FOREACH (table->exited, exited)
		visit(&past, exited);
	arena_done(&past.arena);
}
