/* SPDX-License-Identifier: MIT */
/* Keeps each delivered total under a hash of its container's id, its since_ns and its name. */
#include "client/libcgperf/ledger.h"

#include "lib/util/clock.h"

/*
 * A container is missing from one snapshot if it exits while that is made, and from several if it
 * is selected by a name that a restarted daemon has yet to read. Its totals are kept so much
 * longer.
 */
#define KEPT_NS (30 * NS_PER_S)

#define FNV_PRIME UINT64_C(0x100000001b3)

/* The totals besides the counters'. No event is named like this. */
#define NAME_CPU " cpu"
#define NAME_WAIT " wait"

struct ledger_entry {
	uint64_t key;	/* 0 if the entry is free */
	uint64_t value; /* a total, or 0 under the container's own key */
	uint64_t at_ns; /* of the snapshot that brought it */
};

/* One container of a snapshot, while it is adjusted. */
struct ledger_account {
	const struct ledger *ledger;
	uint64_t key;
	const struct ledger_entry *known; /* NULL if it was never delivered */
};

static uint64_t key_with(uint64_t key, const char *name)
{
	for (name = name ?: ""; *name; name++)
		key = (key ^ (uint8_t)*name) * FNV_PRIME;
	return (key * FNV_PRIME) ?: 1;
}

static uint64_t key_of(const Cgperf__V1__Container *container)
{
	return key_with(container->since_ns * FNV_PRIME, container->id);
}

/* Returns the key's entry, or the free one that it would take. */
static struct ledger_entry *slot_of(const struct ledger *ledger, uint64_t key)
{
	size_t i = key % ledger->capacity;

	while (ledger->entries[i].key && ledger->entries[i].key != key)
		i = (i + 1) % ledger->capacity;
	return &ledger->entries[i];
}

static const struct ledger_entry *find(const struct ledger *ledger, uint64_t key)
{
	const struct ledger_entry *entry = slot_of(ledger, key);

	return entry->key ? entry : NULL;
}

static void put(struct ledger *ledger, struct ledger_entry entry)
{
	ledger->n += !TAKE(*slot_of(ledger, entry.key), entry).key;
}

static bool is_needed(const struct ledger *ledger, const struct ledger_entry *entry)
{
	return entry->key && entry->at_ns + KEPT_NS >= ledger->before_last_ns;
}

/* Makes room for that many more entries. Old ones are dropped only then. */
static int reserve(struct ledger *ledger, size_t n)
{
	struct ledger old = *ledger;
	struct ledger_entry *entries;

	if (2 * (old.n + n) < old.capacity)
		return 0;
	for (size_t i = 0; i < old.capacity; i++)
		n += is_needed(&old, &old.entries[i]);
	entries = calloc(3 * n + 1, sizeof(*entries));
	if (!entries)
		return -ENOMEM;

	ledger->entries = entries;
	ledger->capacity = 3 * n + 1;
	ledger->n = 0;
	for (size_t i = 0; i < old.capacity; i++)
		if (is_needed(&old, &old.entries[i]))
			put(ledger, old.entries[i]);
	free(old.entries);
	return 0;
}

/* Sets a delta to what a total has grown by since it was delivered. Returns whether it could. */
static bool take_growth(const struct ledger_account *account, const char *name, uint64_t total,
			uint64_t *delta)
{
	const struct ledger_entry *entry = find(account->ledger, key_with(account->key, name));

	if (account->known &&
	    (!entry || entry->at_ns != account->known->at_ns || entry->value > total))
		return false;
	*delta = total - (entry ? entry->value : 0);
	return true;
}

/* Makes the shares add up to the delta again. What the daemon has not divided is UNKNOWN. */
static int balance_shares(Cgperf__V1__Runqueue *runqueue, uint64_t divided_ns)
{
	Cgperf__V1__Share **shares;
	size_t i = 0;

	/* The daemon's window began too early, so its shares tell nothing of this one. */
	if (divided_ns > runqueue->delta_ns) {
		while (runqueue->n_shares > 0)
			protobuf_c_message_free_unpacked(
				&runqueue->shares[--runqueue->n_shares]->base, NULL);
		while (runqueue->n_jobs > 0)
			protobuf_c_message_free_unpacked(&runqueue->jobs[--runqueue->n_jobs]->base,
							 NULL);
		divided_ns = 0;
	}
	if (divided_ns == runqueue->delta_ns)
		return 0;

	shares = reallocarray(runqueue->shares, runqueue->n_shares + 1, sizeof(void *));
	if (!shares)
		return -ENOMEM;
	runqueue->shares = shares;
	while (i < runqueue->n_shares && shares[i]->cause != CAUSE(UNKNOWN))
		i++;
	if (i == runqueue->n_shares) {
		shares[i] = calloc(1, sizeof(*shares[i]));
		if (!shares[i])
			return -ENOMEM;
		cgperf__v1__share__init(shares[i]);
		runqueue->n_shares++;
		PROTO_SET(shares[i], cause, CAUSE(UNKNOWN));
	}
	PROTO_SET(shares[i], delta_ns, shares[i]->delta_ns + runqueue->delta_ns - divided_ns);
	for (; i > 0 && shares[i - 1]->delta_ns < shares[i]->delta_ns; i--)
		SWAP(shares[i - 1], shares[i]);
	return 0;
}

/* Makes a window start at a monotonic time, and gives it the CPU time since then. */
static void move_window(const struct ledger_account *account, const Cgperf__V1__Snapshot *snapshot,
			uint64_t start_ns, Cgperf__V1__Container *container)
{
	uint64_t window_ns = saturating_sub(snapshot->monotonic_ns, start_ns), cpu_ns;

	/* The window of an exited container ends earlier, and starts where the host's did. */
	if (container->exited)
		window_ns = min_u64(window_ns,
				    container->window_ns +
					    saturating_sub(window_ns, snapshot->host->window_ns));
	if (TAKE(container->window_ns, window_ns) == window_ns || window_ns == 0 ||
	    !account->known || !container->usage || !container->usage->has_cpu_ns ||
	    !take_growth(account, NAME_CPU, container->usage->cpu_ns, &cpu_ns))
		return;
	PROTO_SET(container, cpus, (double)cpu_ns / (double)window_ns);
	container->has_cpus_missing = false;
	if (container->runqueue && container->runqueue->has_ran_ns)
		container->runqueue->ran_ns = cpu_ns;
}

/* Returns 1 if the container is adjusted, 0 if it needs no adjusting, or -ENOMEM. */
static int adjust(const struct ledger *ledger, const Cgperf__V1__Snapshot *snapshot,
		  Cgperf__V1__Container *container)
{
	uint64_t key = key_of(container), divided_ns;
	struct ledger_account account = { ledger, key, find(ledger, key) };
	Cgperf__V1__Runqueue *runqueue = container->runqueue;
	bool is_whole_life = true;

	/* The daemon knows where a window starts once this subscription has had the container. */
	if (!ledger->awaits_first &&
	    (!account.known || account.known->at_ns == ledger->last.monotonic_ns))
		return 0;

	for (size_t i = 0; i < container->n_counters; i++) {
		Cgperf__V1__Counter *counter = container->counters[i];

		if (!counter->has_total || !counter->has_delta)
			continue;
		is_whole_life &= counter->delta == counter->total;
		take_growth(&account, counter->event, counter->total, &counter->delta);
	}
	if (account.known)
		move_window(&account, snapshot, account.known->at_ns, container);
	else if (!is_whole_life)
		move_window(&account, snapshot,
			    saturating_sub(snapshot->monotonic_ns + container->since_ns,
					   snapshot->time_ns),
			    container);

	if (!runqueue || !runqueue->has_total_ns)
		return 1;
	divided_ns = runqueue->delta_ns;
	take_growth(&account, NAME_WAIT, runqueue->total_ns, &runqueue->delta_ns);
	return balance_shares(runqueue, divided_ns) ?: 1;
}

/* Counts the host as the last container. */
static Cgperf__V1__Container *container_at(const Cgperf__V1__Snapshot *snapshot, size_t i)
{
	return i < snapshot->n_containers ? snapshot->containers[i] : snapshot->host;
}

int ledger_adjust(struct ledger *ledger, Cgperf__V1__Snapshot *snapshot)
{
	size_t n_entries = 0;
	int r, has_changed = 0;

	if (!snapshot->host)
		return 0;
	for (size_t i = 0; i <= snapshot->n_containers; i++)
		n_entries += container_at(snapshot, i)->n_counters + 3;
	r = reserve(ledger, n_entries);
	if (r < 0 || !ledger->was_resumed)
		return r;

	/* The host comes last, since the others need its window as the daemon gave it. */
	for (size_t i = 0; i <= snapshot->n_containers; i++) {
		r = adjust(ledger, snapshot, container_at(snapshot, i));
		if (r < 0)
			return r;
		has_changed |= r;
	}
	return has_changed;
}

static void note_container(struct ledger *ledger, const Cgperf__V1__Container *container,
			   uint64_t at_ns)
{
	uint64_t key = key_of(container);

	if (container->exited)
		return;
	put(ledger, (struct ledger_entry){ key, 0, at_ns });
	for (size_t i = 0; i < container->n_counters; i++)
		if (container->counters[i]->has_total)
			put(ledger,
			    (struct ledger_entry){ key_with(key, container->counters[i]->event),
						   container->counters[i]->total, at_ns });
	if (container->usage && container->usage->has_cpu_ns)
		put(ledger, (struct ledger_entry){ key_with(key, NAME_CPU),
						   container->usage->cpu_ns, at_ns });
	if (container->runqueue && container->runqueue->has_total_ns)
		put(ledger, (struct ledger_entry){ key_with(key, NAME_WAIT),
						   container->runqueue->total_ns, at_ns });
}

void ledger_commit(struct ledger *ledger, const Cgperf__V1__Snapshot *snapshot)
{
	if (!snapshot->host)
		return;
	for (size_t i = 0; i <= snapshot->n_containers; i++)
		note_container(ledger, container_at(snapshot, i), snapshot->monotonic_ns);

	ledger->awaits_first = false;
	ledger->before_last_ns = ledger->last.monotonic_ns;
	cgperf__v1__resume__init(&ledger->last);
	PROTO_SET(&ledger->last, since_ns, snapshot->host->since_ns);
	PROTO_SET(&ledger->last, monotonic_ns, snapshot->monotonic_ns);
	PROTO_SET(&ledger->last, exits, snapshot->exits);
}

Cgperf__V1__Resume *ledger_resume(struct ledger *ledger)
{
	ledger->was_resumed = ledger->awaits_first = ledger->last.has_monotonic_ns;
	return ledger->was_resumed ? &ledger->last : NULL;
}

void ledger_done(struct ledger *ledger)
{
	free(TAKE(*ledger, (struct ledger){}).entries);
}
