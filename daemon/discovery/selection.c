/* SPDX-License-Identifier: MIT */
/*
 * Tries a selector as a path, a label, an id, a name, a glob and a prefix of an id, in that order.
 */
#include "daemon/discovery/selection.h"

#include <fnmatch.h>

#include "lib/util/escape.h"

/* Shorter words that happen to be hexadecimal, such as "db", are more likely mistyped names. */
#define MIN_PREFIX_DIGITS 4

typedef bool matcher(const struct container *container, const char *selector);

/* systemd writes "\x2d" in names, which an escaping backslash would never match. */
bool selection_path_fits_glob(const char *path, const char *glob)
{
	return fnmatch(glob, path, FNM_PATHNAME | FNM_NOESCAPE) == 0;
}

static bool is_cgroup(const struct container *container, const char *selector)
{
	return streq(container->cgroup, selector);
}

static bool fits_cgroup(const struct container *container, const char *selector)
{
	return selection_path_fits_glob(container->cgroup, selector);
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
	for (size_t i = NAMES_FIRST_LABEL; i < NAMES_FIELD_COUNT; i++) {
		const char *value = names_get(container->names, i);
		const char *rest = value ? skip_prefix(selector, names_label_key(i)) : NULL;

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

static void list_all(const struct selection *selection, struct container_array *ret)
{
	container_array_copy(&selection->table->live, ret);
	for (struct container *exited = first_exited(selection); exited; exited = exited->next)
		container_array_add(ret, exited);
}

/* A copy, since the table may change while a scan is suspended. */
static const struct container_array *candidates_of(struct selection *selection)
{
	if (selection->candidates.n == 0)
		list_all(selection, &selection->candidates);
	return &selection->candidates;
}

/* Stamps tell which containers are selected. Another selection may have overwritten them. */
static void renew_stamps(struct selection *selection)
{
	if (selection->stamp && selection->stamp == selection->table->last_selection_stamp)
		return;
	selection->stamp = ++selection->table->last_selection_stamp;
	for (size_t i = 0; i < selection->selected.n; i++)
		selection->selected.items[i]->selection_stamp = selection->stamp;
}

static void add_once(struct selection *selection, struct container *container)
{
	if (TAKE(container->selection_stamp, selection->stamp) != selection->stamp)
		container_array_add(&selection->selected, container);
}

static int add_matching(struct selection *selection, matcher *matches, const char *selector)
{
	const struct container_array *candidates = candidates_of(selection);
	int r = -ENOENT;

	for (size_t i = 0; i < candidates->n; i++)
		if (matches(candidates->items[i], selector)) {
			add_once(selection, candidates->items[i]);
			r = 0;
		}
	return r;
}

/* This one can be suspended, since one match can take the glob's length times the name's. */
static int add_by_glob(struct selection *selection, const char *glob, uint64_t deadline_ns)
{
	const struct container_array *candidates = candidates_of(selection);
	matcher *fits = glob[0] == '/' ? fits_cgroup : fits_id_or_name;

	while (selection->scan.next < candidates->n) {
		struct container *container = candidates->items[selection->scan.next++];

		if (fits(container, glob)) {
			selection->scan.has_matched = true;
			add_once(selection, container);
		}
		if (selection->scan.next < candidates->n && monotonic_ns() >= deadline_ns)
			return -EAGAIN;
	}
	selection->scan.next = 0;
	return TAKE(selection->scan.has_matched, false) ? 0 : -ENOENT;
}

/* Adds a live container that an index has found, or NULL, and the exited ones that match. */
static int add_exact(struct selection *selection, struct container *live, matcher *matches,
		     const char *selector)
{
	int r = live ? 0 : -ENOENT;

	if (live)
		add_once(selection, live);
	for (struct container *exited = first_exited(selection); exited; exited = exited->next)
		if (matches(exited, selector)) {
			add_once(selection, exited);
			r = 0;
		}
	return r;
}

static int add_by_name(struct selection *selection, const char *name)
{
	struct container *first = container_table_find_name(selection->table, name);

	for (struct container *live = first; live; live = live->same_name_next)
		add_once(selection, live);
	return add_exact(selection, first, is_name, name);
}

static int add_by_prefix(struct selection *selection, const char *prefix)
{
	size_t digits = strspn(prefix, "0123456789abcdef");
	const struct container_array *candidates;
	const char *id = NULL;

	if (digits < MIN_PREFIX_DIGITS || prefix[digits])
		return -ENOENT;

	candidates = candidates_of(selection);
	for (size_t i = 0; i < candidates->n; i++) {
		if (!begins_id(candidates->items[i], prefix))
			continue;
		if (id && !streq(id, candidates->items[i]->id))
			return -ENOTUNIQ;
		id = candidates->items[i]->id;
	}
	return id ? add_matching(selection, is_id, id) : -ENOENT;
}

static int add_escaped(struct selection *selection, const char *selector, uint64_t deadline_ns)
{
	const struct container_table *table = selection->table;
	bool is_path = selector[0] == '/';
	int r;

	if (selection->scan.next > 0)
		return add_by_glob(selection, selector, deadline_ns);

	if (is_path)
		r = add_exact(selection, container_table_find_cgroup(table, selector), is_cgroup,
			      selector);
	else if (strchr(selector, '='))
		return add_matching(selection, has_label, selector);
	else
		r = add_exact(selection, container_table_find_id(table, selector), is_id, selector);

	/* Ids go first, or a container could be named after another's id. */
	if (r == -ENOENT && !is_path)
		r = add_by_name(selection, selector);
	if (r == -ENOENT && strpbrk(selector, "*?["))
		r = add_by_glob(selection, selector, deadline_ns);
	return r == -ENOENT ? add_by_prefix(selection, selector) : r;
}

int selection_add(struct selection *selection, const char *selector, uint64_t deadline_ns)
{
	CLEANUP(freep) char *as_shown = escape_leniently(selector);
	CLEANUP(freep) char *as_raw = NULL;
	int r;

	renew_stamps(selection);

	/* A shell's completion leaves a slash after a folder. */
	for (size_t n = strlen(as_shown); n > 1 && as_shown[0] == '/' && as_shown[n - 1] == '/';)
		as_shown[--n] = '\0';

	/* A name may be copied from our output, where it is escaped, or from the kernel. */
	if (!selection->scan.is_raw) {
		r = add_escaped(selection, as_shown, deadline_ns);
		if (r != -ENOENT || !strchr(selector, '%'))
			return r;
	}

	as_raw = escape(selector);
	r = add_escaped(selection, as_raw, deadline_ns);
	selection->scan.is_raw = r == -EAGAIN;
	return r;
}

void selection_add_all(struct selection *selection)
{
	list_all(selection, &selection->selected);
}

void selection_done(struct selection *selection)
{
	container_array_done(&selection->candidates);
	container_array_done(&selection->selected);
}
