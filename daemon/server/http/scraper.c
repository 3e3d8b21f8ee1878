/* SPDX-License-Identifier: MIT */
#include "daemon/server/http/scraper.h"

#include "daemon/monitor/batch.h"
#include "lib/util/hash.h"

/*
 * Anyone who can connect can ask. So a batch waits for MIN_GAP_NS after the last one began, and
 * until the CPU time spent on HTTP is one part in CPU_SHARE, though never for over MAX_GAP_NS.
 */
#define MIN_GAP_NS (100 * NS_PER_MS)
#define MAX_GAP_NS (5 * NS_PER_S)
#define CPU_SHARE 5

/* A slow reader keeps a snapshot in memory, but past PATIENCE_NS it keeps nobody waiting. */
#define MAX_ROUNDS 3
#define PATIENCE_NS (2 * NS_PER_S)

/* A batch, and what its scrapes share. */
struct round {
	Cgperf__V1__SnapshotRequest request;
	struct batch *batch; /* NULL while this place is free */
	uint64_t whole_ns;   /* 0 until the snapshot is */
	size_t n_scrapes;
};

struct scrape {
	struct scraper *scraper;
	struct http_client *peer;
	struct evhttp_request *request;
	struct scrape_options options;
	struct round *round; /* NULL while it waits for one */
	struct body *body;   /* NULL until the response begins */
	bool sending;	     /* a chunk is queued */
	struct scrape *prev, *next;
};

struct scraper {
	struct monitor *monitor;
	const struct detection *detection;
	struct event *on_turn;
	struct scrape *scrapes; /* served in turn */
	struct round rounds[MAX_ROUNDS];
	uint64_t next_round_ns;
	uint64_t last_window_ns; /* of the last round to begin */
};

static void wake_in(struct scraper *scraper, uint64_t delay_ns)
{
	struct timeval delay = timeval_of(delay_ns);

	evtimer_add(scraper->on_turn, &delay);
}

static void scrape_free(void *context)
{
	struct scrape *scrape = context;

	http_client_release(scrape->peer);
	body_free(scrape->body);
	if (scrape->round && --scrape->round->n_scrapes == 0)
		batch_free(TAKE_PTR(scrape->round->batch));
	DL_DELETE(scrape->scraper->scrapes, scrape);
	wake_in(scrape->scraper, 0);
	free(scrape);
}

/* Once a response has begun, only a cut shows the client that it is not whole. */
static void scrape_fail(struct scrape *scrape)
{
	struct evhttp_request *request = scrape->request;

	if (scrape->body) {
		http_client_drop(scrape->peer);
		return;
	}
	scrape_free(scrape);
	evhttp_send_error(request, HTTP_INTERNAL, "Out of memory");
}

static void on_sent(struct evhttp_connection *connection, void *context)
{
	struct scrape *scrape = context;

	scrape->sending = false;
	http_client_touch(scrape->peer);
	wake_in(scrape->scraper, 0);
}

/* Returns 1 once the whole body is queued, 0 before, or a negative errno. */
static int scrape_work(struct scrape *scrape, uint64_t deadline_ns)
{
	struct round *round = scrape->round;
	int r;

	if (!round->whole_ns) {
		r = batch_work(round->batch, deadline_ns);
		if (r <= 0)
			return r;
		round->whole_ns = monotonic_ns();
	}
	if (!scrape->body) {
		r = body_new(scrape->scraper->monitor, scrape->scraper->detection,
			     batch_snapshot(round->batch), scrape->options.format,
			     scrape->options.gzip, &scrape->body);
		if (r < 0)
			return r;
		evhttp_send_reply_start(scrape->request, HTTP_OK, NULL);
	}

	r = body_work(scrape->body, deadline_ns);
	scrape->sending = r >= 0 && evbuffer_get_length(body_output(scrape->body)) > 0;
	if (scrape->sending)
		evhttp_send_reply_chunk_with_cb(scrape->request, body_output(scrape->body), on_sent,
						scrape);
	http_client_pause_input(scrape->peer);
	return r;
}

/* A batch that has failed is in no state to go on, so all who share it fail too. */
static void round_fail(struct scraper *scraper, const struct round *round)
{
	struct scrape *scrape, *next;

	DL_FOREACH_SAFE (scraper->scrapes, scrape, next)
		if (scrape->round == round)
			scrape_fail(scrape);
}

static void serve(struct scrape *scrape)
{
	struct evhttp_request *request = scrape->request;
	struct scraper *scraper = scrape->scraper;
	int r = scrape_work(scrape, monotonic_ns() + SLICE_NS);

	if (r < 0) {
		round_fail(scraper, scrape->round);
	} else if (r > 0) {
		scrape_free(scrape);
		evhttp_send_reply_end(request);
	} else {
		DL_DELETE(scraper->scrapes, scrape);
		DL_APPEND(scraper->scrapes, scrape);
	}
}

/* A free place, or else the round that has been sent for longest, or NULL if none is whole. */
static struct round *next_place(struct scraper *scraper)
{
	struct round *oldest = NULL;

	for (struct round *round = scraper->rounds; round < scraper->rounds + MAX_ROUNDS; round++) {
		if (!round->batch)
			return round;
		if (round->whole_ns && (!oldest || round->whole_ns < oldest->whole_ns))
			oldest = round;
	}
	return oldest;
}

/* Returns 0 if it has acted, or how long the first of those that wait must go on waiting. */
static uint64_t begin_round(struct scraper *scraper, struct scrape *first)
{
	struct round *round = next_place(scraper);
	uint64_t now_ns = monotonic_ns(), due_ns = scraper->next_round_ns;
	struct scrape *scrape;
	struct problem why;

	if (!round)
		return MIN_GAP_NS;
	if (round->batch)
		due_ns = max_u64(due_ns, round->whole_ns + PATIENCE_NS);
	if (now_ns < due_ns)
		return due_ns - now_ns;

	/* If the place is in use, its slow readers have had their time, and are cut off. */
	round_fail(scraper, round);
	scraper->last_window_ns = first->options.window_ns;
	scraper->next_round_ns = now_ns + MIN_GAP_NS;
	*round = (struct round){ .request = CGPERF__V1__SNAPSHOT_REQUEST__INIT };
	PROTO_SET(&round->request, window_ns, first->options.window_ns);
	if (batch_new(scraper->monitor, &round->request, 0, &why, &round->batch) < 0) {
		scrape_fail(first);
		return 0;
	}

	DL_FOREACH (scraper->scrapes, scrape)
		if (!scrape->round && scrape->options.window_ns == first->options.window_ns) {
			scrape->round = round;
			round->n_scrapes++;
		}
	return 0;
}

/* Each window needs a round of its own, so the default one may jump the queue every other time. */
static struct scrape *next_to_begin(const struct scraper *scraper)
{
	struct scrape *scrape, *first = NULL;

	DL_FOREACH (scraper->scrapes, scrape) {
		if (scrape->round)
			continue;
		if (!scraper->last_window_ns || !scrape->options.window_ns)
			return scrape;
		first = first ?: scrape;
	}
	return first;
}

static void charge(struct scraper *scraper, uint64_t began_ns, uint64_t cpu_ns)
{
	scraper->next_round_ns =
		min_u64(max_u64(scraper->next_round_ns, began_ns) + CPU_SHARE * cpu_ns,
			began_ns + MAX_GAP_NS);
}

/* One slice a turn, from a timer, so that the loop polls in between. */
static void on_turn(evutil_socket_t fd, short what, void *context)
{
	struct scraper *scraper = context;
	struct scrape *scrape;

	DL_FOREACH (scraper->scrapes, scrape)
		if (scrape->round && !scrape->sending) {
			uint64_t began_ns = monotonic_ns();
			uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

			serve(scrape);
			charge(scraper, began_ns, clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
			wake_in(scraper, 0);
			return;
		}

	scrape = next_to_begin(scraper);
	if (scrape)
		wake_in(scraper, begin_round(scraper, scrape));
}

void scraper_add(struct scraper *scraper, struct http_client *peer, struct evhttp_request *request,
		 const struct scrape_options *options)
{
	struct scrape *scrape = malloc(sizeof(*scrape));

	if (!scrape) {
		evhttp_send_error(request, HTTP_INTERNAL, "Out of memory");
		return;
	}
	*scrape = (struct scrape){ scraper, peer, request, *options };
	DL_APPEND(scraper->scrapes, scrape);
	http_client_hold(peer, scrape_free, scrape);
	wake_in(scraper, 0);
}

DEFINE_CLEANUP(struct scraper *, scraper_free)

int scraper_new(struct event_base *base, struct monitor *monitor, const struct detection *detection,
		struct scraper **ret)
{
	CLEANUP(scraper_freep) struct scraper *scraper = malloc(sizeof(*scraper));

	if (!scraper)
		return -ENOMEM;
	*scraper = (struct scraper){ monitor, detection, evtimer_new(base, on_turn, scraper) };
	if (!scraper->on_turn)
		return -ENOMEM;

	*ret = TAKE_PTR(scraper);
	return 0;
}

void scraper_free(struct scraper *scraper)
{
	if (!scraper)
		return;
	if (scraper->on_turn)
		event_free(scraper->on_turn);
	free(scraper);
}
