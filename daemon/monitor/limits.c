/* SPDX-License-Identifier: MIT */
/* Adds up the limits of siblings that hold tasks, and takes the tightest along each path. */
#include "daemon/monitor/limits.h"

/* Beside the child that holds a container's tasks, nspawn and Podman keep their own in this one. */
#define SUPERVISOR "/supervisor"

/* So much in each period, which is 1 for all but a CPU quota. */
struct limit {
	uint64_t amount, period;
};

static const struct limit unlimited = { USAGE_UNLIMITED, 1 };

/* The search for one of a container's limits. */
struct limit_search {
	struct usage_reader *reader;
	struct relatives *descendants;
	const struct cgroup_node *container;
	struct relative *parent;
	size_t max_visited;

	int field;
	dev_t device; /* for USAGE_IO_LIMITS */
	enum io_column column;
	bool counts_tasks; /* where their lists are empty */
	size_t n_visited, n_counted;
};

static bool is_tighter(struct limit a, struct limit b)
{
	return a.amount != USAGE_UNLIMITED &&
	       (b.amount == USAGE_UNLIMITED ||
		(double)a.amount * (double)b.period < (double)b.amount * (double)a.period);
}

static struct limit sum_of(struct limit a, struct limit b)
{
	double rescaled = (double)b.amount * (double)a.period / (double)b.period;

	if (a.amount == 0)
		return b;
	if ((double)a.amount + rescaled >= 0x1p63 || b.amount == USAGE_UNLIMITED)
		return unlimited;
	return (struct limit){ a.amount + (uint64_t)rescaled, a.period };
}

static struct limit limit_in_rows(const struct limit_search *search, const struct io_row *rows,
				  size_t n)
{
	for (size_t i = 0; i < n; i++)
		if (rows[i].device == search->device && rows[i].values[search->column])
			return (struct limit){ rows[i].values[search->column], 1 };
	return unlimited;
}

static struct limit limit_in_usage(const struct usage *usage, int field)
{
	if (usage->errors[field] || usage->values[field] == USAGE_UNLIMITED ||
	    (field == USAGE_CPU_QUOTA && usage->errors[USAGE_CPU_PERIOD]))
		return unlimited;
	return (struct limit){ usage->values[field],
			       field == USAGE_CPU_QUOTA ? usage->values[USAGE_CPU_PERIOD] : 1 };
}

/* A root cgroup lacks the files, as does one that has no controller or has just been removed. */
static int read_limit(const struct limit_search *search, struct relative *cgroup, struct limit *ret)
{
	uint64_t unused;
	int r = relative_field(search->reader, cgroup, search->field, &unused);

	*ret = search->field == USAGE_IO_LIMITS ?
		       limit_in_rows(search, cgroup->io_limits.rows, cgroup->io_limits.n) :
		       limit_in_usage(&cgroup->usage, search->field);
	return r > 0 || r == -EOPNOTSUPP || r == -ENODEV ? 0 : r;
}

/* Leaves the count alone if the cgroup has none in the pids hierarchy. */
static int count_tasks(const struct limit_search *search, const struct cgroup_node *node,
		       uint64_t *ret)
{
	int r = relative_field(search->reader, relatives_find(search->descendants, node),
			       USAGE_TASKS, ret);

	return r > 0 || r == -ENODEV ? 0 : r;
}

/*
 * Returns 1 if the pids controller counts more tasks in a cgroup than in those of its children that
 * the limit's hierarchy has, 0 if not, or a negative errno.
 */
static int has_counted_tasks(struct limit_search *search, const struct cgroup_node *node)
{
	int h = usage_hierarchy(search->reader->mounts, search->field);
	uint64_t all = 0, below = 0;
	int r = node->cgroup.ids[h] ? count_tasks(search, node, &all) : 0;

	for (const struct cgroup_node *child = node->children;
	     child && r == 0 && below < all && ++search->n_counted <= search->max_visited;
	     child = child->next) {
		uint64_t n = 0;

		r = child->cgroup.ids[h] ? count_tasks(search, child, &n) : 0;
		below += n;
	}
	return r ?: below < all;
}

/*
 * Turns a cgroup's own limit into the most that the tasks in and below it can have. Returns 1, 0 if
 * there are no tasks, or a negative errno. It reads no further once the own limit is the answer.
 */
static int tighten_from_below(struct limit_search *search, const struct cgroup_node *node,
			      struct limit *limit)
{
	bool is_local = usage_is_local(search->reader->mounts, search->field);
	int found = search->counts_tasks ?
			    has_counted_tasks(search, node) :
			    relative_has_tasks(search->reader,
					       relatives_find(search->descendants, node),
					       search->field);
	struct limit sum = { 0, 1 }, most = is_local ? unlimited : *limit;

	if (found < 0)
		return found == -ENODEV || found == -ENXIO ? 0 : found;
	if (found)
		sum = is_local ? *limit : unlimited;

	for (const struct cgroup_node *child = node->children;
	     child && (!found || is_tighter(sum, most)); child = child->next) {
		struct limit part;
		int r;

		if (streq(strrchr(child->path, '/'), SUPERVISOR))
			continue;
		if (++search->n_visited > search->max_visited) {
			*limit = most;
			return 1;
		}
		r = read_limit(search, relatives_find(search->descendants, child), &part) ?:
			    tighten_from_below(search, child, &part);
		if (r < 0)
			return r;
		if (r > 0)
			sum = sum_of(sum, part);
		found |= r;
	}
	if (found)
		*limit = is_tighter(sum, most) ? sum : most;
	return found;
}

/*
 * On v1, the lists leave out tasks outside the reader's pid namespace. So if they are all empty,
 * the tasks are taken to be where the pids hierarchy has them.
 */
static int tighten_by_tasks(struct limit_search *search, struct limit *limit)
{
	const struct mounts *mounts = search->reader->mounts;
	int r;

	search->counts_tasks = false;
	search->n_visited = 0;
	r = tighten_from_below(search, search->container, limit);
	if (r != 0 || usage_hierarchy(mounts, search->field) == mounts->of[CONTROLLER_V2])
		return r;

	search->counts_tasks = true;
	search->n_visited = search->n_counted = 0;
	return tighten_from_below(search, search->container, limit);
}

/* Turns the container's own limit into the one it meets. Returns how many levels up that is. */
static int tighten(struct limit_search *search, struct limit *limit)
{
	int r = search->max_visited ? tighten_by_tasks(search, limit) : 0, level = 0, tightest = 0;

	if (r < 0 || usage_is_local(search->reader->mounts, search->field))
		return r < 0 ? r : 0;

	for (struct relative *ancestor = search->parent; ancestor; ancestor = ancestor->parent) {
		struct limit above;

		r = read_limit(search, ancestor, &above);
		if (r < 0)
			return r;
		level++;
		if (is_tighter(above, *limit)) {
			*limit = above;
			tightest = level;
		}
	}
	return tightest;
}

static int tighten_number(struct limit_search *search, struct usage *usage)
{
	struct limit limit = limit_in_usage(usage, search->field);
	int level = tighten(search, &limit);

	if (level < 0 || limit.amount == USAGE_UNLIMITED)
		return level;
	usage->values[search->field] = limit.amount;
	usage->errors[search->field] = 0;
	if (search->field == USAGE_CPU_QUOTA) {
		usage->values[USAGE_CPU_PERIOD] = limit.period;
		usage->errors[USAGE_CPU_PERIOD] = 0;
	}
	return level;
}

/* The table has one level, which is the highest of any of its limits. */
static int tighten_io(struct limit_search *search, struct usage *usage)
{
	struct io_table own = usage->io_limits, *out = &usage->io_limits;
	int highest = 0;

	out->n = 0;
	for (size_t i = 0; i < usage->io_devices.n; i++) {
		struct io_row row = { search->device = usage->io_devices.rows[i].device };
		bool is_limited = false;

		for (search->column = 0; search->column < IO_COLUMN_COUNT; search->column++) {
			struct limit limit = limit_in_rows(search, own.rows, own.n);
			int level = tighten(search, &limit);

			if (level < 0)
				return level;
			if (limit.amount == USAGE_UNLIMITED)
				continue;
			row.values[search->column] = limit.amount;
			highest = level > highest ? level : highest;
			is_limited = true;
		}
		if (is_limited)
			out->rows[out->n++] = row;
	}
	return highest;
}

/* Those on I/O are left out, since they matter only above a container that has used a device. */
usage_fields limits_of_ancestors(usage_fields fields, const struct usage *own)
{
	usage_fields needs = 0;

	for (fields &= USAGE_LIMIT_FIELDS & ~BIT(USAGE_IO_LIMITS); fields; fields &= fields - 1)
		if (relatives_matter(own->errors[__builtin_ctzll(fields)]))
			needs |= BIT(__builtin_ctzll(fields));
	return needs;
}

void limits_read(struct usage_reader *reader, const struct cgroup_node *node, usage_fields fields,
		 struct relatives *ancestors, struct usage *usage)
{
	CLEANUP(relatives_done) struct relatives descendants = {};
	bool has_io = (fields & BIT(USAGE_IO_LIMITS)) && !usage->errors[USAGE_IO_LIMITS];
	struct limit_search search = { reader, &descendants, node };

	fields = limits_of_ancestors(fields, usage) | (has_io ? BIT(USAGE_IO_LIMITS) : 0);
	if (!node || !fields)
		return;
	search.parent = relatives_find(ancestors, node->parent);
	search.max_visited = node->children ? relatives_max_descendants(node) : 0;

	for (; fields; fields &= fields - 1) {
		int field = search.field = __builtin_ctzll(fields), level;

		if (usage_hierarchy(reader->mounts, field) < 0)
			continue;
		level = field == USAGE_IO_LIMITS ? tighten_io(&search, usage) :
						   tighten_number(&search, usage);
		if (level < 0)
			usage->errors[field] = (int16_t)level;
		else
			usage->levels[field] = (uint8_t)level;
	}
}
