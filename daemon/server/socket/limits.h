/* SPDX-License-Identifier: MIT */
/* The limits on clients of the socket, with their reasons. cgperf-protocol(7) lists them. */
#pragma once

#include "lib/util/clock.h"

/* Far more than a host has monitors, and a quarter of the usual limit on open files. */
#define SOCKET_MAX_CLIENTS 256

/* Subscribers are evicted last, so they may take only half of the connections. */
#define SOCKET_MAX_SUBSCRIPTIONS 128
/* Those without selectors cost most. Limiting them leaves room to watch single containers. */
#define SOCKET_MAX_SUBSCRIPTIONS_TO_ALL 64

/* What the requests and the unread responses of all clients may take in memory. */
#define SOCKET_MAX_REQUEST_MIB 32
#define SOCKET_MAX_RESPONSE_MIB 64

/* What all clients have been sent in compact form may take this much. Past it, they start over. */
#define SOCKET_MAX_COMPACT_BYTES (32 << 20)

/* Subscribers are evicted last while they hold at most one part in this many of either. */
#define SOCKET_SUBSCRIBERS_SHARE 2

/* A client with more than this to read, an equal share of the above, gets nothing more for now. */
#define SOCKET_OUTPUT_PAUSE_BYTES (256 << 10)

/* Compact snapshots are small, but each is much work for a client that has to catch up. */
#define SOCKET_MAX_QUEUED_COMPACT 16

/* A local client needs far less to send a request, or to read some of a response. */
#define SOCKET_REQUEST_TIMEOUT_S 5
#define SOCKET_WRITE_TIMEOUT_S 30

/* A subscriber may leave a large snapshot unread for so long while others wait for the memory. */
#define SOCKET_SUBSCRIBER_STALL_NS (5 * NS_PER_S)

/* How long a stopping daemon waits for clients to read their last snapshots and incidents. */
#define SOCKET_FINAL_FLUSH_NS (500 * NS_PER_MS)
