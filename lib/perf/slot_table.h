/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/perf/engine.h"
#include "lib/perf/loader.h"
#include "lib/util/hash.h"

/*
 * The daemon's side of the BPF slots: which are free, whose they are, and how they add up.
 * Accounts form a tree like that of their cgroups, with the cgroups that have no slot left out.
 */
struct account {
	struct engine_totals totals;
	enum account_state {
		ACCOUNT_NEWBORN, /* got its slot from the kernel, and may yet be tracked */
		ACCOUNT_TRACKED,
		ACCOUNT_RETIRED, /* has lost its cgroup, but some CPU may still charge it */
		ACCOUNT_STATES,
	} state;
	struct account *state_prev, *state_next;
	struct account *parent, *children, *prev, *next;

	uint64_t cgroup_id;
	uint32_t slot;
	uint32_t epoch; /* in which its birth was read */
	bool is_tenant;
	UT_hash_handle hh; /* by cgroup id, until it retires */

	/* One of each for every event. */
	struct counter_reading
		*transfers; /* from accounts that left the subtree, less those that joined */
	struct counter_reading *collected; /* its sum when the tally was last updated */
};

static inline size_t account_bytes(size_t n_events)
{
	return sizeof(struct account) +
	       n_events * (sizeof(struct counter_total) + 2 * sizeof(struct counter_reading));
}

struct ledger {
	const struct loaded_bpf *bpf;
	size_t n_events;
	struct account *by_id;
	struct account *by_state[ACCOUNT_STATES];
	struct account *by_slot[CHARGE_SLOTS];
	uint32_t free_slots[CHARGE_SLOTS];
	size_t n_free;
	size_t n_spare; /* handed to the kernel, and not yet heard of again */
	uint64_t n_births;
	struct charge_birth birth; /* the last that was read */
	bool birth_waits;	   /* for memory, with all that came after it */
};

/* Takes a zeroed ledger, and borrows bpf. */
void ledger_init(struct ledger *ledger, const struct loaded_bpf *bpf, size_t n_events);
void ledger_done(struct ledger *ledger);

/*
 * Opens accounts for the cgroups that the kernel gave a slot, and supplies it with spares.
 * Makes no system call if there is nothing to do. Returns 0, or -ENOMEM if some have to wait, so
 * that their ancestors' sums lack them for now.
 */
int ledger_take_births(struct ledger *ledger);

/* Adopts a newborn's account, or opens one. Returns 0, -ENOSPC, -EEXIST or -ENOMEM. */
MUST_CHECK int ledger_track(struct ledger *ledger, uint64_t cgroup_id, struct account *parent,
			    bool is_tenant, struct account **ret);

/* Puts a cgroup's account, if it has one, below a parent that was opened after it. */
void ledger_move(struct ledger *ledger, uint64_t cgroup_id, struct account *parent);

/* From here on, the cgroup is charged to the account above. */
void ledger_retire(struct ledger *ledger, struct account *account);

/* Folds retired accounts into their parents. Every CPU must have synced since they retired. */
void ledger_reap(struct ledger *ledger);

/* Adds all that was ever charged to an account and its descendants. */
void ledger_sum(const struct ledger *ledger, const struct account *account,
		struct counter_reading *sums);

size_t ledger_accounts(const struct ledger *ledger);

static inline struct counter_reading reading_of(const volatile struct charge_cell *cell)
{
	uint64_t running_ns = cell->running_ns;

	return (struct counter_reading){ cell->value, running_ns + cell->lost_ns, running_ns };
}
