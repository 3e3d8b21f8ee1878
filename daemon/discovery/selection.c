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

static struct selector_subject subject_of(const struct container *container, const char *label_key)
{
	struct selector_subject subject = {
		.id = container->id,
		.cgroup = container->cgroup,
		.name = container_name(container),
		.job = names_get(container->names, NAMES_JOB),
		.nested = container->nested,
	};

	for (size_t i = NAMES_FIRST_LABEL; label_key && i < NAMES_FIELD_COUNT; i++)
		if (names_get(container->names, i) && streq(names_label_key(i), label_key))
			subject.label = names_get(container->names, i);
	return subject;
}

static void offer(struct selection *selection, struct container *container,
		  typeof(selector_offer) how)
{
	struct selector_subject subject = subject_of(container, selection->selector.label_key);
	enum selector_match match = how(&selection->selector, &subject);

	if (match == SELECTOR_BETTER)
		container_array_done(&selection->best);
	if (match != SELECTOR_WORSE)
		container_array_add(&selection->best, container);
}

static void offer_indexed(struct selection *selection)
{
	const char *word = selection->selector.word;
	struct container *it = word[0] == '/' ?
				       container_table_find_cgroup(selection->table, word) :
				       container_table_find_id(selection->table, word);

	if (it)
		offer(selection, it, selector_offer_exact);
	else
		for (it = container_table_find_name(selection->table, word); it;
		     it = it->same_name_next)
			offer(selection, it, selector_offer_exact);
	for (it = first_exited(selection); it; it = it->next)
		offer(selection, it, selector_offer_exact);
}

/* A glob can be suspended, since one match can take its length times the name's. */
static bool offer_all(struct selection *selection, uint64_t deadline_ns)
{
	const struct container_array *candidates = candidates_of(selection);

	while (selection->next < candidates->n) {
		offer(selection, candidates->items[selection->next++], selector_offer);
		if (selection->selector.is_glob && selection->next < candidates->n &&
		    monotonic_ns() >= deadline_ns)
			return false;
	}
	selection->next = 0;
	return true;
}

int selection_add(struct selection *selection, const char *selector, uint64_t deadline_ns)
{
	bool resumes = selection->next > 0;
	int r;

	if (!resumes) {
		selector_init(&selection->selector, selector);
		offer_indexed(selection);
	}
	if ((resumes || selector_needs_all(&selection->selector)) &&
	    !offer_all(selection, deadline_ns))
		return -EAGAIN;

	r = selector_result(&selection->selector);
	renew_stamps(selection);
	for (size_t i = 0; r == 0 && i < selection->best.n; i++)
		add_once(selection, selection->best.items[i]);
	container_array_done(&selection->best);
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
	container_array_done(&selection->best);
	container_array_done(&selection->candidates);
	container_array_done(&selection->selected);
}
