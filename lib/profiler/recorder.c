/* SPDX-License-Identifier: MIT */
#include "lib/profiler/recorder.h"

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

struct unnamed_sample {
	struct profile_sample sample;
	const struct outcome *outcome;
	struct unnamed_sample *next;
};

struct recorder {
	struct target *target;
	struct sampler *sampler;
	struct binaries binaries;
	struct tasks tasks;
	struct engine_totals totals;
	uint64_t start_ns, tidied_ns;

	struct interned *traces, *thread_names;
	struct unnamed_sample *samples, **samples_end;
	struct arena arena;
	struct trace trace;
};

DEFINE_CLEANUP(struct recorder *, recorder_free)

static int read_process(void *tasks, uint32_t pid)
{
	return tasks_read(tasks, pid);
}

int recorder_new(struct target *target, const struct sampling *sampling, struct problem *why,
		 struct recorder **ret)
{
	CLEANUP(recorder_freep) struct recorder *recorder = calloc(1, sizeof(*recorder));
	struct rlimit files;
	int r;

	if (!recorder)
		return problem_set(why, -ENOMEM, "out of memory");
	recorder->target = target;
	recorder->tasks.binaries = &recorder->binaries;
	recorder->samples_end = &recorder->samples;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	r = sampler_new(target, sampling, why, &recorder->sampler);
	if (r < 0)
		return r;

	r = binaries_init(&recorder->binaries, sampling->stack_kib > 0) ?:
		    target_list(target, read_process, &recorder->tasks);
	if (r < 0)
		return problem_set(why, r, "cannot list the processes: %s", strerror(-r));

	*ret = TAKE_PTR(recorder);
	return 0;
}

void recorder_free(struct recorder *recorder)
{
	if (!recorder)
		return;
	sampler_free(recorder->sampler);
	tasks_done(&recorder->tasks);
	binaries_done(&recorder->binaries);
	intern_done(&recorder->traces);
	intern_done(&recorder->thread_names);
	arena_done(&recorder->arena);
	free(recorder);
}

void recorder_start(struct recorder *recorder)
{
	/* Nothing was reported between the listing and now. */
	recorder->tasks.epoch++;
	recorder->start_ns = monotonic_ns();
	sampler_switch(recorder->sampler, true);
}

static bool is_the_targets(struct recorder *recorder, const struct record *record)
{
	/* The idle task, one outside this pid namespace, or one that has just been reaped. */
	if (record->pid == 0 || record->pid == UINT32_MAX || record->tid == UINT32_MAX) {
		recorder->totals.foreign += record->sample.in_user_mode;
		return false;
	}
	return target_owns(recorder->target, record->pid, record->sample.cgroup_id,
			   record->sample.in_user_mode);
}

static int keep_sample(struct recorder *recorder, const struct record *record,
		       const struct thread *thread, size_t n_sites)
{
	size_t key_bytes = offsetof(struct trace, sites) + n_sites * sizeof(struct site *);
	struct arena *arena = &recorder->arena;
	struct interned *trace, *name;
	struct unnamed_sample *kept;
	struct outcome *outcome;

	trace = intern(&recorder->traces, arena, &recorder->trace, key_bytes, sizeof(*outcome),
		       NULL);
	name = intern(&recorder->thread_names, arena, thread->name, strlen(thread->name) + 1, 0,
		      NULL);
	kept = arena_alloc(arena, 1, sizeof(*kept));
	if (!trace || !name || !kept)
		return -ENOMEM;

	outcome = trace->value;
	outcome->n_sites = n_sites;
	outcome->n_samples++;
	*kept = (struct unnamed_sample){
		{ record->time_ns, record->sample.period, record->pid, record->tid, record->cpu,
		  *thread->name ? name->key : NULL },
		outcome,
	};
	*TAKE(recorder->samples_end, &kept->next) = kept;
	recorder->totals.taken++;
	return 0;
}

static int take_sample(struct recorder *recorder, const struct record *record)
{
	size_t origin = sampler_origin(recorder->sampler, record->sample.event_id);
	struct thread *thread;
	int n;

	if (!is_the_targets(recorder, record))
		return 0;
	thread = tasks_thread(&recorder->tasks, record->pid, record->tid);
	if (!thread)
		return -ENOMEM;
	if (origin < thread->origin)
		return 0;
	thread->origin = origin;

	n = unwind(&recorder->tasks, thread->process, &record->sample,
		   recorder_facts(recorder)->max_chain, &recorder->trace);
	return n < 0 ? n : keep_sample(recorder, record, thread, n);
}

static int take_record(struct recorder *recorder, const struct record *record)
{
	struct tasks *tasks = &recorder->tasks;

	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		return take_sample(recorder, record);
	case PERF_RECORD_MMAP2:
		return tasks_map(tasks, record->pid, record->tid, &record->region);
	case PERF_RECORD_COMM:
		return tasks_rename(tasks, record->pid, record->tid, record->comm.name,
				    record->comm.exec);
	case PERF_RECORD_FORK:
		return tasks_fork(tasks, record->pid, record->tid, record->parent.pid,
				  record->parent.tid);
	case PERF_RECORD_EXIT:
		tasks_exit(tasks, record->tid, record->time_ns);
		return 0;
	case PERF_RECORD_LOST:
		recorder->totals.lost += record->n_lost;
		tasks->epoch++;
		return 0;
	case PERF_RECORD_THROTTLE:
		recorder->totals.throttled = true;
		return 0;
	default:
		return 0;
	}
}

static int take_records(struct recorder *recorder, uint64_t until_ns)
{
	struct record record;
	int r = 0;

	while (r == 0 && sampler_next(recorder->sampler, until_ns, &record))
		r = take_record(recorder, &record);
	return r;
}

int recorder_work(struct recorder *recorder, int fd, uint64_t deadline_ns)
{
	uint64_t now_ns;
	int r;

	sampler_wait(recorder->sampler, fd,
		     min_u64(LOOK_EVERY_NS, saturating_sub(deadline_ns, monotonic_ns())));
	now_ns = monotonic_ns();
	if (now_ns >= deadline_ns)
		sampler_switch(recorder->sampler, false);
	r = take_records(recorder, now_ns);

	if (now_ns - recorder->tidied_ns >= TIDY_EVERY_NS) {
		tasks_reap(&recorder->tasks, TAKE(recorder->tidied_ns, now_ns));
		binaries_find_perf_maps(&recorder->binaries);
	}
	return r;
}

static int name_trace(struct recorder *recorder, const struct interned *entry,
		      struct profile *profile)
{
	const struct profile_frame *frames[MAX_FRAMES + 1];
	const struct trace *trace = memcpy(&recorder->trace, entry->key, entry->hh.keylen);
	struct outcome *outcome = entry->value;
	enum ending ending = trace->ending;
	size_t n;

	for (n = 0; n < outcome->n_sites; n++) {
		frames[n] = trace->sites[n]->frame;

		/* musl has no rules for what calls main. */
		if (ending == ENDING_NO_RULES && streq(frames[n]->function ?: "", "main"))
			ending = ENDING_WHOLE;
	}
	if (ending != ENDING_WHOLE) {
		frames[n] = profile_add_frame(
			profile, &(struct profile_frame){ .function = TRUNCATED_FRAME });
		if (!frames[n++])
			return -ENOMEM;
	}

	recorder->totals.endings[ending] += outcome->n_samples;
	outcome->stack = profile_add_stack(profile, frames, n);
	return outcome->stack ? 0 : -ENOMEM;
}

int recorder_finish(struct recorder *recorder, struct profile *profile)
{
	struct engine_totals *totals = &recorder->totals;
	int r;

	sampler_switch(recorder->sampler, false);
	profile->duration_ns = monotonic_ns() - recorder->start_ns;
	r = take_records(recorder, UINT64_MAX) ?: binaries_name(&recorder->binaries, profile);

	for (const struct interned *entry = recorder->traces; r == 0 && entry;
	     entry = entry->hh.next)
		r = name_trace(recorder, entry, profile);
	for (struct unnamed_sample *kept = recorder->samples; r == 0 && kept; kept = kept->next) {
		kept->sample.stack = kept->outcome->stack;
		r = profile_add_sample(profile, &kept->sample);
	}

	totals->lost = max_u64(totals->lost, sampler_count_lost(recorder->sampler));
	totals->due = sampler_count_due(recorder->sampler);
	totals->kernel_hidden = recorder->binaries.kernel_hidden;
	totals->out_of_descriptors = recorder->binaries.out_of_descriptors;
	profile->event = recorder_facts(recorder)->event;
	profile->start_ns = wall_ns_at(recorder->start_ns);
	profile->n_lost = totals->lost;
	profile->n_truncated = totals->taken - totals->endings[ENDING_WHOLE];
	return r;
}

bool recorder_target_is_gone(struct recorder *recorder)
{
	return sampler_target_is_gone(recorder->sampler);
}

const struct sampler_facts *recorder_facts(const struct recorder *recorder)
{
	return sampler_facts(recorder->sampler);
}

const struct engine_totals *recorder_tally(const struct recorder *recorder)
{
	return &recorder->totals;
}
