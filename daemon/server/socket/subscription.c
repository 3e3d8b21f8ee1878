/* SPDX-License-Identifier: MIT */
#include "daemon/server/socket/subscription.h"

int subscriptions_add(struct subscriptions *subscriptions, struct monitor *monitor,
		      const Cgperf__V1__Request *request, struct arena *arena,
		      struct subscription **ret)
{
	const Cgperf__V1__SubscribeRequest *subscribe = request->subscribe;
	struct subscription *added;

	if (subscriptions_find(subscriptions, request->id))
		return -EEXIST;
	if (*subscriptions->n_in_all == MAX_SUBSCRIPTIONS)
		return -E2BIG;
	added = malloc(sizeof(*added));
	if (!added)
		return -ENOMEM;

	*added = (struct subscription){
		.arena = TAKE(*arena, (struct arena){}),
		.request = request,
		.wanted = CGPERF__V1__SNAPSHOT_REQUEST__INIT,
	};
	added->wanted.selectors = subscribe->selectors;
	added->wanted.n_selectors = subscribe->n_selectors;
	added->wanted.fields = subscribe->fields;
	added->wanted.n_fields = subscribe->n_fields;
	cursor_init(&added->cursor, monitor, subscribe->interval_ns, subscriptions->on_due,
		    subscriptions->context);

	DL_APPEND(subscriptions->list, added);
	++*subscriptions->n_in_all;
	subscriptions->request_bytes += added->arena.total_bytes;
	*ret = added;
	return 0;
}

void subscriptions_remove(struct subscriptions *subscriptions, struct subscription *subscription)
{
	DL_DELETE(subscriptions->list, subscription);
	--*subscriptions->n_in_all;
	subscriptions->request_bytes -= subscription->arena.total_bytes;
	cursor_done(&subscription->cursor);
	arena_done(&subscription->arena);
	free(subscription);
}

void subscriptions_done(struct subscriptions *subscriptions)
{
	while (subscriptions->list)
		subscriptions_remove(subscriptions, subscriptions->list);
}

struct subscription *subscriptions_find(const struct subscriptions *subscriptions, uint64_t id)
{
	struct subscription *subscription = subscriptions->list;

	while (subscription && subscription->request->id != id)
		subscription = subscription->next;
	return subscription;
}

struct subscription *subscriptions_next_due(struct subscriptions *subscriptions)
{
	struct subscription *due = subscriptions->list;

	while (due && due->cursor.n_due == 0)
		due = due->next;
	if (due) {
		DL_DELETE(subscriptions->list, due);
		DL_APPEND(subscriptions->list, due);
	}
	return due;
}
