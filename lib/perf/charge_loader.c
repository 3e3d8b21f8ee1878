/* SPDX-License-Identifier: MIT */
/* Loads the BPF program through its skeleton, and explains why that can fail. */
#include "lib/perf/charge_loader.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <malloc.h>
#include <sys/mman.h>

#include "lib/perf/charge.skel.h"
#include "lib/util/alloc.h"
#include "lib/util/prefetch.h"

#define BTF_FILE "/sys/kernel/btf/vmlinux"
#define LOG_BYTES 65536 /* for the verifier's log */
#define SYNC_TRIES 100	/* a sync is repeated only if it interrupts on_resume(), which is short */

/* The verifier's log ends with a line of statistics, and its error is on the line before. */
static const char *verifier_error(char *log)
{
	char *statistics = strstr(log, "\nprocessed "), *line;

	if (statistics)
		*statistics = '\0';
	line = strrchr(log, '\n');
	return line ? line + 1 : log;
}

static int explain_load(int error, char *log, struct problem *why)
{
	if (*log)
		return problem_set(why, error,
				   "this kernel's verifier rejects the BPF program (%s); "
				   "another kernel version may accept it",
				   verifier_error(log));
	if (error == -EPERM || error == -EACCES)
		return problem_set(why, error,
				   "not permitted to load a BPF program; "
				   "run as root, or with CAP_BPF and CAP_PERFMON");
	return problem_set(why, error, "cannot load the BPF program: %s; it needs Linux 5.10",
			   strerror(-error));
}

static int load(struct charge_loader *loader, int n_cpus, size_t n_events, bool cgroup_v1,
		struct problem *why)
{
	CLEANUP(freep) char *log = xcalloc(1, LOG_BYTES);
	struct charge_bpf *skeleton = loader->skeleton;
	struct bpf_program *program;
	int r;

	bpf_object__for_each_program(program, skeleton->obj)
		bpf_program__set_log_buf(program, log, LOG_BYTES);

	/* The tracepoint of on_resume() was added in Linux 6.16. */
	bpf_program__set_autoload(skeleton->progs.on_resume,
				  libbpf_find_vmlinux_btf_id("sched_exit_tp", BPF_TRACE_RAW_TP) >
					  0);
	skeleton->rodata->n_events = n_events;
	skeleton->rodata->cgroup_v1 = cgroup_v1;
	bpf_map__set_max_entries(skeleton->maps.counters, n_cpus * n_events);
	bpf_map__set_max_entries(skeleton->maps.cpus, n_cpus);
	bpf_map__set_value_size(skeleton->maps.slots, loader->slot_bytes);

	r = charge_bpf__load(skeleton);
	if (r < 0)
		return explain_load(r, log, why);
	r = charge_bpf__attach(skeleton);
	if (r < 0)
		return problem_set(why, r, "cannot attach to the kernel's tracepoints: %s",
				   strerror(-r));
	return 0;
}

static void *map_array(const struct bpf_map *map, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	return memory == MAP_FAILED ? NULL : memory;
}

int charge_loader_init(struct charge_loader *loader, int n_cpus, size_t n_events, bool cgroup_v1,
		       struct problem *why)
{
	size_t slot_bytes = sizeof(struct charge_slot) + n_events * sizeof(struct charge_counter);
	int r;

	*loader = (struct charge_loader){
		.cpus_bytes = n_cpus * sizeof(struct charge_cpu),
		/* Slots take whole cache lines, so that CPUs do not contend for them. */
		.slot_bytes =
			(slot_bytes + CACHE_LINE_BYTES - 1) / CACHE_LINE_BYTES * CACHE_LINE_BYTES,
	};

	/* A 32-bit kernel's cgroup ids are not inode numbers, so all counts would stay 0. */
	if (sizeof(long) < sizeof(uint64_t))
		return problem_set(why, -EOPNOTSUPP, "the BPF program needs a 64-bit system");
	if (access(BTF_FILE, R_OK) < 0)
		return problem_set(why, -EOPNOTSUPP,
				   "the kernel has no " BTF_FILE "; "
				   "use one built with CONFIG_DEBUG_INFO_BTF");

	libbpf_set_print(NULL);
	loader->skeleton = charge_bpf__open();
	if (!loader->skeleton)
		return problem_set(why, last_error(), "cannot open the BPF program: %m");
	r = load(loader, n_cpus, n_events, cgroup_v1, why);
	/* libbpf has parsed the kernel's BTF, and the heap would keep those megabytes for good. */
	malloc_trim(0);
	if (r < 0)
		return r;

	loader->counters_fd = bpf_map__fd(loader->skeleton->maps.counters);
	loader->slot_of_fd = bpf_map__fd(loader->skeleton->maps.slot_of);
	loader->spares_fd = bpf_map__fd(loader->skeleton->maps.spares);
	loader->births_fd = bpf_map__fd(loader->skeleton->maps.births);
	loader->sync_fd = bpf_program__fd(loader->skeleton->progs.on_sync);
	loader->epoch = &loader->skeleton->bss->epoch;
	loader->queued_births = &loader->skeleton->bss->queued_births;
	loader->missed_births = &loader->skeleton->bss->missed_births;

	loader->cpus = map_array(loader->skeleton->maps.cpus, loader->cpus_bytes);
	loader->slots = map_array(loader->skeleton->maps.slots, CHARGE_SLOTS * loader->slot_bytes);
	if (!loader->cpus || !loader->slots)
		return problem_set(why, last_error(), "cannot map the BPF arrays: %m");
	return 0;
}

void charge_loader_done(struct charge_loader *loader)
{
	if (loader->cpus)
		munmap(loader->cpus, loader->cpus_bytes);
	if (loader->slots)
		munmap(loader->slots, CHARGE_SLOTS * loader->slot_bytes);
	charge_bpf__destroy(loader->skeleton);
}

int charge_loader_run_on(const struct charge_loader *loader, int cpu, bool active)
{
	__u64 argument = active;
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &argument,
		    .ctx_size_in = sizeof(argument), .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);

	for (int i = 0; i < SYNC_TRIES; i++) {
		int r = bpf_prog_test_run_opts(loader->sync_fd, &options);

		if (r < 0 || options.retval != CHARGE_SYNC_AGAIN)
			return r;
	}
	return -EBUSY;
}
