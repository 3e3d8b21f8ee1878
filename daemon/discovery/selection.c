/* SPDX-License-Identifier: MIT */
/* Offers a selector what the table's indexes find, and only if need be every container. */
#include "daemon/discovery/selection.h"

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

static void offer(struct selection *selection, struct container *container)
{
	struct selector *selector = &selection->selector;
	/* The names lie elsewhere in memory, and a search by id need not wait for them. */
	bool is_by_id = selector->way == SELECTOR_ID || selector->way == SELECTOR_ID_PREFIX;
	const struct names *names = is_by_id ? NULL : container->names;
	struct selector_subject subject = {
		.id = container->id,
		.cgroup = container->cgroup,
		.name = names_get(names, NAMES_NAME),
		.job = names_get(names, NAMES_JOB),
		.nested = container->nested,
	};

	for (size_t i = NAMES_FIRST_LABEL; selector->label_key && i < NAMES_FIELD_COUNT; i++)
		if (names_get(names, i) && streq(names_label_key(i), selector->label_key))
			subject.label = names_get(names, i);
	if (selector_offer(selector, &subject))
		container_array_add(&selection->matches, container);
}

static void offer_indexed(struct selection *selection)
{
	static typeof(container_table_find_id) *const indexes[] = {
		[SELECTOR_CGROUP] = container_table_find_cgroup,
		[SELECTOR_ID] = container_table_find_id,
		[SELECTOR_NAME] = container_table_find_name,
	};
	const struct selector *selector = &selection->selector;
	struct container *it = indexes[selector->way](selection->table, selector->word);

	for (; it; it = selector->way == SELECTOR_NAME ? it->same_name_next : NULL)
		offer(selection, it);
	for (it = first_exited(selection); it; it = it->next)
		offer(selection, it);
}

/* A glob can be suspended, since one match can take its length times the name's. */
static bool offer_all(struct selection *selection, uint64_t deadline_ns)
{
	const struct container_array *candidates = candidates_of(selection);

	while (selection->next < candidates->n) {
		offer(selection, candidates->items[selection->next++]);
		if (selection->selector.is_glob && selection->next < candidates->n &&
		    monotonic_ns() >= deadline_ns)
			return false;
	}
	selection->next = 0;
	return true;
}

int selection_add(struct selection *selection, const char *selector, uint64_t deadline_ns)
{
	int r;

	if (selection->next == 0)
		selector_init(&selection->selector, selector);
	while (selection->next > 0 || selector_next_way(&selection->selector)) {
		if (selection->selector.way <= SELECTOR_NAME)
			offer_indexed(selection);
		else if (!offer_all(selection, deadline_ns))
			return -EAGAIN;
	}

	r = selector_result(&selection->selector);
	renew_stamps(selection);
	for (size_t i = 0; r == 0 && i < selection->matches.n; i++)
		add_once(selection, selection->matches.items[i]);
	container_array_done(&selection->matches);
	selector_done(&selection->selector);
	return r;
}

void selection_add_all(struct selection *selection)
{
	list_all(selection, &selection->selected);
}

void selection_done(struct selection *selection)
{
	selector_done(&selection->selector);
	container_array_done(&selection->matches);
	container_array_done(&selection->candidates);
	container_array_done(&selection->selected);
}
