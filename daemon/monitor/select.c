/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/select.h"

#include <fnmatch.h>

#include "lib/util/clock.h"
#include "lib/util/escape.h"

#define MIN_PREFIX_DIGITS 4

struct member {
	struct container *container;
	UT_hash_handle hh;
};

/* The live containers that have one name. */
struct namesakes {
	struct container *containers;
	UT_hash_handle hh;
	char name[];
};

typedef bool matcher(const struct container *container, const char *selector);

/* systemd writes "\x2d" in names, which an escaping backslash would never match. */
bool path_fits_glob(const char *path, const char *glob)
{
	return fnmatch(glob, path, FNM_PATHNAME | FNM_NOESCAPE) == 0;
}

static struct namesakes *find_namesakes(const struct table *table, const char *name)
{
	struct namesakes *namesakes;

	HASH_FIND_STR(table->by_name, name, namesakes);
	return namesakes;
}

static struct namesakes *add_namesakes(struct table *table, const char *name)
{
	size_t size = strlen(name) + 1;
	CLEANUP(freep) struct namesakes *namesakes = calloc(1, sizeof(*namesakes) + size);

	if (!namesakes)
		return NULL;
	memcpy(namesakes->name, name, size);
	HASH_ADD_STR(table->by_name, name, namesakes);
	return HASH_ADDED(namesakes->hh) ? TAKE_PTR(namesakes) : NULL;
}

void selection_list_name(struct table *table, struct container *container)
{
	const char *name = container_name(container);

	if (!name)
		return;
	container->namesakes = find_namesakes(table, name) ?: add_namesakes(table, name);
	if (container->namesakes)
		DL_APPEND2(container->namesakes->containers, container, namesake_prev,
			   namesake_next);
}

void selection_unlist_name(struct table *table, struct container *container)
{
	struct namesakes *namesakes = TAKE_PTR(container->namesakes);

	if (!namesakes)
		return;
	DL_DELETE2(namesakes->containers, container, namesake_prev, namesake_next);
	if (!namesakes->containers) {
		HASH_DEL(table->by_name, namesakes);
		free(namesakes);
	}
}

static bool is_cgroup(const struct container *container, const char *selector)
{
	return streq(container->cgroup, selector);
}

static bool fits_cgroup(const struct container *container, const char *selector)
{
	return path_fits_glob(container->cgroup, selector);
}

static bool is_id(const struct container *container, const char *selector)
{
	return streq(container->id, selector);
}

static bool is_name(const struct container *container, const char *selector)
{
	const char *name = container_name(container);

	return name && streq(name, selector);
}

/* The id of a nested container is a path, which its tenant could end in anybody's name. */
static bool fits_id_or_name(const struct container *container, const char *selector)
{
	const char *name = container_name(container);

	return (name && fnmatch(selector, name, FNM_NOESCAPE) == 0) ||
	       (!container->nested && fnmatch(selector, container->id, FNM_NOESCAPE) == 0);
}

static bool begins_id(const struct container *container, const char *selector)
{
	return skip_prefix(container->id, selector);
}

static bool has_label(const struct container *container, const char *selector)
{
	for (size_t i = FIRST_LABEL; i < NAME_FIELD_COUNT; i++) {
		const char *value = names_get(container->names, i);
		const char *rest = value ? skip_prefix(selector, label_key(i)) : NULL;

		if (rest && *rest == '=')
			return streq(rest + 1, value);
	}
	return false;
}

static struct container *first_exited(const struct selection *selection)
{
	struct container *exited = selection->with_exited ? selection->table->exited : NULL;

	while (exited && exited->exit_serial <= selection->exited_after)
		exited = exited->next;
	return exited;
}

/* Steps through the live containers, then the exited; start from NULL. */
static struct container *next_candidate(const struct selection *selection,
					const struct container *container)
{
	if (!container)
		return selection->table->by_id ?: first_exited(selection);
	if (container->exited_ns)
		return container->next;
	return container->by_id.next ?: first_exited(selection);
}

int selection_append(struct selection *selection, struct container *container)
{
	if (selection->limit && selection->n == selection->limit)
		return -E2BIG;

	if (selection->n == selection->capacity) {
		size_t capacity = 2 * selection->capacity + 16;
		struct container **items =
			reallocarray(selection->items, capacity, sizeof(struct container *));

		if (!items)
			return -ENOMEM;
		selection->items = items;
		selection->capacity = capacity;
	}
	selection->items[selection->n++] = container_ref(container);
	return 0;
}

static int add_once(struct selection *selection, struct container *container)
{
	struct member *member;

	HASH_FIND_PTR(selection->members, &container, member);
	if (member)
		return 0;

	member = arena_alloc(&selection->arena, 1, sizeof(*member));
	if (!member)
		return -ENOMEM;
	member->container = container;
	HASH_ADD_PTR(selection->members, container, member);
	return HASH_ADDED(member->hh) ? selection_append(selection, container) : -ENOMEM;
}

/* Adds those that match, from `first` on. */
static int add_matching(struct selection *selection, struct container *first, matcher *matches,
			const char *selector)
{
	int r = -ENOENT;

	for (struct container *c = first; c && (r == 0 || r == -ENOENT);
	     c = next_candidate(selection, c))
		if (matches(c, selector))
			r = add_once(selection, c);
	return r;
}

static void end_scan(struct scan *scan)
{
	while (scan->next < scan->n)
		container_unref(scan->rest[scan->next++]);
	free(scan->rest);
	*scan = (struct scan){};
}

static int try_glob(struct selection *selection, struct container *container, const char *glob)
{
	if (!(glob[0] == '/' ? fits_cgroup : fits_id_or_name)(container, glob))
		return 0;
	selection->scan.has_matched = true;
	return add_once(selection, container);
}

static bool is_out_of_time(const struct selection *selection)
{
	return selection->deadline_ns && monotonic_ns() >= selection->deadline_ns;
}

/* The table may change before the next slice, so those that are still to be tried are held. */
static int suspend_scan(struct selection *selection, struct container *first)
{
	struct scan *scan = &selection->scan;

	scan->rest = reallocarray(NULL, table_live(selection->table) + selection->table->n_exited,
				  sizeof(struct container *));
	if (!scan->rest)
		return -ENOMEM;
	for (struct container *c = first; c; c = next_candidate(selection, c))
		scan->rest[scan->n++] = container_ref(c);
	return -EAGAIN;
}

static int begin_scan(struct selection *selection, const char *glob)
{
	struct container *c = next_candidate(selection, NULL);
	int r = 0;

	for (; c && r == 0; c = next_candidate(selection, c))
		r = is_out_of_time(selection) ? suspend_scan(selection, c) :
						try_glob(selection, c, glob);
	return r;
}

static int resume_scan(struct selection *selection, const char *glob)
{
	struct scan *scan = &selection->scan;
	int r = 0;

	while (r == 0 && scan->next < scan->n) {
		CLEANUP(container_unrefp) struct container *c = scan->rest[scan->next++];

		r = try_glob(selection, c, glob);
		if (r == 0 && scan->next < scan->n && is_out_of_time(selection))
			r = -EAGAIN;
	}
	return r;
}

/* In slices, since one try can take as long as the glob's length times the name's. */
static int add_by_glob(struct selection *selection, const char *glob)
{
	int r = (selection->scan.rest ? resume_scan : begin_scan)(selection, glob);

	if (r == 0 && !selection->scan.has_matched)
		r = -ENOENT;
	if (r != -EAGAIN)
		end_scan(&selection->scan);
	return r;
}

/* A live container is found by its hash, and earlier ones of the same name among the exited. */
static int add_exact(struct selection *selection, struct container *live, matcher *matches,
		     const char *selector)
{
	int r = live ? add_once(selection, live) : -ENOENT;

	if (selection->with_exited && (r == 0 || r == -ENOENT)) {
		int earlier = add_matching(selection, first_exited(selection), matches, selector);

		r = earlier == -ENOENT ? r : earlier;
	}
	return r;
}

static int add_by_name(struct selection *selection, const char *name)
{
	const struct namesakes *namesakes = find_namesakes(selection->table, name);
	struct container *first = namesakes ? namesakes->containers : NULL;
	int r = add_exact(selection, first, is_name, name);

	for (struct container *c = first; r == 0 && c && (c = c->namesake_next);)
		r = add_once(selection, c);
	return r;
}

static int add_by_prefix(struct selection *selection, const char *prefix)
{
	size_t digits = strspn(prefix, HEX_DIGITS);
	struct container *first = NULL;

	if (digits < MIN_PREFIX_DIGITS || prefix[digits])
		return -ENOENT;

	for (struct container *c = NULL; (c = next_candidate(selection, c));) {
		if (!begins_id(c, prefix))
			continue;
		if (first && !streq(first->id, c->id))
			return -ENOTUNIQ;
		first = first ?: c;
	}
	return add_matching(selection, first, begins_id, prefix);
}

static int add_escaped(struct selection *selection, const char *selector)
{
	const struct table *table = selection->table;
	bool is_path = selector[0] == '/';
	int r;

	if (selection->scan.rest)
		return add_by_glob(selection, selector);

	if (is_path)
		r = add_exact(selection, table_find_cgroup(table, selector), is_cgroup, selector);
	else if (strchr(selector, '='))
		return add_matching(selection, next_candidate(selection, NULL), has_label,
				    selector);
	else
		r = add_exact(selection, table_find_id(table, selector), is_id, selector);

	/* Ids go first, or a container could be named after another's id. */
	if (r == -ENOENT && !is_path)
		r = add_by_name(selection, selector);
	if (r == -ENOENT && strpbrk(selector, "*?["))
		r = add_by_glob(selection, selector);
	return r == -ENOENT ? add_by_prefix(selection, selector) : r;
}

int selection_add(struct selection *selection, const char *selector)
{
	CLEANUP(freep) char *as_shown = escape_leniently(selector);
	CLEANUP(freep) char *as_raw = NULL;
	int r;

	/* A shell's completion leaves a slash after a folder. */
	for (size_t n = as_shown ? strlen(as_shown) : 0;
	     n > 1 && as_shown[0] == '/' && as_shown[n - 1] == '/';)
		as_shown[--n] = '\0';

	/* A name may come from our output, or straight from the kernel. */
	if (!selection->scan.is_raw) {
		r = as_shown ? add_escaped(selection, as_shown) : -ENOMEM;
		if (r != -ENOENT || !strchr(selector, '%'))
			return r;
	}

	as_raw = escape(selector);
	r = as_raw ? add_escaped(selection, as_raw) : -ENOMEM;
	selection->scan.is_raw = r == -EAGAIN;
	return r;
}

int selection_add_all(struct selection *selection)
{
	size_t n = table_live(selection->table);
	int r = 0;

	for (size_t i = 0; r == 0 && i < n; i++)
		r = selection_append(selection, selection->table->live[i]);
	for (struct container *c = first_exited(selection); r == 0 && c; c = c->next)
		r = selection_append(selection, c);
	return r;
}

void selection_done(struct selection *selection)
{
	end_scan(&selection->scan);
	HASH_CLEAR(hh, selection->members);
	arena_done(&selection->arena);
	while (selection->n > 0)
		container_unref(selection->items[--selection->n]);
	free(TAKE_PTR(selection->items));
	selection->capacity = 0;
}
