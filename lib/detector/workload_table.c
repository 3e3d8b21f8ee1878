/* SPDX-License-Identifier: MIT */
#include "lib/detector/workload_table.h"

#include <math.h>

static void free_dossier(struct roster *roster, struct dossier *dossier)
{
	if (dossier->member)
		dossier->member->dossier = NULL;
	roster_rest(roster, dossier);
	DL_DELETE(roster->dossiers, dossier);
	roster->n_dossiers--;
	identity_done(&dossier->identity);
	free(dossier);
}

void roster_done(struct roster *roster)
{
	struct dossier *dossier, *next_dossier;
	struct member *member, *next_member;

	DL_FOREACH_SAFE (roster->dossiers, dossier, next_dossier)
		free_dossier(roster, dossier);
	HASH_CLEAR(hh, roster->by_id);
	DL_FOREACH_SAFE (roster->members, member, next_member)
		free(member);
	*roster = (struct roster){ 0 };
}

struct member *roster_find(const struct roster *roster, const char *id)
{
	struct member *member = NULL;

	if (id)
		HASH_FIND_STR(roster->by_id, id, member);
	return member;
}

int roster_add(struct roster *roster, const char *id, uint64_t now_ns, struct member **ret)
{
	size_t length = strlen(id);
	struct member *member;

	if (HASH_COUNT(roster->by_id) >= MAX_MEMBERS) {
		/* Those in the snapshot that is being read are still in use. */
		if (roster->members->meter.read_ns == now_ns || roster->members->ran_ns == now_ns)
			return -ENOSPC;
		roster_remove(roster, roster->members);
	}
	member = calloc(1, sizeof(*member) + length + 1);
	if (!member)
		return -ENOMEM;
	memcpy(member->id, id, length + 1);
	HASH_ADD_KEYPTR(hh, roster->by_id, member->id, length, member);
	if (!HASH_ADDED(member->hh)) {
		free(member);
		return -ENOMEM;
	}
	DL_APPEND(roster->members, member);
	*ret = member;
	return 0;
}

void roster_remove(struct roster *roster, struct member *member)
{
	if (member->dossier)
		member->dossier->member = NULL;
	HASH_DEL(roster->by_id, member);
	DL_DELETE(roster->members, member);
	free(member);
}

void roster_note_run(struct roster *roster, struct member *member, uint64_t now_ns)
{
	member->ran_ns = now_ns;
	DL_DELETE(roster->members, member);
	DL_APPEND(roster->members, member);
}

/* A job that runs again and again under new ids is judged by all of its runs. */
static struct dossier *find_predecessor(const struct roster *roster, const char *job)
{
	struct dossier *dossier, *latest = NULL;

	DL_FOREACH (roster->dossiers, dossier)
		if (!dossier->member && !dossier->prev_awake && dossier->identity.job &&
		    streq(dossier->identity.job, job))
			latest = dossier;
	return latest;
}

/* Only one that is at rest makes way, and for a tenant at its quota only one of its own. */
static bool make_room(struct roster *roster, uint32_t tenant)
{
	struct dossier *dossier, *idlest = NULL, *idlest_own = NULL;
	size_t n_own = 0;

	DL_FOREACH (roster->dossiers, dossier) {
		bool own = tenant && dossier->tenant == tenant;

		n_own += own;
		if (!dossier->prev_awake && !idlest)
			idlest = dossier;
		if (!dossier->prev_awake && own && !idlest_own)
			idlest_own = dossier;
	}
	if (n_own >= TENANT_MAX_DOSSIERS)
		idlest = idlest_own;
	else if (roster->n_dossiers < MAX_DOSSIERS)
		return true;
	if (!idlest)
		return false;
	free_dossier(roster, idlest);
	return true;
}

int roster_note_busy(struct roster *roster, struct member *member, const char *job, uint32_t tenant,
		     uint64_t now_ns)
{
	struct dossier *dossier = member->dossier;

	if (!dossier && job)
		dossier = find_predecessor(roster, job);
	if (dossier) {
		DL_DELETE(roster->dossiers, dossier);
	} else {
		if (!make_room(roster, tenant))
			return 0;
		dossier = calloc(1, sizeof(*dossier));
		if (!dossier)
			return -ENOMEM;
		dossier->misses_per_cpu = NAN;
		roster->n_dossiers++;
	}
	DL_APPEND(roster->dossiers, dossier);
	dossier->busy_ns = now_ns;
	dossier->tenant = tenant;
	dossier->member = member;
	member->dossier = dossier;
	return 0;
}

void roster_wake(struct roster *roster, struct dossier *dossier)
{
	if (!dossier->prev_awake)
		DL_APPEND2(roster->awake, dossier, prev_awake, next_awake);
}

void roster_rest(struct roster *roster, struct dossier *dossier)
{
	if (dossier->prev_awake)
		DL_DELETE2(roster->awake, dossier, prev_awake, next_awake);
	dossier->prev_awake = NULL;
}

void roster_put_first(struct roster *roster, struct dossier *dossier)
{
	if (roster->awake == dossier)
		return;
	roster->awake->prev_awake->next_awake = roster->awake;
	dossier->prev_awake->next_awake = NULL;
	roster->awake = dossier;
}

bool roster_expire(struct roster *roster, uint64_t since_ns)
{
	struct dossier *oldest = roster->dossiers;

	if (!oldest || oldest->busy_ns >= since_ns || dossier_has_incident(oldest))
		return false;
	free_dossier(roster, oldest);
	return true;
}

bool roster_contains(const struct roster *roster, const struct dossier *outer,
		     const struct dossier *inner)
{
	for (int depth = 0; inner && inner->identity.parent && depth < MAX_NESTING; depth++) {
		const struct member *parent = roster_find(roster, inner->identity.parent);

		if (outer->identity.id && streq(inner->identity.parent, outer->identity.id))
			return true;
		inner = parent ? parent->dossier : NULL;
	}
	return false;
}
