/* SPDX-License-Identifier: MIT */
/* Feeds perf records to the task table and the unwinder, and builds the profile at the end. */
#include "lib/profiler/profiler.h"

#include <sys/resource.h>

#include "lib/util/clock.h"

/* Records are read this often, so that a new process's files are opened while it still lives. */
#define POLL_INTERVAL_NS (50 * NS_PER_MS)
/* How often exited threads are forgotten and missing perf maps are looked for. */
#define GC_INTERVAL_NS NS_PER_S

/* Each distinct trace has one. Samples point to it at once, but it is named at the end. */
struct profiler_stack {
	struct profile_stack named;
	uint64_t n_samples;
};

struct profiler {
	struct profile_target *target;
	struct perf_sampler *sampler;
	struct binaries binaries;
	struct task_table tasks;
	struct profiler_stats stats;
	uint64_t start_ns, last_gc_ns;

	struct intern_entry *traces;
	struct arena arena;
	struct profile profile;
	struct unwind_trace trace;
};

DEFINE_CLEANUP(struct profiler *, profiler_free)

int profiler_new(struct profile_target *target, const struct perf_sampler_options *sampling,
		 struct problem *why, struct profiler **ret)
{
	CLEANUP(profiler_freep) struct profiler *profiler = xcalloc(1, sizeof(*profiler));
	struct rlimit files;
	int r;

	profiler->target = target;
	profiler->tasks.binaries = &profiler->binaries;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	binaries_init(&profiler->binaries, sampling->stack_kib > 0);
	r = perf_sampler_new(target, sampling, why, &profiler->stats.sampler, &profiler->sampler);
	if (r < 0)
		return r;

	r = profile_target_list_threads(target);
	if (r < 0)
		return problem_set(why, r, "cannot list the processes: %s", strerror(-r));
	if (target->n_threads == 0 && target->has_foreign)
		return problem_set(
			why, -EPERM,
			"its processes are outside this pid namespace; run in the host's");

	for (size_t i = 0; i < target->n_threads; i++)
		task_table_thread(&profiler->tasks, target->threads[i].pid, target->threads[i].tid);

	*ret = TAKE_PTR(profiler);
	return 0;
}

void profiler_free(struct profiler *profiler)
{
	if (!profiler)
		return;
	perf_sampler_free(profiler->sampler);
	task_table_done(&profiler->tasks);
	binaries_done(&profiler->binaries);
	profile_done(&profiler->profile);
	arena_done(&profiler->arena);
	free(profiler);
}

void profiler_start(struct profiler *profiler)
{
	/* Changes since the threads were listed have no records, so read /proc again. */
	profiler->tasks.epoch++;
	profiler->start_ns = monotonic_ns();
	perf_sampler_enable(profiler->sampler, true);
}

static bool belongs_to_target(struct profiler *profiler, const struct perf_record *record)
{
	/* This is the idle task, one outside this pid namespace, or one that was just reaped. */
	if (record->pid == 0 || record->pid == UINT32_MAX || record->tid == UINT32_MAX) {
		profiler->stats.foreign += record->sample.in_user_mode;
		return false;
	}
	return profile_target_owns(profiler->target, record->pid, record->sample.cgroup_id,
				   record->sample.in_user_mode);
}

static void keep_sample(struct profiler *profiler, const struct perf_record *record,
			const struct task_thread *thread)
{
	size_t key_bytes =
		offsetof(struct unwind_trace, sites) + profiler->trace.n * sizeof(void *);
	struct profiler_stack *stack = intern(&profiler->traces, &profiler->arena, &profiler->trace,
					      key_bytes, sizeof(*stack), NULL)
					       ->value;
	const struct profile_sample sample = { record->time_ns, record->sample.period, record->pid,
					       record->tid,	record->cpu,	       thread->name,
					       &stack->named };

	profile_add_sample(&profiler->profile, &sample);
	stack->n_samples++;
	profiler->stats.taken++;
}

static void handle_sample(struct profiler *profiler, const struct perf_record *record)
{
	size_t event_set = perf_sampler_event_set(profiler->sampler, record->sample.event_id);
	struct task_thread *thread;

	if (!belongs_to_target(profiler, record))
		return;

	/* A thread with two sets of events would otherwise be counted twice. */
	thread = task_table_thread(&profiler->tasks, record->pid, record->tid);
	if (event_set < thread->event_set)
		return;
	thread->event_set = event_set;

	unwind_sample(&profiler->tasks, thread->process, &record->sample,
		      profiler->stats.sampler.max_chain, &profiler->trace);
	keep_sample(profiler, record, thread);
}

static void handle_records(struct profiler *profiler, uint64_t until_ns)
{
	struct perf_record record = {};

	while (perf_sampler_next(profiler->sampler, until_ns, &record)) {
		if (record.type == PERF_RECORD_SAMPLE) {
			handle_sample(profiler, &record);
		} else if (record.type == PERF_RECORD_LOST) {
			profiler->stats.lost += record.n_lost;
			profiler->tasks.epoch++;
		} else if (record.type == PERF_RECORD_THROTTLE) {
			profiler->stats.throttled = true;
		} else {
			task_table_apply(&profiler->tasks, &record);
		}
	}
}

void profiler_poll(struct profiler *profiler, int fd, uint64_t deadline_ns)
{
	uint64_t left_ns = saturating_sub(deadline_ns, monotonic_ns()), now_ns;

	perf_sampler_wait(profiler->sampler, fd, min_u64(POLL_INTERVAL_NS, left_ns));
	now_ns = monotonic_ns();
	if (now_ns >= deadline_ns)
		perf_sampler_enable(profiler->sampler, false);
	handle_records(profiler, now_ns);

	if (now_ns - profiler->last_gc_ns >= GC_INTERVAL_NS) {
		task_table_reap(&profiler->tasks, TAKE(profiler->last_gc_ns, now_ns));
		binaries_find_perf_maps(&profiler->binaries);
	}
}

static void add_stack(struct profiler *profiler, const struct intern_entry *entry)
{
	static const struct profile_frame truncated = { .function = PROFILER_TRUNCATED_FRAME };
	const struct profile_frame *frames[UNWIND_MAX_FRAMES + 1];
	const struct unwind_trace *trace = memcpy(&profiler->trace, entry->key, entry->hh.keylen);
	struct profiler_stack *stack = entry->value;
	size_t n;

	for (n = 0; n < trace->n; n++)
		frames[n] = trace->sites[n]->frame;
	if (!diagnosis_add(&profiler->stats.diagnosis, &profiler->stats.sampler, trace,
			   stack->n_samples))
		frames[n++] = profile_add_frame(&profiler->profile, &truncated);
	stack->named = *profile_add_stack(&profiler->profile, frames, n);
}

const struct profile *profiler_finish(struct profiler *profiler, const char *title)
{
	struct profiler_stats *stats = &profiler->stats;
	struct profile *profile = &profiler->profile;
	uint64_t lost;

	perf_sampler_enable(profiler->sampler, false);
	profile->duration_ns = stats->duration_ns = monotonic_ns() - profiler->start_ns;
	handle_records(profiler, UINT64_MAX);
	stats->kernel_hidden = !binaries_symbolize(&profiler->binaries, profile);
	for (const struct intern_entry *entry = profiler->traces; entry; entry = entry->hh.next)
		add_stack(profiler, entry);

	perf_sampler_count(profiler->sampler, &lost, &stats->expected);
	stats->lost = max_u64(stats->lost, lost);
	stats->out_of_descriptors = profiler->binaries.out_of_descriptors;
	profile->target = title;
	profile->event = stats->sampler.event;
	profile->start_ns = wall_ns_at(profiler->start_ns);
	profile->n_lost = stats->lost;
	profile->n_truncated = stats->taken - stats->diagnosis.ends[END_COMPLETE];
	return profile;
}

bool profiler_target_is_gone(struct profiler *profiler)
{
	return perf_sampler_target_is_gone(profiler->sampler);
}

const struct profiler_stats *profiler_get_stats(const struct profiler *profiler)
{
	return &profiler->stats;
}
