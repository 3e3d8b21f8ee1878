/* SPDX-License-Identifier: MIT */
#include "interference/roster.h"

#include <math.h>

static void free_profile(struct roster *roster, struct profile *profile)
{
	if (profile->member)
		profile->member->profile = NULL;
	roster_rest(roster, profile);
	DL_DELETE(roster->profiles, profile);
	roster->n_profiles--;
	identity_done(&profile->identity);
	free(profile);
}

void roster_done(struct roster *roster)
{
	struct profile *profile, *next_profile;
	struct member *member, *next_member;

	DL_FOREACH_SAFE (roster->profiles, profile, next_profile)
		free_profile(roster, profile);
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
		if (roster->members->meter.read_ns == now_ns)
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
	if (member->profile)
		member->profile->member = NULL;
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
static struct profile *find_predecessor(const struct roster *roster, const char *job)
{
	struct profile *profile, *latest = NULL;

	DL_FOREACH (roster->profiles, profile)
		if (!profile->member && !profile->prev_awake && profile->identity.job &&
		    streq(profile->identity.job, job))
			latest = profile;
	return latest;
}

int roster_note_busy(struct roster *roster, struct member *member, const char *job, uint64_t now_ns)
{
	struct profile *profile = member->profile;

	if (!profile && job)
		profile = find_predecessor(roster, job);
	if (profile) {
		DL_DELETE(roster->profiles, profile);
	} else {
		if (roster->n_profiles >= MAX_PROFILES &&
		    (roster->profiles->prev_awake || !roster_expire(roster, now_ns)))
			return 0;
		profile = calloc(1, sizeof(*profile));
		if (!profile)
			return -ENOMEM;
		profile->misses_per_cpu = NAN;
		roster->n_profiles++;
	}
	DL_APPEND(roster->profiles, profile);
	profile->busy_ns = now_ns;
	profile->member = member;
	member->profile = profile;
	return 0;
}

void roster_wake(struct roster *roster, struct profile *profile)
{
	if (!profile->prev_awake)
		DL_APPEND2(roster->awake, profile, prev_awake, next_awake);
}

void roster_rest(struct roster *roster, struct profile *profile)
{
	if (profile->prev_awake)
		DL_DELETE2(roster->awake, profile, prev_awake, next_awake);
	profile->prev_awake = NULL;
}

void roster_put_first(struct roster *roster, struct profile *profile)
{
	if (roster->awake == profile)
		return;
	roster->awake->prev_awake->next_awake = roster->awake;
	profile->prev_awake->next_awake = NULL;
	roster->awake = profile;
}

bool roster_expire(struct roster *roster, uint64_t since_ns)
{
	struct profile *oldest = roster->profiles;

	if (!oldest || oldest->busy_ns >= since_ns || profile_has_incident(oldest))
		return false;
	free_profile(roster, oldest);
	return true;
}

bool roster_contains(const struct roster *roster, const struct profile *outer,
		     const struct profile *inner)
{
	for (int depth = 0; inner && inner->identity.parent && depth < MAX_NESTING; depth++) {
		const struct member *parent = roster_find(roster, inner->identity.parent);

		if (outer->identity.id && streq(inner->identity.parent, outer->identity.id))
			return true;
		inner = parent ? parent->profile : NULL;
	}
	return false;
}
