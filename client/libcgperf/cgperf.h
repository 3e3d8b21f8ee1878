/* SPDX-License-Identifier: MIT */
/*
 * The client library of cgperfd; see libcgperf(3).
 *
 * A function that returns int returns 0 or a negative errno, and writes its output only on success.
 * Without memory it returns -ENOMEM. The library never prints and raises no signal. Only one thread
 * at a time may use a handle. Each function that frees or closes accepts NULL.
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

/* Returns the default path: $CGPERF_SOCKET, or else /run/cgperfd/cgperfd.sock. */
const char *cgperf_default_socket(void);

/* Connects to the daemon's socket, or with a NULL path to the default one. */
int cgperf_connect(const char *path, struct cgperf **ret);
/* Closes the connection and frees the handle. Its replies stay valid. */
void cgperf_close(struct cgperf *client);

/* Sets how long a request may take. The default is 30,000, and a negative value means no limit. */
void cgperf_set_timeout_ms(struct cgperf *client, int timeout_ms);

/* Returns a sentence on why the last request failed: the daemon's own, if it sent one. */
const char *cgperf_error(const struct cgperf *client);

/* Makes a query for every field of every live container, over one interval. */
int cgperf_query_new(struct cgperf_query **ret);
void cgperf_query_free(struct cgperf_query *query);
/* Asks for the containers that a selector matches, and those of any others. It is copied. */
int cgperf_query_add_selector(struct cgperf_query *query, const char *selector);
/*
 * Asks for "counters", "cpu", "memory", "io", "pressure", "tasks", "runqueue" or "runqueue_totals".
 * Any other gives -EINVAL. A query that names no field gets all but the last.
 */
int cgperf_query_add_field(struct cgperf_query *query, const char *field);
/* Asks for a process with all its descendants. A subscription cannot use this. */
int cgperf_query_add_pid(struct cgperf_query *query, uint32_t pid);
/* Sets how much time the deltas and ratios should cover. */
void cgperf_query_set_window_ns(struct cgperf_query *query, uint64_t window_ns);
/* Sets whether to include the containers that were removed recently. */
void cgperf_query_set_exited(struct cgperf_query *query, bool exited);

/*
 * These ask for a snapshot or for the daemon's status, and wait for the answer. The query may be
 * NULL. If the daemon has closed the connection, they reconnect. The caller frees the reply.
 * Besides the socket's errors, they return:
 *   -EINVAL      the daemon found the request invalid
 *   -E2BIG       the request exceeds a limit
 *   -EOPNOTSUPP  the daemon is too old for it
 *   -EREMOTEIO   the daemon failed
 *   -EPROTO      the answer was malformed
 *   -ETIMEDOUT   no answer came in time
 */
int cgperf_snapshot(struct cgperf *client, const struct cgperf_query *query,
		    struct cgperf_reply **ret);
int cgperf_status(struct cgperf *client, struct cgperf_reply **ret);

/*
 * Subscribes to a snapshot now and after each interval; an interval of 0 means the daemon's own.
 * The query may be NULL, and only its selectors and fields apply. This does not wait for the
 * daemon, so a refusal comes from cgperf_next(). Until the subscription ends, other requests on the
 * handle return -EBUSY.
 */
int cgperf_subscribe(struct cgperf *client, const struct cgperf_query *query, uint64_t interval_ns);

/*
 * Subscribes in the same way, but goes on from the last snapshot that a subscription of this handle
 * has delivered, if there is one. Every count and every exit then comes once, although the
 * connection broke or the daemon restarted. Give it the same query.
 */
int cgperf_resume(struct cgperf *client, const struct cgperf_query *query, uint64_t interval_ns);

/*
 * Subscribes to the latest state of each open and recent incident and, if follow is set, to every
 * later change. cgperf_next() returns one Incident at a time, and -ENODATA once at the end of the
 * list. Without follow, that ends the subscription. A follower that falls too far behind gets
 * -E2BIG, and a daemon whose detector is off gives -EOPNOTSUPP.
 */
int cgperf_incidents(struct cgperf *client, bool follow);

/*
 * Returns the subscription's descriptor, or -ENOTCONN. When it is readable, call cgperf_next() with
 * a timeout of 0 until that returns -EAGAIN. Each subscription may have a different one.
 */
int cgperf_fd(const struct cgperf *client);

/*
 * Waits for the subscription's next reply, for ever if timeout_ms is negative. Returns -EAGAIN if
 * none is complete in time, -EINTR after a signal, and -ENODATA as above. Any other error ends the
 * subscription: -ECANCELED after cgperf_cancel(), -ECONNRESET if the daemon has gone, or one of a
 * request's errors. The handle can then subscribe again.
 */
int cgperf_next(struct cgperf *client, int timeout_ms, struct cgperf_reply **ret);

/* Ends the subscription. cgperf_next() returns the replies still under way, then -ECANCELED. */
int cgperf_cancel(struct cgperf *client);

/* Makes a reply from a copy of what cgperf_reply_frame() gave. A bad frame gives -EPROTO. */
int cgperf_reply_from_frame(const void *frame, size_t size, struct cgperf_reply **ret);

/* Returns the reply's Snapshot, Status or Incident. */
const struct cgperf_record *cgperf_reply_record(const struct cgperf_reply *reply);
/* Returns the Response in its plain form, with its length in front. */
const void *cgperf_reply_frame(const struct cgperf_reply *reply, size_t *ret_size);
/* Frees a reply, with every record and string that was borrowed from it. */
void cgperf_reply_free(struct cgperf_reply *reply);

/*
 * These read one field. It is named as in the schema, with dots between levels: "cpi",
 * "usage.memory_bytes". An absent value or a NULL record gives -ENODATA, a name that the schema
 * lacks -ENOENT, and a field of another type -EINVAL. An enum is read as a string. Strings are
 * borrowed from the reply.
 */
int cgperf_get_u64(const struct cgperf_record *record, const char *field, uint64_t *ret);
int cgperf_get_double(const struct cgperf_record *record, const char *field, double *ret);
int cgperf_get_bool(const struct cgperf_record *record, const char *field, bool *ret);
int cgperf_get_string(const struct cgperf_record *record, const char *field, const char **ret);

/* Returns how many values a field has, which is 0 or 1 unless it is repeated. */
size_t cgperf_count(const struct cgperf_record *record, const char *field);
/* These return a field's i-th record or string, or NULL. */
const struct cgperf_record *cgperf_item(const struct cgperf_record *record, const char *field,
					size_t i);
const char *cgperf_item_string(const struct cgperf_record *record, const char *field, size_t i);
/* Returns the record whose first field (an id, an event or a label's key) is key, or NULL. */
const struct cgperf_record *cgperf_find(const struct cgperf_record *record, const char *field,
					const char *key);

/* Renders a record on one line, as `cgperf --json` prints it. The caller frees the text. */
int cgperf_to_json(const struct cgperf_record *record, char **ret);

/*
 * These render a snapshot's containers as Mesos's ResourceStatistics: the JSON of the agent's
 * /monitor/statistics, or length-delimited protobuf. The caller frees the result.
 */
int cgperf_to_mesos_json(const struct cgperf_record *snapshot, char **ret);
int cgperf_to_mesos_protobuf(const struct cgperf_record *snapshot, void **ret, size_t *ret_size);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
