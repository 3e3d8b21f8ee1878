/* SPDX-License-Identifier: MIT */

/*
 * /proc offers no snapshot, and reaping moves a process's CPU time into an ancestor's. A parent is
 * read before its descendants, so none that is then found can be in its figure already. One that
 * is found gone may be in neither, so the parent is read again. If its reaped time has moved, that
 * reading stands, and the descendants are checked once more. No new ones are taken on then, so
 * that the short-lived drop out, and a steady stream of them cannot keep the walk from its end.
 */
#include "lib/procfs/walk.h"

#include "lib/util/clock.h"

#define MAX_LISTINGS 8
#define MAX_RECHECKS 16

/* Reaping takes microseconds, unless the reaper loses its CPU in the middle. */
#define MAX_WAIT_NS (250 * NS_PER_MS)

/* Room for some 200,000 members. */
#define MAX_BYTES (64 << 20)

#define CPU_FIGURES (BIT(PROCESS_CPU_NS) | BIT(PROCESS_USER_NS) | BIT(PROCESS_SYSTEM_NS))
#define MEMORY_FIGURES                                                                     \
	(BIT(PROCESS_RESIDENT_BYTES) | BIT(PROCESS_ANON_BYTES) | BIT(PROCESS_FILE_BYTES) | \
	 BIT(PROCESS_SWAP_BYTES))

struct member {
	uint32_t pid;
	enum {
		UNSEEN,
		PRESENT,
		GONE,
		UNREADABLE,
	} state;
	int error, memory_error;
	struct process_stat stat; /* the latest */
	struct process_memory memory;

	struct wanted_tree *wanted;	   /* whose root it is, or NULL */
	const struct process_tree *inside; /* the nearest wanted tree above it, or NULL */
	struct member *parent, *children, *prev, *next;
	const struct process_table_entry *entry, *next_entry; /* its own, and its next child's */
	bool needs_listing;
	uint8_t listings, rechecks;

	/* The pass over its descendants that is under way. */
	bool entered;
	bool listed_late; /* after it was read, so that a descendant may have gone unnoticed */
	struct process_times reaped_before;
	uint64_t losses_before;
	struct member *next_child;
	struct process_usage total;

	UT_hash_handle hh;
};

int pid_compare(const void *a, const void *b)
{
	uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;

	return (left > right) - (left < right);
}

void process_usage_fail(struct process_usage *usage, unsigned figures, int error)
{
	for (int i = 0; i < PROCESS_FIGURE_COUNT; i++)
		if ((figures & BIT(i)) && !usage->errors[i])
			usage->errors[i] = (int16_t)error;
}

static void usage_add(struct process_usage *sum, const struct process_usage *part)
{
	for (int i = 0; i < PROCESS_FIGURE_COUNT; i++) {
		sum->values[i] += part->values[i];
		sum->errors[i] = sum->errors[i] ?: part->errors[i];
	}
}

/* An orphan may be listed under both its parents, and counts under the first. */
static int add_member(struct walk *walk, struct member *parent, uint32_t pid)
{
	const struct walk_context *context = walk->context;
	struct member *member;

	HASH_FIND(hh, walk->members, &pid, sizeof(pid), member);
	if (member)
		return 0;

	member = arena_try_alloc(&walk->arena, 1, sizeof(*member));
	if (!member)
		return -ENOMEM;
	*member = (struct member){
		.pid = pid,
		.wanted = bsearch(&pid, context->trees, context->n_trees, sizeof(*context->trees),
				  pid_compare),
		.parent = parent,
		.entry = context->process_table ? process_table_find(context->process_table, pid) :
						  NULL,
		.needs_listing = !context->process_table,
	};
	member->next_entry = member->entry ? member->entry->children : NULL;
	HASH_ADD(hh, walk->members, pid, sizeof(member->pid), member);
	if (!HASH_ADDED(member->hh))
		return -ENOMEM;

	if (parent) {
		member->inside = parent->wanted ? &parent->wanted->tree : parent->inside;
		parent->next_child = parent->next_child ?: member;
		DL_APPEND(parent->children, member);
	}
	return 0;
}

/* Whether its pid still means the process that was listed, or read before. */
static bool is_same_process(const struct member *member, const struct process_stat *stat)
{
	if (member->state == PRESENT)
		return stat->start_ticks == member->stat.start_ticks;
	if (stat->is_thread)
		return false;
	if (member->entry)
		return stat->start_ticks == member->entry->start_ticks;
	return !member->parent || stat->parent == member->parent->pid;
}

static int read_memory(struct walk_context *context, int fd, struct process_memory *ret)
{
	if (!context->has_swapped && procfs_read_resident(fd, &context->buffer, ret) == 0)
		return 0;
	return procfs_read_memory(fd, &context->buffer, ret);
}

/*
 * Its stat comes last, and so vouches for the rest. Returns 0, -ESRCH, -EINPROGRESS while it is
 * being reaped, or why it cannot be read.
 */
static int read_files(struct walk_context *context, struct member *member, int *ret_list_error)
{
	CLEANUP(closep) int fd = procfs_open(context->proc_fd, member->pid);
	struct process_stat stat;
	int r;

	if (fd < 0)
		return fd;
	if (member->needs_listing)
		*ret_list_error = procfs_read_children(fd, member->pid, &context->children);
	if (member->state == UNSEEN && (context->figures & MEMORY_FIGURES))
		member->memory_error = read_memory(context, fd, &member->memory);

	r = procfs_read_stat(fd, &context->buffer, &stat);
	if (r < 0)
		return r;
	if (stat.being_reaped)
		return -EINPROGRESS;
	if (!is_same_process(member, &stat))
		return -ESRCH;

	member->stat = stat;
	return 0;
}

static void lose(struct walk *walk, struct member *member, bool still_being_reaped)
{
	/* One that has only left its parent is taken on again where it is listed next. */
	if (still_being_reaped)
		member->error = -EBUSY;
	else
		HASH_DEL(walk->members, member);

	if (member->state == UNSEEN && member->parent)
		member->wanted = NULL;
	member->state = GONE;
	walk->losses++;
}

/* Its children are listed until no new one shows, since it may adopt its descendants' orphans. */
static int take_children(struct walk *walk, struct member *member)
{
	const struct process_children *children = &walk->context->children;

	for (size_t i = 0; i < children->n; i++) {
		int r = add_member(walk, member, children->pids[i]);
		if (r < 0)
			return r;
	}

	member->listed_late = member->listings++ > 0;
	member->needs_listing = member->next_child || (children->threaded && !member->listed_late);
	return member->needs_listing && member->listings == MAX_LISTINGS ? WALK_NEEDS_CENSUS :
									   WALK_MORE;
}

static bool has_patience(struct walk *walk)
{
	uint64_t now_ns = monotonic_ns();

	walk->give_up_ns = walk->give_up_ns ?: now_ns + MAX_WAIT_NS;
	return now_ns < walk->give_up_ns;
}

/* Brings what is known of a member up to date. Returns the same as walk_step(). */
static int observe(struct walk *walk, struct member *member)
{
	int list_error = 0, r;

	if (member->state == GONE || member->state == UNREADABLE)
		return WALK_MORE;

	r = read_files(walk->context, member, &list_error);
	if (r == -EINPROGRESS && has_patience(walk))
		return WALK_WAIT;
	walk->give_up_ns = 0;

	if (r == 0) {
		member->state = PRESENT;
		if (list_error)
			return WALK_NEEDS_CENSUS;
		return member->needs_listing ? take_children(walk, member) : WALK_MORE;
	}

	member->needs_listing = false;
	if (r != -ESRCH && r != -EINPROGRESS) {
		member->state = UNREADABLE;
		member->error = r;
	} else {
		lose(walk, member, r == -EINPROGRESS);
	}
	return WALK_MORE;
}

static void begin_pass(struct walk *walk, struct member *member)
{
	member->entered = true;
	member->listed_late = false;
	member->reaped_before = member->stat.reaped;
	member->losses_before = walk->losses;
	member->next_child = member->children;
	member->total = (struct process_usage){};
}

static struct process_usage usage_of(const struct member *member, uint64_t tick_ns)
{
	const struct process_stat *stat = &member->stat;
	const struct process_memory *memory = &member->memory;
	uint64_t user_ns = (stat->own.user + stat->reaped.user) * tick_ns;
	uint64_t system_ns = (stat->own.system + stat->reaped.system) * tick_ns;
	struct process_usage usage = { .values = {
					       [PROCESS_CPU_NS] = user_ns + system_ns,
					       [PROCESS_USER_NS] = user_ns,
					       [PROCESS_SYSTEM_NS] = system_ns,
					       [PROCESS_RESIDENT_BYTES] =
						       memory->anon_bytes + memory->file_bytes,
					       [PROCESS_ANON_BYTES] = memory->anon_bytes,
					       [PROCESS_FILE_BYTES] = memory->file_bytes,
					       [PROCESS_SWAP_BYTES] = memory->swap_bytes,
					       [PROCESS_THREADS] = stat->threads,
				       } };

	if (member->state == PRESENT)
		process_usage_fail(&usage, MEMORY_FIGURES, member->memory_error);
	else
		usage = (struct process_usage){};
	process_usage_fail(&usage, member->state == UNREADABLE ? ALL_FIGURES : CPU_FIGURES,
			   member->error);
	return usage;
}

static int leave(struct walk *walk, struct member *member)
{
	struct process_usage own = usage_of(member, walk->context->tick_ns);

	usage_add(&member->total, &own);
	if (member->wanted)
		*member->wanted = (struct wanted_tree){
			.tree = { member->pid, member->state != GONE,
				  member->stat.start_ticks * walk->context->tick_ns, member->inside,
				  member->total },
			.read = true,
		};

	member->entered = false;
	walk->at = member->parent;
	if (!member->parent)
		return WALK_DONE;
	usage_add(&member->parent->total, &member->total);
	return WALK_MORE;
}

static bool may_have_reaped(const struct walk *walk, const struct member *member)
{
	return (walk->context->figures & CPU_FIGURES) &&
	       (member->listed_late || walk->losses != member->losses_before);
}

/* Reaping a process that showed any time at all moves these by a tick or more. */
static bool has_reaped(const struct member *member)
{
	return member->state == PRESENT &&
	       (member->stat.reaped.user != member->reaped_before.user ||
		member->stat.reaped.system != member->reaped_before.system);
}

static int end_pass(struct walk *walk, struct member *member)
{
	if (member->needs_listing || may_have_reaped(walk, member)) {
		int r = observe(walk, member);
		if (r != WALK_MORE || member->next_child)
			return r;
	}

	if (may_have_reaped(walk, member) && has_reaped(member)) {
		if (member->rechecks < MAX_RECHECKS) {
			member->rechecks++;
			begin_pass(walk, member);
			return WALK_MORE;
		}
		process_usage_fail(&member->total, CPU_FIGURES, -EBUSY);
	}
	return leave(walk, member);
}

int walk_step(struct walk *walk)
{
	struct member *member = walk->at;
	int r;

	if (!member->entered) {
		r = observe(walk, member);
		if (r == WALK_MORE)
			begin_pass(walk, member);
		return r;
	}
	if (member->next_child) {
		walk->at = TAKE(member->next_child, member->next_child->next);
		return WALK_MORE;
	}
	if (member->next_entry) {
		uint32_t pid = TAKE(member->next_entry, member->next_entry->next)->pid;

		return add_member(walk, member, pid) ?: WALK_MORE;
	}
	return end_pass(walk, member);
}

int walk_start(struct walk *walk, struct walk_context *context, uint32_t pid)
{
	int r;

	*walk = (struct walk){ .context = context, .arena.limit_bytes = MAX_BYTES };
	r = add_member(walk, NULL, pid);
	walk->at = walk->members;
	return r;
}

void walk_done(struct walk *walk)
{
	HASH_CLEAR(hh, walk->members);
	arena_done(&walk->arena);
	*walk = (struct walk){};
}
