/* SPDX-License-Identifier: MIT */
#include "client/cgperf/top/chronicle.h"

#include "lib/detector/detector.h"

static void on_incident(const Cgperf__V1__Incident *incident, void *context)
{
	struct chronicle *chronicle = context;
	Cgperf__V1__Incident *copy;

	/* Pages that are never written take no memory. */
	chronicle->words = chronicle->words ?: calloc(CHRONICLE_MAX_WORDS, sizeof(struct word));
	if (chronicle->words && chronicle->n_words < CHRONICLE_MAX_WORDS &&
	    (copy = incident_message_copy(incident)))
		chronicle->words[chronicle->n_words++] =
			(struct word){ chronicle->n_snapshots, copy };
	else
		chronicle->is_full = true;
}

void chronicle_add(struct chronicle *chronicle, const struct cgperf_record *snapshot)
{
	struct detector_options options = { .on_incident = on_incident, .context = chronicle };
	int r;

	if (chronicle->is_full)
		return;
	chronicle->n_snapshots++;

	r = chronicle->detector ? 0 : detector_new(&options, &chronicle->detector);
	if (r == 0)
		r = detector_begin(chronicle->detector, (const Cgperf__V1__Snapshot *)snapshot);
	while (r == 0)
		r = detector_work(chronicle->detector);
	chronicle->is_full |= r == -ENOMEM;
}

bool chronicle_knows(const struct chronicle *chronicle, uint64_t position)
{
	return !chronicle->is_full || position < chronicle->n_snapshots;
}

int chronicle_show(struct chronicle *chronicle, uint64_t position)
{
	const struct word *words = chronicle->words;
	size_t *n = &chronicle->n_posted;
	int r = 0;

	if (!chronicle_knows(chronicle, position))
		position = 0;
	if (*n > 0 && words[*n - 1].position > position) {
		incident_log_done(&chronicle->incident_log);
		*n = 0;
	}
	while (r == 0 && *n < chronicle->n_words && words[*n].position <= position)
		r = incident_log_add(&chronicle->incident_log, words[(*n)++].incident);
	return r;
}

void chronicle_done(struct chronicle *chronicle)
{
	while (chronicle->n_words > 0)
		incident_message_free(chronicle->words[--chronicle->n_words].incident);
	free(chronicle->words);
	incident_log_done(&chronicle->incident_log);
	detector_free(chronicle->detector);
}
