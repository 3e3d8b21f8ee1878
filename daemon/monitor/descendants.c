/* SPDX-License-Identifier: MIT */
/* Keeps a tree of totals below a container, in which a cgroup takes over its removed children's. */
#include "daemon/monitor/descendants.h"

#include "lib/util/alloc.h"

#define MAX_TOTALS 3

/* The totals of one controller, which come from one file. */
static const struct descendants_kind {
	size_t n;
	int fields[MAX_TOTALS];
	bool overlaps; /* Two levels can count the same moment. */
} kinds[] = {
	{ 1, { USAGE_OOM_KILLS } },
	{ 3, { USAGE_CPU_THROTTLED, USAGE_CPU_PERIODS, USAGE_CPU_THROTTLED_PERIODS }, true },
};

struct descendant {
	uint64_t id;		      /* in the controller's hierarchy */
	uint64_t totals[MAX_TOTALS];  /* with those below it, when it was last read */
	uint64_t removed[MAX_TOTALS]; /* the sums of its children that are gone */
	bool exists;
	struct descendant *children;
	UT_hash_handle hh;
};

struct descendants {
	struct descendants_tree {
		struct descendant container;
		size_t n; /* below that */
	} trees[ARRAY_SIZE(kinds)];
};

struct descendants_walk {
	struct usage_reader *reader;
	const struct descendants_kind *kind;
	struct descendants_tree *tree;
	int hierarchy;
	size_t max_n;
};

/* Frees the children that no longer exist, or all, and returns how many cgroups that was. */
static size_t remove_children(struct descendant *parent, bool all)
{
	struct descendant *child, *next;
	size_t n = 0;

	HASH_ITER (hh, parent->children, child, next) {
		if (TAKE(child->exists, false) && !all)
			continue;
		for (size_t i = 0; i < MAX_TOTALS; i++)
			parent->removed[i] += child->totals[i];
		n += 1 + remove_children(child, true);
		HASH_DEL(parent->children, child);
		free(child);
	}
	return n;
}

void descendants_free(struct descendants *descendants)
{
	for (size_t k = 0; descendants && k < ARRAY_SIZE(kinds); k++)
		remove_children(&descendants->trees[k].container, true);
	free(descendants);
}

static struct descendant *find_child(const struct descendants_walk *walk,
				     const struct descendant *parent,
				     const struct cgroup_node *node)
{
	struct descendant *child;

	HASH_FIND(hh, parent->children, &node->cgroup.ids[walk->hierarchy], sizeof(uint64_t),
		  child);
	return child;
}

/* Siblings get their places before any of their children, so a full tree lacks the deepest. */
static void update_children(const struct descendants_walk *walk, const struct cgroup_node *node,
			    struct descendant *parent)
{
	for (const struct cgroup_node *each = node->children; each; each = each->next) {
		struct descendant *child = find_child(walk, parent, each);
		uint64_t id = each->cgroup.ids[walk->hierarchy];

		if (!child && id && walk->tree->n < walk->max_n) {
			child = xcalloc(1, sizeof(*child));
			child->id = id;
			HASH_ADD(hh, parent->children, id, sizeof(id), child);
			walk->tree->n++;
		}
		if (child)
			child->exists = true;
	}
	walk->tree->n -= remove_children(parent, false);
}

/* Returns how long the children saw themselves throttled by any level, or 0 if that is unknown. */
static uint64_t throttling_seen(const struct descendants_walk *walk, const struct cgroup_node *node,
				const struct descendant *parent)
{
	uint64_t sum_ns = parent->removed[0], ns;

	for (const struct cgroup_node *each = node->children; each; each = each->next)
		if (find_child(walk, parent, each) &&
		    usage_read_throttling_seen(walk->reader, &each->cgroup, &ns) == 0)
			sum_ns += ns;
	return sum_ns;
}

/*
 * The time throttled at two levels is at least the larger of theirs, and at most the sum. What the
 * children saw can be more, since that includes the quotas further up.
 */
static uint64_t combine(const struct descendants_walk *walk, const struct cgroup_node *node,
			const struct descendant *parent, int field, uint64_t own, uint64_t below)
{
	if (!walk->kind->overlaps)
		return own + below;
	if (field != USAGE_CPU_THROTTLED || own == 0 || below == 0)
		return max_u64(own, below);
	return max_u64(max_u64(own, below),
		       min_u64(own + below, throttling_seen(walk, node, parent)));
}

/* Adds what lies below a cgroup to those fields of its usage. Returns 0 or a negative errno. */
static int add_below(const struct descendants_walk *walk, const struct cgroup_node *node,
		     struct descendant *parent, usage_fields fields, struct usage *usage);

/* Updates the totals of a child. One that has just been removed keeps its last. */
static int read_child(const struct descendants_walk *walk, const struct cgroup_node *node,
		      struct descendant *child, usage_fields fields)
{
	struct cgroup_ref cgroup = node->cgroup;
	struct usage usage;
	int error;

	cgroup.fd_cache = NULL;
	usage_read(walk->reader, &cgroup, fields, &usage);
	error = usage.errors[__builtin_ctzll(fields)];
	if (error)
		return error == -ENODEV ? 0 : error;
	return add_below(walk, node, child, fields, &usage);
}

static int add_below(const struct descendants_walk *walk, const struct cgroup_node *node,
		     struct descendant *parent, usage_fields fields, struct usage *usage)
{
	int r = 0;

	update_children(walk, node, parent);
	for (const struct cgroup_node *each = node->children; each && !r; each = each->next) {
		struct descendant *child = find_child(walk, parent, each);

		r = child ? read_child(walk, each, child, fields) : 0;
	}

	/* On v2, either all children have the controller or none has. */
	if (r < 0 && r != -ENOENT)
		return r;

	for (size_t i = 0; i < walk->kind->n; i++) {
		int field = walk->kind->fields[i];
		uint64_t below = parent->removed[i];

		if (!(fields & BIT(field)) || usage->errors[field])
			continue;
		for (struct descendant *child = parent->children; child; child = child->hh.next)
			below += child->totals[i];
		usage->values[field] = parent->totals[i] =
			max_u64(parent->totals[i],
				combine(walk, node, parent, field, usage->values[field], below));
	}
	return 0;
}

void descendants_read(struct usage_reader *reader, const struct cgroup_node *node,
		      usage_fields fields, struct descendants **kept, struct usage *usage)
{
	for (size_t k = 0; node && (node->children || *kept) && k < ARRAY_SIZE(kinds); k++) {
		const struct descendants_kind *kind = &kinds[k];
		struct descendants_walk walk = { reader, kind };
		usage_fields wanted = 0;
		int r;

		for (size_t i = 0; i < kind->n; i++)
			if ((fields & BIT(kind->fields[i])) && !usage->errors[kind->fields[i]])
				wanted |= BIT(kind->fields[i]);
		if (!wanted || !usage_is_local(reader->mounts, kind->fields[0]))
			continue;

		*kept = *kept ?: xcalloc(1, sizeof(**kept));
		walk.tree = &(*kept)->trees[k];
		walk.hierarchy = usage_hierarchy(reader->mounts, kind->fields[0]);
		walk.max_n = relatives_max_descendants(node);
		r = add_below(&walk, node, &walk.tree->container, wanted, usage);
		if (r < 0)
			usage_fail(wanted, r, usage);
	}
}
