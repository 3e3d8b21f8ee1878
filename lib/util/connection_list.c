/* SPDX-License-Identifier: MIT */
/* Chooses the connection to evict, for the Unix socket and for HTTP alike. */
#include "lib/util/connection_list.h"

#include "lib/util/hash.h"

/* One in this many connections is protected for being among the newest. */
#define NEW_SHARE 4

void connection_list_add(struct connection_list *list, struct connection_list_entry *entry)
{
	*entry = (struct connection_list_entry){ .serial = ++list->last_serial };
	DL_APPEND(list->entries, entry);
	list->n++;
}

void connection_list_remove(struct connection_list *list, struct connection_list_entry *entry)
{
	DL_DELETE(list->entries, entry);
	list->n--;
}

void connection_list_touch(struct connection_list *list, struct connection_list_entry *entry)
{
	DL_DELETE(list->entries, entry);
	DL_APPEND(list->entries, entry);
}

static enum connection_state rank(const struct connection_list *list,
				  const struct connection_list_entry *entry)
{
	bool is_new = list->last_serial - entry->serial < list->n / NEW_SHARE;

	return is_new && entry->state < CONNECTION_NEW ? CONNECTION_NEW : entry->state;
}

struct connection_list_entry *
connection_list_victim(const struct connection_list *list,
		       bool (*filter)(const struct connection_list_entry *entry))
{
	struct connection_list_entry *victim = NULL, *entry;

	DL_FOREACH (list->entries, entry)
		if ((!filter || filter(entry)) &&
		    (!victim || rank(list, entry) < rank(list, victim)))
			victim = entry;
	return victim;
}
