/* SPDX-License-Identifier: MIT */
/* The connections of one server, and the policy for which to close when there are too many. */
#pragma once

#include "lib/util/util.h"

/* In the order in which connections are evicted. */
enum connection_state {
	CONNECTION_IDLE,       /* Nothing is under way. */
	CONNECTION_BUSY,       /* A request is being answered. */
	CONNECTION_FOLLOWING,  /* The client would have to ask for the incidents again. */
	CONNECTION_NEW,	       /* Only connection_list_victim() uses this one. */
	CONNECTION_SUBSCRIBED, /* The client would lose counts. */
};

/* A server embeds one in each of its connections, and keeps the state up to date. */
struct connection_list_entry {
	enum connection_state state;
	uint64_t serial;
	struct connection_list_entry *prev, *next;
};

/* Starts out zeroed. */
struct connection_list {
	struct connection_list_entry *entries; /* The least recently active comes first. */
	size_t n;
	uint64_t last_serial;
};

void connection_list_add(struct connection_list *list, struct connection_list_entry *entry);
void connection_list_remove(struct connection_list *list, struct connection_list_entry *entry);

/* Marks a connection as the most recently active. */
void connection_list_touch(struct connection_list *list, struct connection_list_entry *entry);

/*
 * Returns the connection to evict: the least recently active of those in the lowest state. The
 * newest quarter count as CONNECTION_NEW, since they may not have had time to send a request.
 * Unless it is NULL, `filter` limits the choice. Returns NULL if there is no candidate.
 */
struct connection_list_entry *
connection_list_victim(const struct connection_list *list,
		       bool (*filter)(const struct connection_list_entry *entry));
