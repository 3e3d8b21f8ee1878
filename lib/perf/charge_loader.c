/* SPDX-License-Identifier: MIT */
/* Loads the BPF program through its skeleton, and explains why that can fail. */
#include "lib/perf/charge_loader.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

#include "lib/perf/charge.skel.h"
#include "lib/util/alloc.h"
#include "lib/util/file.h"
#include "lib/util/prefetch.h"

#define BTF_FILE "/sys/kernel/btf/vmlinux"
#define LOCKDOWN_FILE "/sys/kernel/security/lockdown"
#define KPROBE_PMU "/sys/bus/event_source/devices/kprobe"
#define RESUME_LINK "link-on_resume"
#define LOG_BYTES (8 << 20) /* before Linux 6.4, the verifier drops the end of a longer log */
#define SYNC_TRIES \
	100 /* a sync is repeated only if it meets another program, and those are short */

/* All CPUs share this many entries for each of their two tables of waits, within bounds. */
#define WAIT_ENTRIES 262144
#define MIN_WAIT_TABLE_SIZE 8192

DEFINE_CLEANUP(struct btf *, btf__free)

/* What the kernel offers of the things that the program can do without. */
struct charge_features {
	bool has_resume_tracepoint; /* since Linux 6.16 */
	bool has_run_delay;
	bool has_quotas;
	bool throttles_tasks; /* since Linux 6.18 */
};

static bool has_member(const struct btf *btf, const char *type_name, const char *member)
{
	int id = btf__find_by_name_kind(btf, type_name, BTF_KIND_STRUCT);
	const struct btf_type *type = id > 0 ? btf__type_by_id(btf, id) : NULL;

	for (int i = 0; type && i < btf_vlen(type); i++)
		if (streq(btf__name_by_offset(btf, btf_members(type)[i].name_off), member))
			return true;
	return false;
}

static struct charge_features probe_features(void)
{
	CLEANUP(btf__freep) struct btf *btf = btf__parse_raw(BTF_FILE);

	if (!btf)
		return (struct charge_features){};
	return (struct charge_features){
		btf__find_by_name_kind(btf, "btf_trace_sched_exit_tp", BTF_KIND_TYPEDEF) > 0,
		has_member(btf, "sched_info", "run_delay"),
		has_member(btf, "cfs_rq", "throttled_clock"),
		has_member(btf, "task_struct", "throttled"),
	};
}

/* The verifier's log ends with a line of statistics, and its error is on the line before. */
static const char *verifier_error(char *log)
{
	char *statistics = strstr(log, "\nprocessed "), *line;

	if (statistics)
		*statistics = '\0';
	line = strrchr(log, '\n');
	return line ? line + 1 : log;
}

static bool is_locked_down(void)
{
	CLEANUP(file_text_done) struct file_text modes = {};

	return file_read(AT_FDCWD, LOCKDOWN_FILE, &modes) == 0 &&
	       strstr(modes.text, "[confidentiality]");
}

static int explain_lockdown(struct problem *why)
{
	return problem_set(why, -EPERM,
			   "kernel lockdown keeps BPF from reading the kernel's memory; "
			   "boot with lockdown=integrity instead of confidentiality");
}

static int explain_load(int error, char *log, struct problem *why)
{
	/* A container may not see LOCKDOWN_FILE, but only lockdown withholds this helper. */
	if (strstr(log, "unknown func bpf_probe_read") ||
	    strstr(log, "cannot use helper bpf_probe_read"))
		return explain_lockdown(why);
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

static void configure(struct charge_loader *loader, const struct charge_loader_options *options,
		      const struct charge_features *features)
{
	struct charge_bpf *skeleton = loader->skeleton;
	bool waits = loader->wait_table_size > 0;
	bool logs_throttles = waits && !features->throttles_tasks;

	bpf_program__set_autoload(skeleton->progs.on_resume, features->has_resume_tracepoint);
	bpf_program__set_autoload(skeleton->progs.on_migration, waits);
	bpf_program__set_autoload(skeleton->progs.on_unthrottle, logs_throttles);

	skeleton->rodata->n_events = options->n_events;
	skeleton->rodata->cgroup_v1 = options->cgroup_v1;
	skeleton->rodata->budget_ppm = options->budget_ppm;
	skeleton->rodata->measures_waits = waits;
	skeleton->rodata->wait_table_size = loader->wait_table_size;
	bpf_map__set_max_entries(skeleton->maps.counters, options->n_cpus * options->n_events);
	bpf_map__set_max_entries(skeleton->maps.cpus, options->n_cpus);
	bpf_map__set_value_size(skeleton->maps.slots, loader->slot_bytes);
	bpf_map__set_value_size(skeleton->maps.samples, loader->samples_bytes);
	bpf_map__set_max_entries(skeleton->maps.samples, options->budget_ppm ? CHARGE_SLOTS : 1);

	loader->n_wait_entries = waits ? 2 * loader->wait_table_size * options->n_cpus : 1;
	bpf_map__set_max_entries(skeleton->maps.wait_entries, loader->n_wait_entries);
	loader->n_wait_overflows = waits ? CHARGE_SLOTS + options->n_cpus : 1;
	bpf_map__set_max_entries(skeleton->maps.wait_overflows, loader->n_wait_overflows);
	bpf_map__set_max_entries(skeleton->maps.cpu_logs, waits ? options->n_cpus : 1);
	bpf_map__set_max_entries(skeleton->maps.throttle_logs,
				 logs_throttles ? options->n_cpus : 1);
	if (!waits)
		bpf_map__set_max_entries(skeleton->maps.task_states, 1);
}

static int load(struct charge_loader *loader, const struct charge_loader_options *options,
		const struct charge_features *features, struct problem *why)
{
	CLEANUP(freep) char *log = xcalloc(1, LOG_BYTES);
	struct bpf_program *program;
	int r;

	charge_bpf__destroy(loader->skeleton);
	loader->skeleton = charge_bpf__open();
	if (!loader->skeleton)
		return problem_set(why, last_error(), "cannot open the BPF program: %m");
	bpf_object__for_each_program(program, loader->skeleton->obj)
		bpf_program__set_log_buf(program, log, LOG_BYTES);
	configure(loader, options, features);

	r = charge_bpf__load(loader->skeleton);
	if (r < 0)
		return explain_load(r, log, why);
	r = charge_bpf__attach(loader->skeleton);
	if (r < 0)
		return problem_set(why, r, "cannot attach to the kernel's hooks: %s", strerror(-r));
	return 0;
}

/* Returns the option without which the kernel cannot have its waits measured, or NULL. */
static const char *lacking_for_waits(const struct charge_features *features)
{
	if (!features->has_run_delay)
		return "CONFIG_SCHED_INFO";
	if (!features->has_quotas)
		return "CONFIG_CFS_BANDWIDTH";
	return features->throttles_tasks || access(KPROBE_PMU, F_OK) == 0 ? NULL :
									    "CONFIG_KPROBE_EVENTS";
}

/* Counting needs less of the kernel than measuring waits does, and so goes on without that. */
static int load_with_waits_or_without(struct charge_loader *loader,
				      const struct charge_loader_options *options,
				      struct problem *why)
{
	struct charge_features features = probe_features();
	const char *lacking = lacking_for_waits(&features);

	if (options->waits && !lacking) {
		loader->wait_table_size = CHARGE_MAX_WAIT_TABLE_SIZE;
		while (loader->wait_table_size > MIN_WAIT_TABLE_SIZE &&
		       loader->wait_table_size * options->n_cpus > WAIT_ENTRIES)
			loader->wait_table_size /= 2;
		if (load(loader, options, &features, &loader->no_waits) == 0)
			return 0;
		loader->wait_table_size = 0;
	} else if (options->waits) {
		problem_set(&loader->no_waits, -EOPNOTSUPP, "the kernel was built without %s",
			    lacking);
	}
	return load(loader, options, &features, why);
}

static int duplicate(int fd)
{
	return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

/* While it is detached, a copy of the program's descriptor keeps one free for the link. */
int charge_loader_watch_resumes(struct charge_loader *loader, bool watch)
{
	int r;

	if (loader->resume_fd < 0)
		return 0;
	closep(&loader->resume_link_fd);
	handover_forget_fd(loader->handover, RESUME_LINK);
	loader->resume_link_fd = watch ? bpf_raw_tracepoint_open(NULL, loader->resume_fd) :
					 duplicate(loader->resume_fd);
	r = loader->resume_link_fd < 0 ? last_error() : 0;
	if (watch)
		handover_keep_fd(loader->handover, RESUME_LINK, loader->resume_link_fd);
	return r;
}

/*
 * These three return a descriptor for the caller, or -1. It is from the skeleton, and then is kept
 * in the handover, or else from the handover.
 */

static int open_map(const struct charge_loader *loader, const char *name)
{
	int fd;

	if (!loader->skeleton)
		return handover_take_fd(loader->handover, name);
	fd = duplicate(bpf_object__find_map_fd_by_name(loader->skeleton->obj, name));
	handover_keep_fd(loader->handover, name, fd);
	return fd;
}

static int open_program(const struct charge_loader *loader, const char *name)
{
	int fd;

	if (!loader->skeleton)
		return handover_take_fd(loader->handover, name);
	fd = duplicate(
		bpf_program__fd(bpf_object__find_program_by_name(loader->skeleton->obj, name)));
	handover_keep_fd(loader->handover, name, fd);
	return fd;
}

/* libbpf does not close a link that is disconnected. */
static int open_link(const struct charge_loader *loader, const char *name, struct bpf_link *link)
{
	if (!link)
		return handover_take_fd(loader->handover, name);
	bpf_link__disconnect(link);
	handover_keep_fd(loader->handover, name, bpf_link__fd(link));
	return bpf_link__fd(link);
}

#define OPEN_LINK(loader, program)          \
	open_link(loader, "link-" #program, \
		  (loader)->skeleton ? (loader)->skeleton->links.program : NULL)

static void *map_array(const struct charge_loader *loader, const char *name, size_t size)
{
	CLEANUP(closep) int fd = open_map(loader, name);
	void *memory =
		fd < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* Opens what the daemon uses. The links keep the rest alive. */
static int open_parts(struct charge_loader *loader, bool has_budget)
{
	const int link_fds[CHARGE_LINKS] = {
		OPEN_LINK(loader, on_switch),	 OPEN_LINK(loader, on_attach),
		OPEN_LINK(loader, on_migration), OPEN_LINK(loader, on_unthrottle),
		OPEN_LINK(loader, on_mkdir),
	};

	memcpy(loader->link_fds, link_fds, sizeof(link_fds));
	loader->resume_link_fd = OPEN_LINK(loader, on_resume);
	loader->resume_fd = open_program(loader, "on_resume");
	if (loader->resume_fd >= 0 && loader->resume_link_fd < 0)
		loader->resume_link_fd = duplicate(loader->resume_fd);
	loader->sync_fd = open_program(loader, "on_sync");
	loader->counters_fd = open_map(loader, "counters");
	loader->slot_of_fd = open_map(loader, "slot_of");
	loader->spares_fd = open_map(loader, "spares");
	loader->births_fd = open_map(loader, "births");
	if (loader->counters_fd < 0 || loader->slot_of_fd < 0 || loader->spares_fd < 0 ||
	    loader->births_fd < 0 || loader->sync_fd < 0 ||
	    (loader->resume_fd < 0) != (loader->resume_link_fd < 0))
		return last_error();

	loader->globals = map_array(loader, ".bss", sizeof(*loader->globals));
	loader->cpus = map_array(loader, "cpus", loader->cpus_bytes);
	loader->slots = map_array(loader, "slots", CHARGE_SLOTS * loader->slot_bytes);
	loader->wait_entries = map_array(loader, "wait_entries",
					 loader->n_wait_entries * sizeof(struct wait_entry));
	loader->wait_overflows = map_array(loader, "wait_overflows",
					   loader->n_wait_overflows * sizeof(struct wait_overflow));
	if (has_budget)
		loader->samples =
			map_array(loader, "samples", CHARGE_SLOTS * loader->samples_bytes);
	if (!loader->globals || !loader->cpus || !loader->slots || !loader->wait_entries ||
	    !loader->wait_overflows || (has_budget && !loader->samples))
		return last_error();
	return 0;
}

uint64_t charge_loader_fingerprint(uint64_t fingerprint)
{
	size_t size;
	const void *program = charge_bpf__elf_bytes(&size);

	return handover_mix(fingerprint, program, size);
}

/* What belongs to a slot takes whole cache lines, so that CPUs do not contend for them. */
static size_t whole_lines(size_t bytes)
{
	return (bytes + CACHE_LINE_BYTES - 1) / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
}

static int load_if_possible(struct charge_loader *loader,
			    const struct charge_loader_options *options, struct problem *why)
{
	int r;

	/* A 32-bit kernel's cgroup ids are not inode numbers, so all counts would stay 0. */
	if (sizeof(long) < sizeof(uint64_t))
		return problem_set(why, -EOPNOTSUPP, "the BPF program needs a 64-bit system");
	if (access(BTF_FILE, R_OK) < 0)
		return problem_set(why, -EOPNOTSUPP,
				   "the kernel has no " BTF_FILE "; "
				   "use one built with CONFIG_DEBUG_INFO_BTF");
	/* Some older kernels would load the program, and then fail each of its reads. */
	if (is_locked_down())
		return explain_lockdown(why);

	libbpf_set_print(NULL);
	r = load_with_waits_or_without(loader, options, why);
	/* libbpf has parsed the kernel's BTF, and the heap would keep those megabytes for good. */
	malloc_trim(0);
	return r;
}

int charge_loader_init(struct charge_loader *loader, const struct charge_loader_options *options,
		       struct problem *why)
{
	const struct charge_loader earlier = *loader;
	int r;

	*loader = (struct charge_loader){
		.handover = options->handover,
		.counters_fd = -1,
		.slot_of_fd = -1,
		.spares_fd = -1,
		.births_fd = -1,
		.sync_fd = -1,
		.resume_fd = -1,
		.resume_link_fd = -1,
		.cpus_bytes = options->n_cpus * sizeof(struct charge_cpu),
		.slot_bytes = whole_lines(sizeof(struct charge_slot) +
					  options->n_events * sizeof(struct charge_counter)),
		.samples_bytes = whole_lines(sizeof(struct charge_samples) +
					     options->n_events * sizeof(__u64)),
	};

	memset(loader->link_fds, -1, sizeof(loader->link_fds));
	if (handover_is_taken_up(options->handover)) {
		loader->wait_table_size = earlier.wait_table_size;
		loader->no_waits = earlier.no_waits;
		loader->n_wait_entries = earlier.n_wait_entries;
		loader->n_wait_overflows = earlier.n_wait_overflows;
	} else if ((r = load_if_possible(loader, options, why)) < 0) {
		return r;
	}

	r = open_parts(loader, options->budget_ppm > 0);
	charge_bpf__destroy(TAKE_PTR(loader->skeleton));
	return r < 0 ? problem_set(why, r, "cannot open the BPF maps: %s", strerror(-r)) : 0;
}

void charge_loader_done(struct charge_loader *loader)
{
	if (!loader->cpus_bytes)
		return;
	for (size_t i = 0; i < CHARGE_LINKS; i++)
		closep(&loader->link_fds[i]);
	closep(&loader->counters_fd);
	closep(&loader->slot_of_fd);
	closep(&loader->spares_fd);
	closep(&loader->births_fd);
	closep(&loader->sync_fd);
	closep(&loader->resume_fd);
	closep(&loader->resume_link_fd);
	if (loader->globals)
		munmap((void *)loader->globals, sizeof(*loader->globals));
	if (loader->cpus)
		munmap(loader->cpus, loader->cpus_bytes);
	if (loader->slots)
		munmap(loader->slots, CHARGE_SLOTS * loader->slot_bytes);
	if (loader->samples)
		munmap(loader->samples, CHARGE_SLOTS * loader->samples_bytes);
	if (loader->wait_entries)
		munmap(loader->wait_entries, loader->n_wait_entries * sizeof(struct wait_entry));
	if (loader->wait_overflows)
		munmap(loader->wait_overflows,
		       loader->n_wait_overflows * sizeof(struct wait_overflow));
	charge_bpf__destroy(loader->skeleton);
}

int charge_loader_run_on(const struct charge_loader *loader, int cpu, unsigned flags)
{
	__u64 arguments[] = { flags, cpu };
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = arguments,
		    .ctx_size_in = sizeof(arguments));

	if (!(flags & CHARGE_SYNC_REMOTE)) {
		options.flags = BPF_F_TEST_RUN_ON_CPU;
		options.cpu = cpu;
	}
	for (int i = 0; i < SYNC_TRIES; i++) {
		int r = bpf_prog_test_run_opts(loader->sync_fd, &options);

		if (r < 0 || options.retval != CHARGE_SYNC_AGAIN)
			return r < 0 ? r : (int)options.retval;
	}
	return -EBUSY;
}
