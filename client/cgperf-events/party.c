/* SPDX-License-Identifier: MIT */
/* Takes a pod's UID from a cgroup's path, and its namespace and name from a container's name. */
#include "client/cgperf-events/party.h"

#include "client/cgperf/common/cli.h"
#include "lib/detector/summary.h"

#define DNS_LABEL "abcdefghijklmnopqrstuvwxyz0123456789-"
#define STATIC_UID_LENGTH 32

/* The systemd driver writes '_' for '-', and a static pod's UID has neither. */
static void read_uid(struct party *party, const char *cgroup)
{
	for (const char *at = strstr(cgroup, "kubepods"); at; at = strstr(at + 1, "pod")) {
		const char *uid = skip_prefix(at, "pod") ?: "";
		size_t length = strspn(uid, "0123456789abcdef-_");

		if (length != STATIC_UID_LENGTH && length != sizeof(party->pod_uid) - 1)
			continue;
		for (size_t i = 0; i < length; i++)
			party->pod_uid[i] = (char)(uid[i] == '_' ? '-' : uid[i]);
		return;
	}
}

/* In a pod, only the kubelet can have given a name of the form NAMESPACE/POD/CONTAINER. */
static void read_name(struct party *party, const char *name)
{
	CLEANUP(freep) char *word = summary_escape(name);
	int end = 0;

	snprintf(party->name, sizeof(party->name), "%s", word);
	if (party->pod_uid[0])
		sscanf(name, "%63[" DNS_LABEL "]/%253[." DNS_LABEL "]/%n", party->namespace,
		       party->pod, &end);
	if (!end)
		party->namespace[0] = party->pod[0] = '\0';
}

/* A tenant can spell any UID in its cgroups' names, so the container must really hold this one. */
static void ask_daemon(struct party *party, const char *socket, const char *cgroup)
{
	CLEANUP(freep) char *selector = xasprintf("pod_uid=%s", party->pod_uid);
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	CLEANUP(cgperf_closep) struct cgperf *client = NULL;
	struct cgperf_query *query;
	int r;

	if (cgperf_query_new(&query) < 0 || cgperf_query_add_selector(query, selector) < 0 ||
	    cgperf_query_add_field(query, "counters") < 0)
		alloc_fail();
	cgperf_query_set_exited(query, true);
	r = cgperf_connect(socket, &client);
	if (r == 0) {
		cgperf_set_timeout_ms(client, CLI_RECONNECT_TIMEOUT_MS);
		r = cgperf_snapshot(client, query, &reply);
	}
	cgperf_query_free(query);

	for (size_t i = 0; r == 0 && i < reply->response->snapshot->n_containers; i++) {
		const Cgperf__V1__Container *container = reply->response->snapshot->containers[i];
		const char *below = skip_prefix(cgroup, container->cgroup ?: "?");

		if (below && (!*below || *below == '/') && container->name && !container->tenant) {
			read_name(party, container->name);
			party->is_nested = *below;
			return;
		}
	}
}

struct party party_find(const char *socket, const char *id, const char *name, const char *cgroup)
{
	struct party party = { id ?: "" };

	read_uid(&party, cgroup ?: "");
	/* A path for an id marks a container that a tenant may have made, and named. */
	read_name(&party, party.id[0] == '/' ? party.id : summary_container_name(name, id));
	if (cgroup && party.pod_uid[0] && !party.pod[0])
		ask_daemon(&party, socket, cgroup);
	return party;
}
