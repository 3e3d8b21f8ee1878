/* SPDX-License-Identifier: MIT */
/* Connects the name resolver's thread to the event loop and the container table. */
#include "daemon/discovery/naming.h"

#include <event2/event.h>

#include "lib/util/log.h"

/* How long answers may keep the event loop at a time. */
#define DELIVERY_SLICE_NS NS_PER_MS

struct naming {
	struct container_table *table;
	struct name_resolver *resolver;
	struct event *on_start, *on_answers;
	bool has_failed_to_start;
};

static void on_answer(void *context, void *subject, struct names *names, bool is_last)
{
	const struct naming *naming = context;
	struct container *container = subject;

	if (names && !names_equal(names, container->names)) {
		container_table_rename(naming->table, container, names);
		log_write(LOG_DEBUG, "names", container->cgroup, "%s is called %s", container->id,
			  container_name(container));
	} else {
		free(names);
	}

	if (is_last) {
		container->name_query = NULL;
		container_unref(container);
	}
}

static void on_answers(evutil_socket_t fd, short what, void *context)
{
	const struct naming *naming = context;

	name_resolver_deliver(naming->resolver, monotonic_ns() + DELIVERY_SLICE_NS);
}

/*
 * This is the first thing that the loop runs. The first scan is done by then, so one pass serves
 * all its containers. Capabilities have been dropped too, which must precede any second thread.
 */
static void on_start(evutil_socket_t fd, short what, void *context)
{
	struct naming *naming = context;
	uint64_t wait_ns = naming->has_failed_to_start ? 0 : DISCOVERY_FIRST_NAMES_NS;
	int r = name_resolver_start(naming->resolver, monotonic_ns() + wait_ns);

	if (r < 0 && !TAKE(naming->has_failed_to_start, true))
		log_warning("names", "names have to wait for a thread: %s", strerror(-r));
	if (r < 0)
		evtimer_add(naming->on_start, &(struct timeval){ .tv_sec = 1 });
	name_resolver_deliver(naming->resolver, UINT64_MAX);
}

void naming_start(struct naming *naming, struct container *container,
		  const struct container_identity *identity)
{
	const struct recognition *recognition = identity->recognition;

	/* Files are found by id. If the id is taken they are another's, unless a namespace tells.
	 */
	if (!recognition || identity->nested || (identity->id_taken && !recognition->namespace[0]))
		return;

	container->name_query = name_resolver_submit(naming->resolver, recognition, container);
	if (container->name_query)
		container_ref(container);
}

void naming_stop(struct naming *naming, struct container *container)
{
	if (container->name_query)
		name_resolver_cancel(naming->resolver, container->name_query);
}

int naming_new(struct event_base *base, struct container_table *table,
	       const struct name_lookup_roots *roots, struct naming **ret)
{
	CLEANUP(freep) struct naming *naming = xcalloc(1, sizeof(*naming));
	int r = name_resolver_new(roots, on_answer, naming, &naming->resolver);

	if (r < 0)
		return r;

	naming->table = table;
	naming->on_start = evtimer_new(base, on_start, naming);
	naming->on_answers = event_new(base, name_resolver_fd(naming->resolver),
				       EV_READ | EV_PERSIST, on_answers, naming);
	event_add(naming->on_answers, NULL);
	event_active(naming->on_start, EV_TIMEOUT, 0);

	*ret = TAKE_PTR(naming);
	return 0;
}

void naming_free(struct naming *naming)
{
	if (!naming)
		return;
	event_free(naming->on_start);
	event_free(naming->on_answers);
	name_resolver_free(naming->resolver);
	free(naming);
}
