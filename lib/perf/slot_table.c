/* SPDX-License-Identifier: MIT */
#include "lib/perf/slot_table.h"

#include <bpf/bpf.h>

#include "lib/util/clock.h"

static void set_state(struct ledger *ledger, struct account *account, enum account_state state)
{
	DL_DELETE2(ledger->by_state[account->state], account, state_prev, state_next);
	DL_APPEND2(ledger->by_state[state], account, state_prev, state_next);
	account->state = state;
}

static void set_parent(struct account *account, struct account *parent)
{
	if (account->parent)
		DL_DELETE(account->parent->children, account);
	if (parent)
		DL_APPEND(parent->children, account);
	account->parent = parent;
}

/* The topmost tenant answers for all births below it. */
static void assign_tenant(struct ledger *ledger, struct account *account)
{
	uint32_t tenant = CHARGE_NO_SLOT;
	struct account *child;

	if (account->parent)
		tenant = loader_slot(ledger->bpf, account->parent->slot)->tenant;
	if (tenant == CHARGE_NO_SLOT && account->is_tenant)
		tenant = account->slot;

	loader_slot(ledger->bpf, account->slot)->tenant = tenant;
	DL_FOREACH (account->children, child)
		assign_tenant(ledger, child);
}

static struct account *account_new(struct ledger *ledger, uint64_t cgroup_id, uint32_t slot,
				   struct account *parent)
{
	size_t n = ledger->n_events;
	struct account *account;

	account = calloc(1, account_bytes(n));
	if (!account)
		return NULL;
	account->totals.counts = (struct counter_total *)(account + 1);
	account->transfers = (struct counter_reading *)(account->totals.counts + n);
	account->collected = account->transfers + n;
	account->cgroup_id = cgroup_id;
	account->slot = slot;
	account->epoch = *ledger->bpf->epoch;

	HASH_ADD(hh, ledger->by_id, cgroup_id, sizeof(cgroup_id), account);
	if (!HASH_ADDED(account->hh)) {
		free(account);
		return NULL;
	}
	DL_APPEND2(ledger->by_state[ACCOUNT_NEWBORN], account, state_prev, state_next);
	ledger->by_slot[slot] = account;
	set_parent(account, parent);
	return account;
}

static void free_slot(struct ledger *ledger, uint32_t slot)
{
	ledger->by_slot[slot] = NULL;
	ledger->free_slots[ledger->n_free++] = slot;
}

static uint32_t take_slot(struct ledger *ledger)
{
	uint32_t slot = ledger->free_slots[--ledger->n_free];

	memset(loader_slot(ledger->bpf, slot), 0, ledger->bpf->slot_bytes);
	return slot;
}

static int take_birth(struct ledger *ledger, const struct charge_birth *birth)
{
	struct account *account;

	if (birth->cgroup_id == 0) {
		free_slot(ledger, birth->slot);
		return 0;
	}

	account = account_new(ledger, birth->cgroup_id, birth->slot,
			      ledger->by_slot[birth->parent_slot]);
	if (!account)
		return -ENOMEM;
	account->totals.since_ns = birth->monotonic_ns;
	account->totals.from_birth = true;
	return 0;
}

int ledger_take_births(struct ledger *ledger)
{
	const struct loaded_bpf *bpf = ledger->bpf;

	while (ledger->birth_waits ||
	       (ledger->n_births != *bpf->noted_births &&
		bpf_map_lookup_and_delete_elem(bpf->births_fd, NULL, &ledger->birth) == 0)) {
		ledger->birth_waits = take_birth(ledger, &ledger->birth) < 0;
		if (ledger->birth_waits)
			return -ENOMEM;
		ledger->n_births++;
		ledger->n_spare--;
	}

	while (ledger->n_spare < CHARGE_SPARE_SLOTS && ledger->n_free > 0) {
		uint32_t slot = take_slot(ledger);

		if (bpf_map_update_elem(bpf->spares_fd, NULL, &slot, 0) < 0) {
			free_slot(ledger, slot);
			break;
		}
		ledger->n_spare++;
	}
	return 0;
}

static struct account *find_account(struct ledger *ledger, uint64_t cgroup_id)
{
	struct account *account;

	/* The kernel notes a birth before it shows the directory. */
	ledger_take_births(ledger);
	HASH_FIND(hh, ledger->by_id, &cgroup_id, sizeof(cgroup_id), account);
	return account;
}

/* Opens an account for a cgroup that is older than the daemon, or that found no spare slot. */
static int open_late(struct ledger *ledger, uint64_t cgroup_id, struct account *parent,
		     struct account **ret)
{
	struct account *account;
	uint32_t slot;
	int r;

	if (ledger->n_free == 0)
		return -ENOSPC;
	slot = take_slot(ledger);

	account = account_new(ledger, cgroup_id, slot, parent);
	if (!account) {
		free_slot(ledger, slot);
		return -ENOMEM;
	}
	r = bpf_map_update_elem(ledger->bpf->slot_of_fd, &cgroup_id, &slot, BPF_NOEXIST);
	if (r < 0) {
		ledger_retire(ledger, account);
		return r == -E2BIG ? -ENOSPC : r;
	}

	account->totals.since_ns = monotonic_ns();
	*ret = account;
	return 0;
}

int ledger_track(struct ledger *ledger, uint64_t cgroup_id, struct account *parent, bool is_tenant,
		 struct account **ret)
{
	struct account *account = find_account(ledger, cgroup_id);

	if (account && account->state == ACCOUNT_TRACKED)
		return -EEXIST;
	if (!account && ledger->birth_waits)
		return -ENOMEM;

	if (!account) {
		int r = open_late(ledger, cgroup_id, parent, &account);
		if (r < 0)
			return r;
	}
	set_state(ledger, account, ACCOUNT_TRACKED);
	account->is_tenant = is_tenant;
	assign_tenant(ledger, account);

	*ret = account;
	return 0;
}

void ledger_move(struct ledger *ledger, uint64_t cgroup_id, struct account *parent)
{
	struct account *account = find_account(ledger, cgroup_id);
	struct counter_reading sums[MAX_EVENTS] = {};

	if (!account)
		return;

	/* A parent that was there from the account's birth has had its counts all along. */
	for (const struct account *above = account->parent; above; above = above->parent)
		if (above == parent)
			return;

	/* Only what is charged from now on goes to the new parent. */
	ledger_sum(ledger, account, sums);
	for (size_t i = 0; i < ledger->n_events; i++) {
		if (account->parent)
			counter_reading_add(&account->parent->transfers[i], sums[i]);
		parent->transfers[i] = counter_reading_sub(parent->transfers[i], sums[i]);
	}
	set_parent(account, parent);
	assign_tenant(ledger, account);
}

void ledger_retire(struct ledger *ledger, struct account *account)
{
	bpf_map_delete_elem(ledger->bpf->slot_of_fd, &account->cgroup_id);
	HASH_DEL(ledger->by_id, account);
	set_state(ledger, account, ACCOUNT_RETIRED);
}

static void add_own(const struct ledger *ledger, const struct account *account,
		    struct counter_reading *sums)
{
	const struct charge_slot *slot = loader_slot(ledger->bpf, account->slot);

	for (size_t i = 0; i < ledger->n_events; i++) {
		counter_reading_add(&sums[i], reading_of(&slot->cells[i]));
		counter_reading_add(&sums[i], account->transfers[i]);
	}
}

void ledger_sum(const struct ledger *ledger, const struct account *account,
		struct counter_reading *sums)
{
	const struct account *child;

	add_own(ledger, account, sums);
	DL_FOREACH (account->children, child)
		ledger_sum(ledger, child, sums);
}

void ledger_reap(struct ledger *ledger)
{
	struct account *account, *next, *child, *next_child;

	/* A birth may name a retired slot as its parent. */
	if (ledger_take_births(ledger) < 0)
		return;

	DL_FOREACH_SAFE2 (ledger->by_state[ACCOUNT_RETIRED], account, next, state_next) {
		if (account->parent)
			add_own(ledger, account, account->parent->transfers);
		DL_FOREACH_SAFE (account->children, child, next_child) {
			set_parent(child, account->parent);
			assign_tenant(ledger, child);
		}
		set_parent(account, NULL);
		free_slot(ledger, account->slot);
		free(account);
	}
	ledger->by_state[ACCOUNT_RETIRED] = NULL;
}

size_t ledger_accounts(const struct ledger *ledger)
{
	return CHARGE_SLOTS - 1 - ledger->n_free - ledger->n_spare;
}

void ledger_init(struct ledger *ledger, const struct loaded_bpf *bpf, size_t n_events)
{
	ledger->bpf = bpf;
	ledger->n_events = n_events;
	for (uint32_t slot = CHARGE_SLOTS - 1; slot != CHARGE_NO_SLOT; slot--)
		ledger->free_slots[ledger->n_free++] = slot;
}

void ledger_done(struct ledger *ledger)
{
	HASH_CLEAR(hh, ledger->by_id);
	for (size_t slot = 0; slot < CHARGE_SLOTS; slot++)
		free(ledger->by_slot[slot]);
}
