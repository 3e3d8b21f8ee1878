/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/detector/workload.h"
#include "lib/util/hash.h"

/* Past either, what has been idle longest makes way. */
#define MAX_MEMBERS 20000
#define MAX_DOSSIERS 2048

/* For the containers that one tenant has made. The rest are only part of their parents' figures. */
#define TENANT_MAX_DOSSIERS 128

/* No chain of parents is followed further, so a loop of them does no harm. */
#define MAX_NESTING 32

/* Any container that has been in a snapshot. */
struct member {
	UT_hash_handle hh;
	struct member *prev, *next;
	struct meter meter;
	struct dossier *dossier; /* or NULL */
	uint64_t ran_ns;
	size_t turn; /* its place among those that ran at ran_ns */
	char id[];
};

/* The containers that are known. Starts out zeroed. */
struct roster {
	struct member *by_id;
	struct member *members;	  /* the one that ran longest ago is first */
	struct dossier *dossiers; /* the one that was busy longest ago is first */
	struct dossier *awake;	  /* those that have just run, or have an open incident */
	size_t n_dossiers;
};

/* Open incidents must have been freed. */
void roster_done(struct roster *roster);

/* NULL if there is none, or no id. */
struct member *roster_find(const struct roster *roster, const char *id);

/* Returns 0, -ENOMEM, or -ENOSPC if none can make way. */
MUST_CHECK int roster_add(struct roster *roster, const char *id, uint64_t now_ns,
			  struct member **ret);

/* Its dossier stays, since its past still tells who did what. */
void roster_remove(struct roster *roster, struct member *member);

void roster_note_run(struct roster *roster, struct member *member, uint64_t now_ns);

/*
 * Gives the member a dossier, unless it has one or there is no room, and keeps that from
 * expiring. One that an exited container of its job has left is taken over. The tenant is as in
 * struct dossier. Returns 0 or -ENOMEM.
 */
MUST_CHECK int roster_note_busy(struct roster *roster, struct member *member, const char *job,
				uint32_t tenant, uint64_t now_ns);

void roster_wake(struct roster *roster, struct dossier *dossier);
void roster_rest(struct roster *roster, struct dossier *dossier);

/* Turns the ring of those that are awake until this one is first. */
void roster_put_first(struct roster *roster, struct dossier *dossier);

/* Frees one dossier that has not been busy since then. Returns whether there was one. */
bool roster_expire(struct roster *roster, uint64_t since_ns);

/* Whether the outer one's figures include the inner one's. */
bool roster_contains(const struct roster *roster, const struct dossier *outer,
		     const struct dossier *inner);
