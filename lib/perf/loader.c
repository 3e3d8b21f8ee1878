/* SPDX-License-Identifier: MIT */
#include "lib/perf/loader.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <malloc.h>
#include <sys/mman.h>

#include "lib/perf/charge.skel.h"
#include "lib/util/prefetch.h"

#define BTF_FILE "/sys/kernel/btf/vmlinux"
#define LOG_BYTES 65536
#define SYNC_TRIES 100

/* The verifier ends with a line of statistics, and gives its objection just before. */
static const char *objection_in(char *log)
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
				   objection_in(log));
	if (error == -EPERM || error == -EACCES)
		return problem_set(why, error,
				   "not permitted to load a BPF program; "
				   "run as root, or with CAP_BPF and CAP_PERFMON");
	return problem_set(why, error, "cannot load the BPF program: %s; it needs Linux 5.10",
			   strerror(-error));
}

static int load(struct loaded_bpf *bpf, int n_cpus, size_t n_events, bool cgroup_v1,
		struct problem *why)
{
	CLEANUP(freep) char *log = calloc(1, LOG_BYTES);
	struct charge_bpf *skeleton = bpf->skeleton;
	struct bpf_program *program;
	int r;

	if (!log)
		return problem_set(why, -ENOMEM, "out of memory");
	bpf_object__for_each_program(program, skeleton->obj)
		bpf_program__set_log_buf(program, log, LOG_BYTES);

	/* Its tracepoint came with Linux 6.16. */
	bpf_program__set_autoload(skeleton->progs.on_resume,
				  libbpf_find_vmlinux_btf_id("sched_exit_tp", BPF_TRACE_RAW_TP) >
					  0);
	skeleton->rodata->n_events = n_events;
	skeleton->rodata->cgroup_v1 = cgroup_v1;
	bpf_map__set_max_entries(skeleton->maps.counters, n_cpus * n_events);
	bpf_map__set_max_entries(skeleton->maps.cpus, n_cpus);
	bpf_map__set_value_size(skeleton->maps.slots, bpf->slot_bytes);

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

int loader_init(struct loaded_bpf *bpf, int n_cpus, size_t n_events, bool cgroup_v1,
		struct problem *why)
{
	size_t slot_bytes = sizeof(struct charge_slot) + n_events * sizeof(struct charge_cell);
	int r;

	*bpf = (struct loaded_bpf){
		.cpus_bytes = n_cpus * sizeof(struct charge_cpu),
		/* Whole lines, so that CPUs which charge different slots never contend. */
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
	bpf->skeleton = charge_bpf__open();
	if (!bpf->skeleton)
		return problem_set(why, last_error(), "cannot open the BPF program: %m");
	r = load(bpf, n_cpus, n_events, cgroup_v1, why);
	/* libbpf has parsed the kernel's BTF, and the heap would keep those megabytes for good. */
	malloc_trim(0);
	if (r < 0)
		return r;

	bpf->counters_fd = bpf_map__fd(bpf->skeleton->maps.counters);
	bpf->slot_of_fd = bpf_map__fd(bpf->skeleton->maps.slot_of);
	bpf->spares_fd = bpf_map__fd(bpf->skeleton->maps.spares);
	bpf->births_fd = bpf_map__fd(bpf->skeleton->maps.births);
	bpf->sync_fd = bpf_program__fd(bpf->skeleton->progs.on_sync);
	bpf->epoch = &bpf->skeleton->bss->epoch;
	bpf->noted_births = &bpf->skeleton->bss->noted_births;
	bpf->missed_births = &bpf->skeleton->bss->missed_births;

	bpf->cpus = map_array(bpf->skeleton->maps.cpus, bpf->cpus_bytes);
	bpf->slots = map_array(bpf->skeleton->maps.slots, CHARGE_SLOTS * bpf->slot_bytes);
	if (!bpf->cpus || !bpf->slots)
		return problem_set(why, last_error(), "cannot map the BPF arrays: %m");
	return 0;
}

void loader_done(struct loaded_bpf *bpf)
{
	if (bpf->cpus)
		munmap(bpf->cpus, bpf->cpus_bytes);
	if (bpf->slots)
		munmap(bpf->slots, CHARGE_SLOTS * bpf->slot_bytes);
	if (bpf->skeleton)
		charge_bpf__destroy(bpf->skeleton);
	*bpf = (struct loaded_bpf){};
}

int loader_run_on(const struct loaded_bpf *bpf, int cpu, bool active)
{
	__u64 argument = active;
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &argument,
		    .ctx_size_in = sizeof(argument), .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);

	for (int i = 0; i < SYNC_TRIES; i++) {
		int r = bpf_prog_test_run_opts(bpf->sync_fd, &options);

		if (r < 0 || options.retval != CHARGE_SYNC_AGAIN)
			return r;
	}
	return -EBUSY;
}
