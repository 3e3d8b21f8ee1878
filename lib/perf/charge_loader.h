/* SPDX-License-Identifier: MIT */
/* Loads and attaches charge.bpf.c, and maps its arrays into this process. */
#pragma once

#include "lib/perf/charge.h"
#include "lib/perf/counter.h"
#include "lib/perf/handover.h"

/* The programs that are attached for as long as they are loaded. */
#define CHARGE_LINKS 5

#define CHARGE_MAX_WAIT_TABLE_SIZE 16384

struct charge_loader {
	struct charge_bpf *skeleton; /* only while it loads */
	struct handover *handover;
	int link_fds[CHARGE_LINKS];
	int counters_fd, slot_of_fd, spares_fd, births_fd, sync_fd;
	int resume_fd, resume_link_fd; /* both -1 if the kernel lacks the tracepoint */
	volatile struct charge_globals *globals;

	struct charge_cpu *cpus;
	size_t cpus_bytes;
	char *slots;
	size_t slot_bytes;    /* of each */
	char *samples;	      /* NULL without a budget */
	size_t samples_bytes; /* of each slot's */

	size_t wait_table_size;	 /* 0 unless waiting is measured */
	struct problem no_waits; /* why it is not, although that was asked for */
	struct wait_entry *wait_entries;
	struct wait_overflow *wait_overflows;
	size_t n_wait_entries, n_wait_overflows;
};

struct charge_loader_options {
	int n_cpus;
	size_t n_events;
	bool cgroup_v1;
	bool waits;		   /* measure them, if the kernel allows that */
	uint32_t budget_ppm;	   /* 0 for none */
	struct handover *handover; /* or NULL */
};

/*
 * Loads the program, or takes it up from a handover whose memory the loader is in. Returns 0, or a
 * negative errno and why. charge_loader_done() must follow either.
 */
MUST_CHECK int charge_loader_init(struct charge_loader *loader,
				  const struct charge_loader_options *options, struct problem *why);
void charge_loader_done(struct charge_loader *loader);

/* Adds the program to a handover's fingerprint. */
uint64_t charge_loader_fingerprint(uint64_t fingerprint);

/*
 * Runs on_sync() for a CPU, with charge_sync_flags. Any program that had started on that CPU has
 * ended when this returns. Returns a charge_sync_result, -ENXIO if the CPU is offline, or -EBUSY.
 */
int charge_loader_run_on(const struct charge_loader *loader, int cpu, unsigned flags);

/* Attaches or detaches on_resume(), which starts out attached. Returns 0 or a negative errno. */
int charge_loader_watch_resumes(struct charge_loader *loader, bool watch);

static inline struct charge_samples *charge_loader_samples(const struct charge_loader *loader,
							   uint32_t slot)
{
	return (struct charge_samples *)(loader->samples + slot * loader->samples_bytes);
}

static inline struct charge_slot *charge_loader_slot(const struct charge_loader *loader,
						     uint32_t slot)
{
	return (struct charge_slot *)(loader->slots + slot * loader->slot_bytes);
}

static inline struct counter_reading
charge_loader_reading(const volatile struct charge_counter *counter)
{
	uint64_t running_ns = counter->running_ns;

	return (struct counter_reading){ counter->value, running_ns + counter->lost_ns,
					 running_ns };
}
