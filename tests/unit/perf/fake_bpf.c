/* SPDX-License-Identifier: MIT */
/* Stands in for the loader and for libbpf's calls on maps. */
#include "tests/unit/perf/fake_bpf.h"

#include <bpf/bpf.h>

#include "lib/util/alloc.h"

enum {
	COUNTERS_FD = 1000,
	SLOT_OF_FD,
	SPARES_FD,
	BIRTHS_FD,
};

struct fake_bpf fake_bpf;

static struct fake_bpf_program {
	size_t n_events;
	struct charge_globals globals;
	struct charge_cpu cpus[FAKE_CPUS];
	struct charge_counter counters[FAKE_BPF_CPUS][MAX_EVENTS];
	uint64_t running[FAKE_BPF_CPUS], busy_ns[FAKE_BPF_CPUS];

	/* The two queues are rings. */
	uint32_t spares[CHARGE_SPARE_SLOTS];
	struct charge_birth births[CHARGE_SPARE_SLOTS];
	size_t spares_in, spares_out, births_out;
} program;

static uint32_t owner_of(uint64_t cgroup)
{
	while (cgroup && fake_bpf.slot_of[cgroup] == CHARGE_NO_SLOT)
		cgroup = fake_bpf.parent_of[cgroup];
	return fake_bpf.slot_of[cgroup];
}

static void charge(int cpu, uint32_t new_owner)
{
	struct charge_cpu *shared = &program.cpus[cpu];

	for (size_t i = 0; i < program.n_events; i++) {
		struct charge_counter *total =
			&charge_loader_slot(fake_bpf.loader, shared->slot)->counters[i];
		struct charge_counter now = program.counters[cpu][i],
				      last = TAKE(shared->last[i], now);

		if (shared->slot == CHARGE_NO_SLOT)
			continue;
		total->value += now.value - last.value;
		total->running_ns += now.running_ns - last.running_ns;
		total->lost_ns += now.lost_ns - last.lost_ns;
	}
	if (shared->slot != CHARGE_NO_SLOT)
		charge_loader_slot(fake_bpf.loader, shared->slot)->cpu_ns +=
			program.busy_ns[cpu] - shared->charged_ns ?: 1;
	shared->charged_ns = program.busy_ns[cpu];
	shared->slot = new_owner;
}

void fake_bpf_run(uint64_t cgroup, int cpu, const struct charge_counter *amounts)
{
	if (TAKE(program.running[cpu], cgroup) != cgroup &&
	    owner_of(cgroup) != program.cpus[cpu].slot)
		charge(cpu, owner_of(cgroup));

	program.busy_ns[cpu] += amounts[0].running_ns + amounts[0].lost_ns;
	for (size_t i = 0; i < program.n_events; i++) {
		program.counters[cpu][i].value += amounts[i].value;
		program.counters[cpu][i].running_ns += amounts[i].running_ns;
		program.counters[cpu][i].lost_ns += amounts[i].lost_ns;
	}
}

uint64_t fake_bpf_mkdir(uint64_t parent)
{
	uint64_t id = ++fake_bpf.last_id;
	struct charge_birth birth = { id, monotonic_ns(), .parent_slot = owner_of(parent) };

	expect(id < FAKE_BPF_MAX_CGROUPS, "no room for another cgroup");
	fake_bpf.parent_of[id] = birth.parent_id = parent;
	snprintf(birth.name, sizeof(birth.name), "cgroup%ju", (uintmax_t)id);
	if (program.globals.epoch == 0 || birth.parent_slot == CHARGE_NO_SLOT)
		return id;
	if (fake_bpf.misses_births || program.spares_out == program.spares_in) {
		program.globals.missed_births++;
		return id;
	}

	birth.slot = program.spares[program.spares_out++ % CHARGE_SPARE_SLOTS];
	charge_loader_slot(fake_bpf.loader, birth.slot)->tenant =
		charge_loader_slot(fake_bpf.loader, birth.parent_slot)->tenant;
	if (fake_bpf.map_is_full) {
		program.globals.missed_births++;
		birth.cgroup_id = 0;
	} else {
		fake_bpf.slot_of[id] = birth.slot;
	}
	expect(program.globals.queued_births - program.births_out < CHARGE_SPARE_SLOTS,
	       "too many births");
	program.births[program.globals.queued_births++ % CHARGE_SPARE_SLOTS] = birth;
	return id;
}

__typeof__(charge_loader_init) fake_loader_init WRAPS(charge_loader_init);
int fake_loader_init(struct charge_loader *loader, const struct charge_loader_options *options,
		     struct problem *why)
{
	size_t n_events = options->n_events;

	memset(&program, 0, sizeof(program));
	memset(&fake_bpf, 0, sizeof(fake_bpf));
	program.n_events = n_events;
	fake_bpf.loader = loader;
	fake_bpf.watches_resumes = true;
	fake_bpf.last_id = FAKE_BPF_ROOT;

	*loader = (struct charge_loader){
		.counters_fd = COUNTERS_FD,
		.slot_of_fd = SLOT_OF_FD,
		.spares_fd = SPARES_FD,
		.births_fd = BIRTHS_FD,
		.globals = &program.globals,
		.cpus = program.cpus,
		.slot_bytes = sizeof(struct charge_slot) + n_events * sizeof(struct charge_counter),
	};
	loader->slots = xcalloc(CHARGE_SLOTS, loader->slot_bytes);
	return 0;
}

__typeof__(charge_loader_done) fake_loader_done WRAPS(charge_loader_done);
void fake_loader_done(struct charge_loader *loader)
{
	free(loader->slots);
}

__typeof__(charge_loader_run_on) fake_loader_run_on WRAPS(charge_loader_run_on);
int fake_loader_run_on(const struct charge_loader *loader, int cpu, unsigned flags)
{
	struct charge_cpu *shared = &program.cpus[cpu];

	fake_bpf.system_calls++;
	if (fake_bpf.sync_errors[cpu])
		return fake_bpf.sync_errors[cpu];
	if (flags & CHARGE_SYNC_REMOTE)
		return CHARGE_SYNC_INTERRUPT;
	shared->active = !(flags & CHARGE_SYNC_STOP);
	if (shared->active) {
		charge(cpu, owner_of(program.running[cpu]));
		memcpy(shared->synced, shared->last, sizeof(shared->synced));
		shared->synced_cpu_ns = program.busy_ns[cpu];
	}
	return 0;
}

__typeof__(charge_loader_watch_resumes) fake_watch_resumes WRAPS(charge_loader_watch_resumes);
int fake_watch_resumes(struct charge_loader *loader, bool watch)
{
	expect(TAKE(fake_bpf.watches_resumes, watch) != watch, "nothing was to change");
	return 0;
}

int fake_update(int fd, const void *key, const void *value, __u64 flags) WRAPS(bpf_map_update_elem);
int fake_update(int fd, const void *key, const void *value, __u64 flags)
{
	fake_bpf.system_calls++;
	if (fd == SPARES_FD) {
		expect(program.spares_in - program.spares_out < CHARGE_SPARE_SLOTS,
		       "too many spares");
		program.spares[program.spares_in++ % CHARGE_SPARE_SLOTS] = *(const uint32_t *)value;
	} else if (fd == SLOT_OF_FD) {
		uint32_t *slot = &fake_bpf.slot_of[*(const uint64_t *)key];

		expect(*slot == CHARGE_NO_SLOT, "the cgroup already has a slot");
		if (fake_bpf.map_is_full)
			return -E2BIG;
		*slot = *(const uint32_t *)value;
	}
	return 0;
}

int fake_delete(int fd, const void *key) WRAPS(bpf_map_delete_elem);
int fake_delete(int fd, const void *key)
{
	fake_bpf.system_calls++;
	if (fd == SLOT_OF_FD)
		fake_bpf.slot_of[*(const uint64_t *)key] = CHARGE_NO_SLOT;
	return 0;
}

int fake_pop(int fd, const void *key, void *value) WRAPS(bpf_map_lookup_and_delete_elem);
int fake_pop(int fd, const void *key, void *value)
{
	fake_bpf.system_calls++;
	assert_int_equal(fd, BIRTHS_FD);
	if (program.births_out == program.globals.queued_births)
		return -ENOENT;
	*(struct charge_birth *)value = program.births[program.births_out++ % CHARGE_SPARE_SLOTS];
	return 0;
}
