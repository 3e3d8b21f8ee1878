/* SPDX-License-Identifier: MIT */
/* Counts each tenant's entries in a table, and chooses the one to evict. */
#include "lib/util/tenant_quota.h"

#include "lib/util/hash.h"

struct tenant_quota_share {
	struct tenant_quota_entry *entries; /* The oldest comes first. */
	size_t n;
	UT_hash_handle hh;
	char tenant[];
};

char *tenant_quota_owner(const char *tenant, const char *job)
{
	if (job && job[0] != '/')
		return xasprintf("%.*s", (int)strcspn(job, "/"), job);
	return xstrdup(tenant ?: job ?: "");
}

static struct tenant_quota_share *find_share(const struct tenant_quota *quota, const char *tenant)
{
	struct tenant_quota_share *share = NULL;

	if (tenant)
		HASH_FIND_STR(quota->shares, tenant, share);
	return share;
}

void tenant_quota_add(struct tenant_quota *quota, struct tenant_quota_entry *entry,
		      const char *tenant)
{
	struct tenant_quota_share *share = find_share(quota, tenant);

	if (!tenant)
		return;
	if (!share) {
		size_t size = strlen(tenant) + 1;

		share = xcalloc(1, sizeof(*share) + size);
		memcpy(share->tenant, tenant, size);
		HASH_ADD_STR(quota->shares, tenant, share);
	}
	entry->share = share;
	DL_APPEND(share->entries, entry);
	share->n++;
}

void tenant_quota_remove(struct tenant_quota *quota, struct tenant_quota_entry *entry)
{
	struct tenant_quota_share *share = TAKE_PTR(entry->share);

	if (!share)
		return;
	DL_DELETE(share->entries, entry);
	if (--share->n == 0) {
		HASH_DEL(quota->shares, share);
		free(share);
	}
}

void tenant_quota_touch(struct tenant_quota_entry *entry)
{
	if (!entry->share)
		return;
	DL_DELETE(entry->share->entries, entry);
	DL_APPEND(entry->share->entries, entry);
}

size_t tenant_quota_held(const struct tenant_quota *quota, const char *tenant)
{
	const struct tenant_quota_share *share = find_share(quota, tenant);

	return share ? share->n : 0;
}

size_t tenant_quota_share_size(const struct tenant_quota_entry *entry)
{
	return entry->share->n;
}

static struct tenant_quota_entry *first_to_go(const struct tenant_quota *quota,
					      const struct tenant_quota_share *share)
{
	if (!share)
		return NULL;
	return quota->evicts_newest ? share->entries->prev : share->entries;
}

struct tenant_quota_entry *tenant_quota_victim(const struct tenant_quota *quota,
					       const char *claimant)
{
	size_t most = claimant ? tenant_quota_held(quota, claimant) + 1 : 0;
	const struct tenant_quota_share *largest = NULL;

	for (const struct tenant_quota_share *share = quota->shares; share; share = share->hh.next)
		if (share->n > most) {
			most = share->n;
			largest = share;
		}
	return first_to_go(quota, largest);
}

struct tenant_quota_entry *tenant_quota_own_victim(const struct tenant_quota *quota,
						   const char *tenant)
{
	return first_to_go(quota, find_share(quota, tenant));
}
