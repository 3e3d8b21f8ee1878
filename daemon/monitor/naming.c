/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/naming.h"

#include <event2/event.h>

#include "daemon/discovery/finder.h"
#include "lib/util/log.h"

/* How long the first snapshot may wait for the names of the containers that were there at start. */
#define FIRST_LOOK_NS (2 * NS_PER_S)

struct naming {
	struct table *table;
	struct finder *finder;
	struct event *on_start, *on_answers;
	bool is_late; /* the first try to start has failed */
};

static void take_names(struct naming *naming, struct container *container, struct names *names)
{
	selection_unlist_name(naming->table, container);
	free(TAKE(container->names, names));
	if (container->node)
		selection_list_name(naming->table, container);
	log_write(LOG_DEBUG, "names", container->cgroup, "%s is called %s", container->id,
		  container_name(container));
}

static void on_answer(void *context, void *subject, struct names *names, bool is_last)
{
	struct container *container = subject;

	if (names && !names_equal(names, container->names))
		take_names(context, container, names);
	else
		free(names);

	if (is_last) {
		container->inquiry = NULL;
		container_unref(container);
	}
}

static void on_answers(evutil_socket_t fd, short what, void *context)
{
	struct naming *naming = context;

	finder_deliver(naming->finder, monotonic_ns() + SLICE_NS);
}

/*
 * The first thing that the loop does. By then the first scan is done, so one pass serves all its
 * containers, and privileges have been dropped, which is done for one thread only.
 */
static void on_start(evutil_socket_t fd, short what, void *context)
{
	struct naming *naming = context;
	int r = finder_start(naming->finder, naming->is_late ? 0 : monotonic_ns() + FIRST_LOOK_NS);

	if (r < 0 && !TAKE(naming->is_late, true))
		log_warning("names", "names have to wait for a thread: %s", strerror(-r));
	if (r < 0)
		evtimer_add(naming->on_start, &(struct timeval){ .tv_sec = 1 });
	finder_deliver(naming->finder, UINT64_MAX);
}

int naming_add(struct naming *naming, struct container *container,
	       const struct container_identity *identity)
{
	const struct recognition *recognition = identity->recognition;

	selection_list_name(naming->table, container);

	/* Files go by id: those of an id that is taken are another's, unless a namespace tells. */
	if (!recognition || identity->nested || (identity->id_taken && !recognition->namespace[0]))
		return 0;

	errno = 0;
	container->inquiry = finder_ask(naming->finder, recognition, container);
	if (!container->inquiry)
		return errno == ENOMEM ? -ENOMEM : 0;
	container_ref(container);
	return 0;
}

void naming_remove(struct naming *naming, struct container *container)
{
	selection_unlist_name(naming->table, container);
	if (container->inquiry)
		finder_withdraw(naming->finder, container->inquiry);
}

DEFINE_CLEANUP(struct naming *, naming_free)

int naming_new(struct monitor *monitor, struct event_base *base,
	       const struct monitor_options *options, struct naming **ret)
{
	CLEANUP(naming_freep) struct naming *naming = calloc(1, sizeof(*naming));
	struct source_roots roots = { options->host_root, options->mesos_work_dir };
	int r;

	if (!naming)
		return -ENOMEM;
	naming->table = &monitor->table;
	r = finder_new(&roots, on_answer, naming, &naming->finder);
	if (r < 0)
		return r;

	naming->on_start = evtimer_new(base, on_start, naming);
	naming->on_answers = event_new(base, finder_fd(naming->finder), EV_READ | EV_PERSIST,
				       on_answers, naming);
	if (!naming->on_start || !naming->on_answers || event_add(naming->on_answers, NULL) < 0)
		return -ENOMEM;
	event_active(naming->on_start, EV_TIMEOUT, 0);

	*ret = TAKE_PTR(naming);
	return 0;
}

void naming_free(struct naming *naming)
{
	if (!naming)
		return;
	if (naming->on_start)
		event_free(naming->on_start);
	if (naming->on_answers)
		event_free(naming->on_answers);
	finder_free(naming->finder);
	free(naming);
}
