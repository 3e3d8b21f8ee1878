/* SPDX-License-Identifier: MIT */
/* Names each Event after what it is about, so that any process finds it again without state. */
#include "client/cgperf-events/event_queue.h"

#include <assert.h>
#include <zlib.h>

#include "lib/util/log.h"

/* Leaves room for the hash in a name of 253 bytes. */
#define MAX_POD_PREFIX 240

static char *name_of(const struct event_news *news)
{
	const struct party *party = news->party;
	CLEANUP(freep)
	char *key = xasprintf("%s %s %s %s", party->pod_uid, party->name, news->reason->name,
			      news->topic);
	int length = (int)strnlen(party->pod, MAX_POD_PREFIX);

	while (length > 1 && strchr(".-", party->pod[length - 1]))
		length--;
	return xasprintf("%.*s.%08lx", length, party->pod,
			 crc32(0, (const Bytef *)key, (uInt)strlen(key)));
}

static void make_room(struct event_queue *queue)
{
	struct queued_event *event = CONTAINER_OF(tenant_quota_victim(&queue->namespaces, NULL),
						  struct queued_event, quota);

	if (log_is_due(&queue->warned_ns))
		log_warning("queue",
			    "%d Events are waiting, so the oldest of namespace %s are lost",
			    EVENT_QUEUE_MAX, event->namespace);
	event_queue_remove(queue, event);
}

static struct queued_event *event_new(struct event_queue *queue, const struct event_news *news,
				      const char *name)
{
	struct queued_event *event = xmalloc(sizeof(*event));

	*event = (struct queued_event){
		.name = xstrdup(name),
		.namespace = xstrdup(news->party->namespace),
		.pod = xstrdup(news->party->pod),
		.pod_uid = xstrdup(news->party->pod_uid),
		.reason = news->reason,
		.first_ns = news->time_ns,
	};
	if (HASH_COUNT(queue->events) >= EVENT_QUEUE_MAX)
		make_room(queue);
	HASH_ADD_KEYPTR(hh, queue->events, event->name, strlen(event->name), event);
	tenant_quota_add(&queue->namespaces, &event->quota, event->namespace);
	return event;
}

static void count_incident(struct queued_event *event, uint64_t since_ns)
{
	for (size_t i = 0; i < event->n_incidents; i++)
		if (event->incidents[i] == since_ns)
			return;
	if (event->n_incidents == EVENT_MAX_INCIDENTS)
		memmove(event->incidents, event->incidents + 1,
			--event->n_incidents * sizeof(since_ns));
	event->incidents[event->n_incidents++] = since_ns;
}

void event_queue_add(struct event_queue *queue, const struct event_news *news)
{
	CLEANUP(freep) char *name = name_of(news);
	struct queued_event *event;

	HASH_FIND_STR(queue->events, name, event);
	event = event ?: event_new(queue, news, name);
	count_incident(event, news->since_ns);
	event->last_ns = max_u64(event->last_ns, news->time_ns);
	free(TAKE(event->message, xstrdup(news->message)));
}

struct queued_event *event_queue_next(const struct event_queue *queue)
{
	struct queued_event *next = queue->events;

	for (struct queued_event *event = next; event && next->retry_ns; event = event->hh.next)
		if (event->retry_ns < next->retry_ns)
			next = event;
	return next;
}

void event_queue_remove(struct event_queue *queue, struct queued_event *event)
{
	assert(queue->events);
	HASH_DEL(queue->events, event);
	tenant_quota_remove(&queue->namespaces, &event->quota);
	free(event->name);
	free(event->namespace);
	free(event->pod);
	free(event->pod_uid);
	free(event->message);
	free(event);
}

void event_queue_done(struct event_queue *queue)
{
	while (queue->events)
		event_queue_remove(queue, queue->events);
}
