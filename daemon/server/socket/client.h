/* SPDX-License-Identifier: MIT */
/*
 * Answers one client's requests, one at a time, and sends its subscriptions and incidents between.
 */
#pragma once

#include "daemon/archive/archive.h"
#include "daemon/server/socket/connection.h"
#include "lib/util/connection_list.h"

struct socket_client;

/* What all clients share. The clients keep the counts. */
struct socket_client_shared {
	struct event_base *base;
	struct monitor *monitor;
	struct detection *detection; /* or NULL */
	struct archive *archive;     /* or NULL */
	const struct connection_list *connections;
	size_t n_subscriptions, n_subscriptions_to_all;
	size_t compact_bytes;
	struct compact_identities identities;
};

struct socket_client_callbacks {
	/* Its state or its use of memory may have changed. This may free other clients. */
	void (*on_change)(void *context, bool was_active);
	/* Whether there is memory for another large snapshot of a subscription. */
	bool (*may_push)(void *context);
	/* It is over, and must now be freed. */
	void (*on_end)(void *context);
	void *context;
};

/* What a client costs, and what it would lose by being evicted. */
struct socket_client_load {
	enum connection_state state;
	size_t request_bytes;  /* that are arriving, being answered, or kept by subscriptions */
	size_t response_bytes; /* that it has yet to read */
	uint64_t pushed_ns;    /* when a subscription last had a snapshot; monotonic */
};

/* Takes over the descriptor, and borrows `shared`. */
struct socket_client *socket_client_new(int fd, struct socket_client_shared *shared,
					const struct socket_client_callbacks *callbacks);

/* Closes the connection. Unless the text is NULL, the client is told it as the reason. */
void socket_client_free(struct socket_client *client, const char *text);

struct socket_client_load socket_client_load(const struct socket_client *client);

/* Says that the incident log has changed. */
void socket_client_note_incidents(struct socket_client *client);

/* Sends a subscriber or follower what is due without the loop, until the monotonic deadline. */
void socket_client_flush(struct socket_client *client, uint64_t deadline_ns);
