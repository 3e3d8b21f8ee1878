/* SPDX-License-Identifier: MIT */
/*
 * The client library of cgperfd; see libcgperf(3).
 *
 * Functions that return int give 0 or a negative errno, and write their output only on success.
 * The library never prints, and raises no signal. One handle belongs to one thread at a time.
 */
#ifndef CGPERF_H
#define CGPERF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct cgperf;	      /* a connection */
struct cgperf_query;  /* what a snapshot should hold */
struct cgperf_reply;  /* an answer, which may outlive its connection */
struct cgperf_record; /* a message of cgperf.proto, borrowed from a reply */

/* $CGPERF_SOCKET, or else /run/cgperfd/cgperfd.sock. */
const char *cgperf_default_socket(void);

/* A NULL path means the default. */
int cgperf_connect(const char *path, struct cgperf **ret);
void cgperf_close(struct cgperf *client);

/* How long a request may take. The default is 30,000; a negative value means no limit. */
void cgperf_set_timeout_ms(struct cgperf *client, int timeout_ms);

/* Why the last request failed, in words; the daemon's own, where it gave any. */
const char *cgperf_error(const struct cgperf *client);

/* A new query asks for every field of every live container, over one interval. */
int cgperf_query_new(struct cgperf_query **ret);
void cgperf_query_free(struct cgperf_query *query);
int cgperf_query_add_selector(struct cgperf_query *query, const char *selector);
/* "counters", "cpu", "memory", "io", "pressure" or "tasks"; anything else gives -EINVAL. */
int cgperf_query_add_field(struct cgperf_query *query, const char *field);
/* A process with all its descendants. Not for subscriptions. */
int cgperf_query_add_pid(struct cgperf_query *query, uint32_t pid);
void cgperf_query_set_window_ns(struct cgperf_query *query, uint64_t window_ns);
void cgperf_query_set_exited(struct cgperf_query *query, bool exited);

/*
 * Each sends a request and waits for its answer. The query may be NULL. A connection that the
 * daemon has closed is made again. Beside the socket's errors, they give:
 *   -EINVAL      the daemon found the request wrong
 *   -E2BIG       the request is past a limit
 *   -EOPNOTSUPP  the daemon is too old for it
 *   -EREMOTEIO   the daemon failed
 *   -EPROTO      the answer made no sense
 *   -ETIMEDOUT
 */
int cgperf_snapshot(struct cgperf *client, const struct cgperf_query *query,
		    struct cgperf_reply **ret);
int cgperf_status(struct cgperf *client, struct cgperf_reply **ret);

/*
 * Asks for a snapshot now and after each interval, which is 0 for the daemon's own. The query may
 * be NULL; its selectors and fields apply. This does not wait for the daemon, whose refusal comes
 * from cgperf_next(). Until the subscription ends, other requests on the handle give -EBUSY.
 */
int cgperf_subscribe(struct cgperf *client, const struct cgperf_query *query, uint64_t interval_ns);

/*
 * Asks for the latest word on each open and recent incident and, if follow is set, for every change
 * after that. It is a subscription: cgperf_next() gives an Incident at a time, and then -ENODATA,
 * once, where the list ends. Without follow, that ends the subscription. A follower that falls too
 * far behind gets -E2BIG, and a daemon whose detector is off gives -EOPNOTSUPP.
 */
int cgperf_incidents(struct cgperf *client, bool follow);

/*
 * For the caller's own event loop: when this is readable, call cgperf_next() with a timeout of 0
 * until it gives -EAGAIN. It may differ for each subscription.
 */
int cgperf_fd(const struct cgperf *client);

/*
 * Waits for the subscription's next reply, for ever if timeout_ms is negative. It gives -EAGAIN
 * if none is whole in time, -EINTR after a signal, and -ENODATA as above. Any other error ends the
 * subscription: -ECANCELED after cgperf_cancel(), -ECONNRESET if the daemon has gone, or those of a
 * request. The handle can then subscribe again.
 */
int cgperf_next(struct cgperf *client, int timeout_ms, struct cgperf_reply **ret);

/* Does not wait. cgperf_next() gives the replies that were on their way, and then -ECANCELED. */
int cgperf_cancel(struct cgperf *client);

/* Makes a reply of a Response's frame, as cgperf_reply_frame() gives it; or gives -EPROTO. */
int cgperf_reply_from_frame(const void *frame, size_t size, struct cgperf_reply **ret);

/* The Snapshot, the Status or the Incident. */
const struct cgperf_record *cgperf_reply_record(const struct cgperf_reply *reply);
/* The Response as it came, with its length in front. */
const void *cgperf_reply_frame(const struct cgperf_reply *reply, size_t *ret_size);
void cgperf_reply_free(struct cgperf_reply *reply);

/*
 * Fields go by their names in the schema, joined by dots: "cpi", "usage.memory_bytes". An absent
 * value, or a NULL record, gives -ENODATA; a name that the schema lacks -ENOENT; and a field of
 * another type -EINVAL. An enum is read as a string. Strings are borrowed from the reply.
 */
int cgperf_get_u64(const struct cgperf_record *record, const char *field, uint64_t *ret);
int cgperf_get_double(const struct cgperf_record *record, const char *field, double *ret);
int cgperf_get_bool(const struct cgperf_record *record, const char *field, bool *ret);
int cgperf_get_string(const struct cgperf_record *record, const char *field, const char **ret);

/* How many values a field has; 0 or 1 unless it is repeated. */
size_t cgperf_count(const struct cgperf_record *record, const char *field);
/* A field's i-th record or string, or NULL. */
const struct cgperf_record *cgperf_item(const struct cgperf_record *record, const char *field,
					size_t i);
const char *cgperf_item_string(const struct cgperf_record *record, const char *field, size_t i);
/* The record whose first field (an id, an event or a label's key) is key, or NULL. */
const struct cgperf_record *cgperf_find(const struct cgperf_record *record, const char *field,
					const char *key);

/* One line, as `cgperf --json` prints it. The caller frees it. */
int cgperf_to_json(const struct cgperf_record *record, char **ret);

/*
 * A snapshot's containers as Mesos's ResourceStatistics: the JSON of the agent's
 * /monitor/statistics, or length-delimited protobuf. The caller frees it.
 */
int cgperf_to_mesos_json(const struct cgperf_record *snapshot, char **ret);
int cgperf_to_mesos_protobuf(const struct cgperf_record *snapshot, void **ret, size_t *ret_size);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
