/* SPDX-License-Identifier: MIT */
/*
 * Shares a table of limited size fairly among tenants. When the table is full, the tenant that
 * holds the most entries gives one up. The host's own entries are not counted, and never chosen
 * here.
 */
#pragma once

#include "lib/util/util.h"

/* The table's user embeds one in each entry. Starts out zeroed. */
struct tenant_quota_entry {
	struct tenant_quota_share *share; /* NULL unless it counts against a tenant */
	struct tenant_quota_entry *prev, *next;
};

/* Starts out zeroed but for the flag, and holds no memory once all entries are removed. */
struct tenant_quota {
	bool evicts_newest; /* A tenant gives up its newest entry, rather than its oldest. */
	struct tenant_quota_share *shares;
};

/*
 * Returns a name for whoever chose a job's name, which the caller frees. That is the job's first
 * part, such as a namespace or the container that the job is nested in. If the job is a path or
 * NULL, it is the container's tenant, or else the job itself.
 */
char *tenant_quota_owner(const char *tenant, const char *job);

/* In all of these, a tenant is any name that tells it from the others, and NULL is the host. */

/* Counts an entry against a tenant. An entry of the host is not counted. */
void tenant_quota_add(struct tenant_quota *quota, struct tenant_quota_entry *entry,
		      const char *tenant);

/* Accepts an entry that is not counted. */
void tenant_quota_remove(struct tenant_quota *quota, struct tenant_quota_entry *entry);

/* Makes an entry its tenant's newest. Accepts one that is not counted. */
void tenant_quota_touch(struct tenant_quota_entry *entry);

size_t tenant_quota_held(const struct tenant_quota *quota, const char *tenant);

/* Returns how many entries the tenant of a counted entry holds. */
size_t tenant_quota_share_size(const struct tenant_quota_entry *entry);

/*
 * Returns the entry to evict so that the claimant can have one more: one of the tenant that holds
 * the most, if that is more than the claimant will then hold. Otherwise returns NULL, and the
 * claimant has to do without, or give up one of its own.
 */
struct tenant_quota_entry *tenant_quota_victim(const struct tenant_quota *quota,
					       const char *claimant);

/* Returns the entry that a tenant gives up first, or NULL if it has none. */
struct tenant_quota_entry *tenant_quota_own_victim(const struct tenant_quota *quota,
						   const char *tenant);
