/* SPDX-License-Identifier: MIT */
#include "daemon/detector/io_job.h"

#include <event2/event.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "lib/util/clock.h"

#define OVERDUE_NS (10 * NS_PER_S)

struct errand {
	struct errand_owner owner;
	struct event *on_back;
	uint64_t started_ns;

	void (*run)(void *data);
	void (*free_data)(void *data);
	void *data;
	int event_fd;
	atomic_bool is_back;
	atomic_bool half_released; /* by the thread or by the owner; the other then frees it */
};

static void release(struct errand *errand)
{
	if (!atomic_exchange(&errand->half_released, true))
		return;
	errand->free_data(errand->data);
	closep(&errand->event_fd);
	free(errand);
}

static void *run_thread(void *context)
{
	struct errand *errand = context;

	errand->run(errand->data);
	errand->is_back = true;
	eventfd_write(errand->event_fd, 1);
	release(errand);
	return NULL;
}

static void on_back(evutil_socket_t fd, short what, void *context)
{
	const struct errand *errand = context;

	errand->owner.wake(errand->owner.context);
}

static int start_thread(struct errand *errand)
{
	sigset_t all, before;
	pthread_t thread;
	int r;

	/* Signals are for the loop. This also makes a limit on file size an error of write(). */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	errand->half_released = false;
	r = pthread_create(&thread, NULL, run_thread, errand);
	pthread_sigmask(SIG_SETMASK, &before, NULL);

	if (r == 0)
		pthread_detach(thread);
	else
		errand->half_released = true;
	return -r;
}

int errand_start(const struct errand_owner *owner, void (*run)(void *data),
		 void (*free_data)(void *data), void *data, struct errand **ret)
{
	CLEANUP(errand_freep) struct errand *errand = malloc(sizeof(*errand));
	int r;

	if (!errand) {
		free_data(data);
		return -ENOMEM;
	}
	*errand = (struct errand){
		.owner = *owner,
		.started_ns = monotonic_ns(),
		.run = run,
		.free_data = free_data,
		.data = data,
		.event_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
		.half_released = true,
	};
	if (errand->event_fd < 0)
		return last_error();
	errand->on_back = event_new(owner->base, errand->event_fd, EV_READ, on_back, errand);
	if (!errand->on_back || event_add(errand->on_back, NULL) < 0)
		return -ENOMEM;

	r = start_thread(errand);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(errand);
	return 0;
}

void errand_free(struct errand *errand)
{
	if (!errand)
		return;
	if (errand->on_back)
		event_free(errand->on_back);
	release(errand);
}

void *errand_result(struct errand *errand, uint64_t deadline_ns)
{
	uint64_t left_ns;

	while (!errand->is_back && (left_ns = saturating_sub(deadline_ns, monotonic_ns())) > 0)
		poll(&(struct pollfd){ errand->event_fd, POLLIN }, 1,
		     (int)(left_ns / NS_PER_MS) + 1);
	return errand->is_back ? errand->data : NULL;
}

bool errand_is_overdue(const struct errand *errand)
{
	return !errand->is_back && monotonic_ns() - errand->started_ns >= OVERDUE_NS;
}
