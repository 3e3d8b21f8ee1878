/* SPDX-License-Identifier: MIT */
/*
 * A scrape waits until the rate limit allows, and then asks the scheduler for a snapshot. Scrapes
 * that get the same snapshot and want the same format share one rendering. That grows as a list of
 * chunks at the pace of the fastest client, and each client follows the list at its own pace.
 */
#include "daemon/server/http/scraper.h"

#include <assert.h>

#include "lib/util/alloc.h"
#include "lib/util/hash.h"

/*
 * Anyone who can connect can ask for a snapshot. So the gap between two is MIN_GAP_NS plus
 * COST_FACTOR times the CPU time of the last. A larger factor would make a scrape amid a crowd take
 * over five times as long as usual. MAX_GAP_NS stays well within Prometheus's default timeout.
 */
#define MIN_GAP_NS (100 * NS_PER_MS)
#define MAX_GAP_NS (5 * NS_PER_S)
#define COST_FACTOR 2

/*
 * Slow clients keep chunks in memory, and a snapshot until its rendering is complete. Beyond this
 * budget they are disconnected, so that nobody has to wait for them. A snapshot counts as a fixed
 * amount, whatever its size.
 */
#define MAX_HELD_BYTES (64 << 20)
#define SNAPSHOT_BYTES (16 << 20)

/* Each chunk holds a reference to the next, so it keeps the rest of its body alive. */
struct scraper_chunk {
	struct scraper_chunk *next;
	size_t refs, size;
	char data[];
};

/* A body that is not complete yet. */
struct scraper_rendering {
	struct scraper *scraper;
	struct renderer *renderer;
	const struct snapshot *snapshot;
	struct work_item work;
	struct scraper_chunk *tail; /* an empty one at first */
	size_t n_scrapes;
};

struct scraper_scrape {
	struct scraper *scraper;
	struct http_client *client;
	struct evhttp_request *request;
	struct scraper_options options;

	Cgperf__V1__SnapshotRequest snapshot_request;
	struct scheduler_query *query;	     /* while it waits for the scheduler */
	struct scraper_rendering *rendering; /* while that is under way */
	struct scraper_chunk *chunk;	     /* the last one sent; NULL before the response */
	bool is_sending;
	struct scraper_scrape *prev, *next;
};

struct scraper {
	struct monitor *monitor;
	const struct detection *detection;
	struct scraper_scrape *scrapes; /* The one that progressed longest ago comes first. */
	size_t held_bytes;

	struct event *timer;
	uint64_t due_ns; /* when the rate limit allows the next snapshot */
	uint64_t asked_ns, asked_cpu_ns, asked_window_ns; /* of the last snapshot */
};

static void chunk_unref(struct scraper *scraper, struct scraper_chunk *chunk)
{
	while (chunk && --chunk->refs == 0) {
		scraper->held_bytes -= chunk->size;
		free(TAKE(chunk, chunk->next));
	}
}

/* Moves a reference from one chunk on to another. */
static void chunk_assign(struct scraper *scraper, struct scraper_chunk **reference,
			 struct scraper_chunk *chunk)
{
	chunk->refs++;
	chunk_unref(scraper, TAKE(*reference, chunk));
}

/* Has on_timer() run as soon as the rate limit allows. */
static void schedule_timer(struct scraper *scraper)
{
	struct timeval delay = timeval_of(saturating_sub(scraper->due_ns, monotonic_ns()));

	evtimer_add(scraper->timer, &delay);
}

/* Charges the CPU time since a moment, given on the monotonic clock and on the thread's. */
static void charge_since(struct scraper *scraper, uint64_t began_ns, uint64_t began_cpu_ns)
{
	uint64_t cost_ns = COST_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns);

	scraper->due_ns =
		min_u64(max_u64(scraper->due_ns, began_ns) + cost_ns, began_ns + MAX_GAP_NS);
	schedule_timer(scraper);
}

static void leave_rendering(struct scraper_scrape *scrape)
{
	struct scraper_rendering *rendering = TAKE_PTR(scrape->rendering);

	if (!rendering || --rendering->n_scrapes > 0)
		return;
	work_item_cancel(&rendering->work);
	renderer_free(rendering->renderer);
	chunk_unref(scrape->scraper, rendering->tail);
	scrape->scraper->held_bytes -= SNAPSHOT_BYTES;
	free(rendering);
}

static void scrape_free(void *context)
{
	struct scraper_scrape *scrape = context;

	http_client_release(scrape->client);
	scheduler_query_free(scrape->query);
	leave_rendering(scrape);
	chunk_unref(scrape->scraper, scrape->chunk);
	DL_DELETE(scrape->scraper->scrapes, scrape);
	schedule_timer(scrape->scraper);
	free(scrape);
}

static void scrape_finish(struct scraper_scrape *scrape)
{
	struct evhttp_request *request = scrape->request;
	struct http_client *client = scrape->client;
	bool is_chunked =
		evhttp_find_header(evhttp_request_get_output_headers(request), "Transfer-Encoding");

	/* Without chunked encoding, the end of the response closes the connection at once. */
	scrape_free(scrape);
	evhttp_send_reply_end(request);
	if (is_chunked)
		http_client_pause_input(client);
}

static void on_sent(struct evhttp_connection *connection, void *context);

static void send_chunk(struct scraper_scrape *scrape, const struct scraper_chunk *chunk)
{
	struct evbuffer *buffer = evhttp_request_get_output_buffer(scrape->request);

	/* For the CRLF that follows, libevent allocates as much as the last reference holds. */
	evbuffer_add_reference(buffer, chunk->data, chunk->size - 1, NULL, NULL);
	evbuffer_add_reference(buffer, chunk->data + chunk->size - 1, 1, NULL, NULL);
	scrape->is_sending = true;
	evhttp_send_reply_chunk_with_cb(scrape->request, buffer, on_sent, scrape);
	http_client_pause_input(scrape->client);
}

/* Sends the next chunk, or asks for one to be rendered, or ends the response. */
static void scrape_advance(struct scraper_scrape *scrape)
{
	if (scrape->chunk->next) {
		chunk_assign(scrape->scraper, &scrape->chunk, scrape->chunk->next);
		send_chunk(scrape, scrape->chunk);
	} else if (scrape->rendering) {
		work_item_schedule(&scrape->rendering->work, WORK_BULK);
	} else {
		scrape_finish(scrape);
	}
}

static void note_progress(struct scraper_scrape *scrape)
{
	http_client_touch(scrape->client);
	DL_DELETE(scrape->scraper->scrapes, scrape);
	DL_APPEND(scrape->scraper->scrapes, scrape);
}

static void on_sent(struct evhttp_connection *connection, void *context)
{
	struct scraper_scrape *scrape = context;

	scrape->is_sending = false;
	note_progress(scrape);
	scrape_advance(scrape);
}

/* Disconnects the clients that have gone longest without reading, until the rest fit the budget. */
static void enforce_budget(struct scraper *scraper)
{
	struct scraper_scrape *scrape, *next;

	DL_FOREACH_SAFE (scraper->scrapes, scrape, next)
		if (scraper->held_bytes > MAX_HELD_BYTES && scrape->is_sending)
			http_client_drop(scrape->client);
}

static void append_chunk(struct scraper_rendering *rendering, struct evbuffer *output)
{
	size_t size = evbuffer_get_length(output);
	struct scraper_chunk *chunk = xmalloc(sizeof(*chunk) + size);

	*chunk = (struct scraper_chunk){ .size = size };
	evbuffer_remove(output, chunk->data, size);
	rendering->scraper->held_bytes += size;
	chunk_assign(rendering->scraper, &rendering->tail->next, chunk);
	chunk_assign(rendering->scraper, &rendering->tail, chunk);
}

static void render_slice(void *context, uint64_t deadline_ns)
{
	uint64_t began_ns = monotonic_ns(), began_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct scraper_rendering *rendering = context;
	struct scraper *scraper = rendering->scraper;
	bool is_complete = renderer_work(rendering->renderer, deadline_ns);
	struct evbuffer *output = renderer_output(rendering->renderer);
	struct scraper_scrape *scrape, *next;
	size_t left;

	if (evbuffer_get_length(output) >= (is_complete ? 1 : RENDERER_CHUNK_BYTES))
		append_chunk(rendering, output);
	charge_since(scraper, began_ns, began_cpu_ns);

	/* The last scrape to leave a rendering frees it, so the loop must stop there. */
	left = rendering->n_scrapes;
	for (scrape = scraper->scrapes; left > 0; scrape = next) {
		next = scrape->next;
		if (scrape->rendering != rendering)
			continue;
		left--;
		if (is_complete)
			leave_rendering(scrape);
		if (!scrape->is_sending)
			scrape_advance(scrape);
	}
	enforce_budget(scraper);
}

/* Returns a rendering that suits the scrape and has sent nothing yet, starting one if need be. */
static struct scraper_rendering *find_rendering(const struct scraper_scrape *scrape,
						struct snapshot *snapshot)
{
	const struct scraper_options *options = &scrape->options;
	struct scraper *scraper = scrape->scraper;
	struct scraper_rendering *rendering;
	struct scraper_scrape *other;

	DL_FOREACH (scraper->scrapes, other)
		if (other->rendering && other->rendering->snapshot == snapshot &&
		    other->rendering->tail->size == 0 && other->options.format == options->format &&
		    other->options.gzip == options->gzip)
			return other->rendering;

	rendering = xmalloc(sizeof(*rendering));
	*rendering = (struct scraper_rendering){
		.scraper = scraper,
		.renderer = renderer_new(scraper->monitor, scraper->detection, snapshot,
					 options->format, options->gzip),
		.snapshot = snapshot,
		.work = { monitor_work_queue(scraper->monitor), render_slice, rendering },
	};
	chunk_assign(scraper, &rendering->tail, xcalloc(1, sizeof(struct scraper_chunk)));
	scraper->held_bytes += SNAPSHOT_BYTES;
	return rendering;
}

static void on_snapshot(void *context, struct snapshot *snapshot)
{
	struct scraper_scrape *scrape = context;
	struct scraper *scraper = scrape->scraper;

	/* This includes whatever else the loop did meanwhile, so HTTP backs off on a busy daemon.
	 */
	if (scraper->asked_ns)
		charge_since(scraper, TAKE(scraper->asked_ns, 0), scraper->asked_cpu_ns);
	scheduler_query_free(TAKE_PTR(scrape->query));

	scrape->rendering = find_rendering(scrape, snapshot);
	scrape->rendering->n_scrapes++;
	chunk_assign(scraper, &scrape->chunk, scrape->rendering->tail);
	evhttp_send_reply_start(scrape->request, HTTP_OK, NULL);
	http_client_pause_input(scrape->client);
	note_progress(scrape);
	scrape_advance(scrape);
}

static void ask_scheduler(struct scraper_scrape *scrape)
{
	struct scheduler_query_options options = {
		.request = &scrape->snapshot_request,
		.on_snapshot = on_snapshot,
		.context = scrape,
	};
	struct problem why;
	int r;

	cgperf__v1__snapshot_request__init(&scrape->snapshot_request);
	PROTO_SET(&scrape->snapshot_request, window_ns, scrape->options.window_ns);
	r = scheduler_query_new(monitor_scheduler(scrape->scraper->monitor), &options, &why,
				&scrape->query);
	assert(r == 0); /* Only fields, pids and selectors can be refused. */
}

/*
 * Lets the waiting scrapes of one window ask for their snapshot, unless there is still work to do
 * for earlier ones. The oldest scrape chooses the window, but the default gets every other turn.
 */
static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct scraper *scraper = context;
	struct scraper_scrape *scrape, *chosen = NULL;

	DL_FOREACH (scraper->scrapes, scrape) {
		if (scrape->query || (scrape->rendering && scrape->rendering->work.list))
			return;
		if (!scrape->chunk &&
		    (!chosen || (scraper->asked_window_ns && !scrape->options.window_ns)))
			chosen = scrape;
	}
	if (!chosen)
		return;

	scraper->asked_ns = monotonic_ns();
	scraper->asked_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	scraper->asked_window_ns = chosen->options.window_ns;
	scraper->due_ns = scraper->asked_ns + MIN_GAP_NS;
	DL_FOREACH (scraper->scrapes, scrape)
		if (!scrape->chunk && scrape->options.window_ns == scraper->asked_window_ns)
			ask_scheduler(scrape);
}

void scraper_add(struct scraper *scraper, struct http_client *client,
		 struct evhttp_request *request, const struct scraper_options *options)
{
	struct scraper_scrape *scrape = xmalloc(sizeof(*scrape));

	*scrape = (struct scraper_scrape){ scraper, client, request, *options };
	DL_APPEND(scraper->scrapes, scrape);
	http_client_hold(client, scrape_free, scrape);
	schedule_timer(scraper);
}

struct scraper *scraper_new(struct event_base *base, struct monitor *monitor,
			    const struct detection *detection)
{
	struct scraper *scraper = xmalloc(sizeof(*scraper));

	*scraper = (struct scraper){ monitor, detection };
	scraper->timer = evtimer_new(base, on_timer, scraper);
	return scraper;
}

void scraper_free(struct scraper *scraper)
{
	event_free(scraper->timer);
	free(scraper);
}
