/* SPDX-License-Identifier: MIT */
/* Renders a probe's plan for people, and its results for people or as JSON. */
#include "client/cgperf/probe/output.h"

#include "client/cgperf/probe/experiment.h"
#include "client/cgperf/probe/holder.h"
#include "lib/util/json.h"
#include "proto/json.h"

static char *measure_of(const struct probe *probe)
{
	return xasprintf("%s/%s", probe->cost ?: "cycles", probe->work ?: "instructions");
}

void output_plan(const struct probe *probe)
{
	CLEANUP(freep) char *measure = measure_of(probe);
	uint64_t rounds = experiment_rounds(probe), round_ns = experiment_round_ns(probe);

	for (size_t i = 0; i < probe->n_suspects; i++)
		if (probe->suspects[i].reason)
			fprintf(stderr, "Leaving %s alone: %s.\n",
				probe_name_of(probe->suspects[i].container),
				probe->suspects[i].reason);
	if (probe->n_held == 0)
		return;

	fprintf(stderr, "Measuring the %s of %s for %.0f s. Suspects, %s:\n", measure,
		probe_name_of(probe->victim), (double)(rounds * round_ns) / NS_PER_S,
		probe->origin);
	for (size_t i = 0; i < probe->n_suspects; i++)
		if (probe->suspects[i].freezer)
			fprintf(stderr, "  %s\n", probe_name_of(probe->suspects[i].container));
	fprintf(stderr,
		"Each will be frozen %ju times for %ju ms, which is %.0f%% of the time. "
		"Ctrl-C stops.\n",
		(uintmax_t)rounds, (uintmax_t)(HOLDER_SPELL_NS / NS_PER_MS),
		100.0 * HOLDER_SPELL_NS / (double)round_ns);
}

static const char *verdict_of(const struct estimate *estimate)
{
	if (estimate->is_confirmed)
		return "confirmed";
	return estimate->high < ESTIMATE_MIN_SLOWDOWN ? "cleared" : "not confirmed";
}

void output_table(const struct probe *probe)
{
	printf("%-13s  %8s  %2.0f%% INTERVAL  SUSPECT\n", "VERDICT", "SLOWDOWN",
	       100 * ESTIMATE_CONFIDENCE);
	for (size_t i = 0; i < probe->n_suspects; i++) {
		const struct probe_suspect *suspect = &probe->suspects[i];
		const struct estimate *estimate = &suspect->estimate;

		if (!suspect->reason)
			printf("%-13s  %7.2fx  %4.2f to %4.2f  %s\n", verdict_of(estimate),
			       estimate->slowdown, estimate->low, estimate->high,
			       probe_name_of(suspect->container));
		else if (suspect->freezer)
			printf("%-13s  %8s  %12s  %s (%s)\n", "no verdict", "-", "-",
			       probe_name_of(suspect->container), suspect->reason);
	}
}

static json_object *suspect_to_json(const struct probe_suspect *suspect)
{
	json_object *json = ALLOC_CHECK(json_object_new_object());

	json_put(json, "id", json_object_new_string(suspect->container->id));
	if (suspect->reason) {
		json_put(json, "reason", json_object_new_string(suspect->reason));
		return json;
	}
	json_put(json, "confirmed", json_object_new_boolean(suspect->estimate.is_confirmed));
	json_put(json, "slowdown", json_tree_from_double(suspect->estimate.slowdown));
	json_put(json, "low", json_tree_from_double(suspect->estimate.low));
	json_put(json, "high", json_tree_from_double(suspect->estimate.high));
	json_put(json, "rounds", json_object_new_uint64(suspect->estimate.n_rounds));
	return json;
}

void output_json(const struct probe *probe)
{
	CLEANUP(json_object_putp) json_object *json = ALLOC_CHECK(json_object_new_object());
	CLEANUP(freep) char *measure = measure_of(probe), *text = NULL;
	json_object *judged = json_object_new_array(), *skipped = json_object_new_array();

	json_put(json, "victim", json_object_new_string(probe->victim->id));
	json_put(json, "measure", json_object_new_string(measure));
	json_put(json, "suspects", judged);
	json_put(json, "skipped", skipped);
	for (size_t i = 0; i < probe->n_suspects; i++)
		json_append(probe->suspects[i].reason ? skipped : judged,
			    suspect_to_json(&probe->suspects[i]));
	if (json_from_tree(json, &text) < 0)
		alloc_fail();
	puts(text);
}
