/* SPDX-License-Identifier: MIT */
/* Builds the SnapshotRequest behind a query. */
#include <strings.h>

#include "client/libcgperf/internal.h"

int cgperf_query_new(struct cgperf_query **ret)
{
	struct cgperf_query *query = calloc(1, sizeof(*query));

	if (!query)
		return -ENOMEM;
	cgperf__v1__snapshot_request__init(&query->request);
	query->request.fields = query->fields;

	*ret = query;
	return 0;
}

void cgperf_query_free(struct cgperf_query *query)
{
	if (!query)
		return;
	for (size_t i = 0; i < query->request.n_selectors; i++)
		free(query->request.selectors[i]);
	free(query->request.selectors);
	free(query->request.pids);
	free(query);
}

int cgperf_query_add_selector(struct cgperf_query *query, const char *selector)
{
	size_t n = query->request.n_selectors;
	char **selectors = reallocarray(query->request.selectors, n + 1, sizeof(*selectors));

	if (!selectors)
		return -ENOMEM;
	query->request.selectors = selectors;
	selectors[n] = strdup(selector);
	if (!selectors[n])
		return -ENOMEM;
	query->request.n_selectors++;
	return 0;
}

int cgperf_query_add_field(struct cgperf_query *query, const char *field)
{
	const ProtobufCEnumDescriptor *known = &cgperf__v1__snapshot_request__field__descriptor;

	for (size_t i = 0; i < known->n_values; i++) {
		size_t at = 0;

		if (strcasecmp(field, known->values[i].name) != 0)
			continue;
		while (at < query->request.n_fields &&
		       (int)query->fields[at] != known->values[i].value)
			at++;
		query->fields[at] = known->values[i].value;
		query->request.n_fields = max_u64(query->request.n_fields, at + 1);
		return 0;
	}
	return -EINVAL;
}

int cgperf_query_add_pid(struct cgperf_query *query, uint32_t pid)
{
	uint32_t *pids =
		reallocarray(query->request.pids, query->request.n_pids + 1, sizeof(*pids));

	if (!pids)
		return -ENOMEM;
	pids[query->request.n_pids++] = pid;
	query->request.pids = pids;
	return 0;
}

void cgperf_query_set_window_ns(struct cgperf_query *query, uint64_t window_ns)
{
	PROTO_SET(&query->request, window_ns, window_ns);
}

void cgperf_query_set_exited(struct cgperf_query *query, bool exited)
{
	PROTO_SET(&query->request, exited, exited);
}
