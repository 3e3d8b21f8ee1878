/* SPDX-License-Identifier: MIT */
/* Groups the subjects that lack a value for the same reason into one sentence. */
#include "client/cgperf/common/footnotes.h"

#include "client/cgperf/common/human.h"

/* Coverage above this would be shown as 100%, so it needs no note. */
#define FULL_COVERAGE 0.995

void footnotes_add_missing(struct footnotes *notes, const char *subject, Cgperf__V1__Missing reason)
{
	struct footnotes_missing *note = notes->missing;

	while (note < notes->missing + notes->n_missing && note->reason != reason)
		note++;
	if (!reason || note == notes->missing + ARRAY_SIZE(notes->missing) ||
	    note->last_subject == subject)
		return;

	notes->n_missing += !note->reason;
	problem_format(&note->subjects, "%s%s%s", note->subjects.text, note->reason ? ", " : "",
		       subject);
	note->reason = reason;
	note->last_subject = subject;
}

void footnotes_add_caveats(struct footnotes *notes, const Cgperf__V1__Container *container)
{
	for (size_t i = 0; i < container->n_counters; i++) {
		const Cgperf__V1__Counter *counter = container->counters[i];

		notes->partial |= counter->partial;
		notes->estimated |= counter->has_coverage && counter->coverage < FULL_COVERAGE;
	}
}

struct strv footnotes_sentences(const struct footnotes *notes)
{
	struct strv list = {};

	for (size_t i = 0; i < notes->n_missing; i++)
		strv_addf(&list, "%s: %s", notes->missing[i].subjects.text,
			  human_missing(notes->missing[i].reason));
	if (notes->partial)
		strv_add(&list, "Counts are partial: some CPUs went uncounted.");
	if (notes->estimated)
		strv_add(
			&list,
			"Some counts are estimates, since they were counted only part of the time.");
	if (notes->nested)
		strv_add(&list, "A nested container also counts for the one that it is in.");
	return list;
}
