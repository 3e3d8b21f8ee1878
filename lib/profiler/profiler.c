/* SPDX-License-Identifier: MIT */
#include "lib/profiler/profiler.h"

#include <sys/resource.h>

#include "lib/util/clock.h"

/* A new process's files are best opened while it lives. */
#define LOOK_EVERY_NS (50 * NS_PER_MS)
#define TIDY_EVERY_NS NS_PER_S

/* What becomes of a distinct trace. */
struct outcome {
	size_t n_sites;
	uint64_t n_samples;
	const struct profile_stack *stack;
};

struct profiler_sample {
	struct profile_sample sample;
	const struct outcome *outcome;
	struct profiler_sample *next;
};

struct profiler {
	struct profile_target *target;
	struct perf_sampler *sampler;
	struct binaries binaries;
	struct task_table tasks;
	struct profiler_stats stats;
	uint64_t start_ns, tidied_ns;

	struct intern_entry *traces, *thread_names;
	struct profiler_sample *samples, **samples_end;
	struct arena arena;
	struct unwind_trace trace;
};

DEFINE_CLEANUP(struct profiler *, profiler_free)

static int read_process(void *tasks, uint32_t pid)
{
	return tasks_read(tasks, pid);
}

int profiler_new(struct profile_target *target, const struct perf_sampler_options *sampling,
		 struct problem *why, struct profiler **ret)
{
	CLEANUP(profiler_freep) struct profiler *profiler = calloc(1, sizeof(*profiler));
	struct rlimit files;
	int r;

	if (!profiler)
		return problem_set(why, -ENOMEM, "out of memory");
	profiler->target = target;
	profiler->tasks.binaries = &profiler->binaries;
	profiler->samples_end = &profiler->samples;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	r = perf_sampler_new(target, sampling, why, &profiler->sampler);
	if (r < 0)
		return r;

	r = binaries_init(&profiler->binaries, sampling->stack_kib > 0) ?:
		    profile_target_visit_threads(target, read_process, &profiler->tasks);
	if (r < 0)
		return problem_set(why, r, "cannot list the processes: %s", strerror(-r));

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
	intern_done(&profiler->traces);
	intern_done(&profiler->thread_names);
	arena_done(&profiler->arena);
	free(profiler);
}

void profiler_start(struct profiler *profiler)
{
	/* Nothing was reported between the listing and now. */
	profiler->tasks.epoch++;
	profiler->start_ns = monotonic_ns();
	perf_sampler_enable(profiler->sampler, true);
}

static bool is_the_targets(struct profiler *profiler, const struct perf_record *record)
{
	/* The idle task, one outside this pid namespace, or one that has just been reaped. */
	if (record->pid == 0 || record->pid == UINT32_MAX || record->tid == UINT32_MAX) {
		profiler->stats.foreign += record->sample.in_user_mode;
		return false;
	}
	return profile_target_owns(profiler->target, record->pid, record->sample.cgroup_id,
				   record->sample.in_user_mode);
}

static int keep_sample(struct profiler *profiler, const struct perf_record *record,
		       const struct task_thread *thread, size_t n_sites)
{
	size_t key_bytes =
		offsetof(struct unwind_trace, sites) + n_sites * sizeof(struct binary_site *);
	struct arena *arena = &profiler->arena;
	struct intern_entry *trace, *name;
	struct profiler_sample *kept;
	struct outcome *outcome;

	trace = intern(&profiler->traces, arena, &profiler->trace, key_bytes, sizeof(*outcome),
		       NULL);
	name = intern(&profiler->thread_names, arena, thread->name, strlen(thread->name) + 1, 0,
		      NULL);
	kept = arena_alloc(arena, 1, sizeof(*kept));
	if (!trace || !name || !kept)
		return -ENOMEM;

	outcome = trace->value;
	outcome->n_sites = n_sites;
	outcome->n_samples++;
	*kept = (struct profiler_sample){
		{ record->time_ns, record->sample.period, record->pid, record->tid, record->cpu,
		  *thread->name ? name->key : NULL },
		outcome,
	};
	*TAKE(profiler->samples_end, &kept->next) = kept;
	profiler->stats.taken++;
	return 0;
}

static int take_sample(struct profiler *profiler, const struct perf_record *record)
{
	size_t event_set = perf_sampler_event_set(profiler->sampler, record->sample.event_id);
	struct task_thread *thread;
	int n;

	if (!is_the_targets(profiler, record))
		return 0;
	thread = task_table_thread(&profiler->tasks, record->pid, record->tid);
	if (!thread)
		return -ENOMEM;
	if (event_set < thread->event_set)
		return 0;
	thread->event_set = event_set;

	n = unwind_sample(&profiler->tasks, thread->process, &record->sample,
			  profiler_sampler_info(profiler)->max_chain, &profiler->trace);
	return n < 0 ? n : keep_sample(profiler, record, thread, n);
}

static int take_record(struct profiler *profiler, const struct perf_record *record)
{
	struct task_table *tasks = &profiler->tasks;

	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		return take_sample(profiler, record);
	case PERF_RECORD_MMAP2:
		return task_table_map(tasks, record->pid, record->tid, &record->region);
	case PERF_RECORD_COMM:
		return task_table_rename(tasks, record->pid, record->tid, record->comm.name,
					 record->comm.exec);
	case PERF_RECORD_FORK:
		return task_table_fork(tasks, record->pid, record->tid, record->parent.pid,
				       record->parent.tid);
	case PERF_RECORD_EXIT:
		task_table_exit(tasks, record->tid, record->time_ns);
		return 0;
	case PERF_RECORD_LOST:
		profiler->stats.lost += record->n_lost;
		tasks->epoch++;
		return 0;
	case PERF_RECORD_THROTTLE:
		profiler->stats.throttled = true;
		return 0;
	default:
		return 0;
	}
}

static int take_records(struct profiler *profiler, uint64_t until_ns)
{
	struct perf_record record;
	int r = 0;

	while (r == 0 && perf_sampler_next(profiler->sampler, until_ns, &record))
		r = take_record(profiler, &record);
	return r;
}

int profiler_poll(struct profiler *profiler, int fd, uint64_t deadline_ns)
{
	uint64_t now_ns;
	int r;

	perf_sampler_wait(profiler->sampler, fd,
			  min_u64(LOOK_EVERY_NS, saturating_sub(deadline_ns, monotonic_ns())));
	now_ns = monotonic_ns();
	if (now_ns >= deadline_ns)
		perf_sampler_enable(profiler->sampler, false);
	r = take_records(profiler, now_ns);

	if (now_ns - profiler->tidied_ns >= TIDY_EVERY_NS) {
		task_table_reap(&profiler->tasks, TAKE(profiler->tidied_ns, now_ns));
		binaries_find_perf_maps(&profiler->binaries);
	}
	return r;
}

static int name_trace(struct profiler *profiler, const struct intern_entry *entry,
		      struct profile *profile)
{
	const struct profile_frame *frames[UNWIND_MAX_FRAMES + 1];
	const struct unwind_trace *trace = memcpy(&profiler->trace, entry->key, entry->hh.keylen);
	struct outcome *outcome = entry->value;
	enum unwind_result result = trace->result;
	size_t n;

	for (n = 0; n < outcome->n_sites; n++) {
		frames[n] = trace->sites[n]->frame;

		/* musl has no rules for what calls main. */
		if (result == UNWIND_NO_RULES && streq(frames[n]->function ?: "", "main"))
			result = UNWIND_COMPLETE;
	}
	if (result != UNWIND_COMPLETE) {
		frames[n] = profile_add_frame(
			profile, &(struct profile_frame){ .function = PROFILER_TRUNCATED_FRAME });
		if (!frames[n++])
			return -ENOMEM;
	}

	profiler->stats.results[result] += outcome->n_samples;
	outcome->stack = profile_add_stack(profile, frames, n);
	return outcome->stack ? 0 : -ENOMEM;
}

int profiler_finish(struct profiler *profiler, struct profile *profile)
{
	struct profiler_stats *stats = &profiler->stats;
	int r;

	perf_sampler_enable(profiler->sampler, false);
	profile->duration_ns = monotonic_ns() - profiler->start_ns;
	r = take_records(profiler, UINT64_MAX) ?: symbolize_binaries(&profiler->binaries, profile);

	for (const struct intern_entry *entry = profiler->traces; r == 0 && entry;
	     entry = entry->hh.next)
		r = name_trace(profiler, entry, profile);
	for (struct profiler_sample *kept = profiler->samples; r == 0 && kept; kept = kept->next) {
		kept->sample.stack = kept->outcome->stack;
		r = profile_add_sample(profile, &kept->sample);
	}

	stats->lost = max_u64(stats->lost, perf_sampler_count_lost(profiler->sampler));
	stats->expected = perf_sampler_count_expected(profiler->sampler);
	stats->kernel_hidden = profiler->binaries.kernel_hidden;
	stats->out_of_descriptors = profiler->binaries.out_of_descriptors;
	profile->event = profiler_sampler_info(profiler)->event;
	profile->start_ns = wall_ns_at(profiler->start_ns);
	profile->n_lost = stats->lost;
	profile->n_truncated = stats->taken - stats->results[UNWIND_COMPLETE];
	return r;
}

bool profiler_target_is_gone(struct profiler *profiler)
{
	return perf_sampler_target_is_gone(profiler->sampler);
}

const struct perf_sampler_info *profiler_sampler_info(const struct profiler *profiler)
{
	return perf_sampler_get_info(profiler->sampler);
}

const struct profiler_stats *profiler_get_stats(const struct profiler *profiler)
{
	return &profiler->stats;
}
