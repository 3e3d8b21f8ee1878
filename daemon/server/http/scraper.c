/* SPDX-License-Identifier: MIT */
/*
 * Scrapes wait until the rate limit allows a query to the scheduler. Those that get its snapshot
 * and want the same format share one rendering. That grows as a list of chunks at the pace of the
 * fastest client, and each client follows the list at its own pace.
 */
#include "daemon/server/http/scraper.h"

#include <assert.h>

#include "lib/util/alloc.h"
#include "lib/util/hash.h"

/*
 * Anyone who can connect can ask for a snapshot. So one begins COST_FACTOR times the last one's CPU
 * time after that began, and no sooner than MIN_GAP_NS. A larger factor would make a scrape amid a
 * crowd take over five times as long as usual. MAX_GAP_NS stays well within Prometheus's default
 * timeout.
 */
#define MIN_GAP_NS (100 * NS_PER_MS)
#define MAX_GAP_NS (5 * NS_PER_S)
#define COST_FACTOR 2

/*
 * Slow clients keep chunks in memory, and a snapshot until its rendering is complete. Beyond this
 * budget they are disconnected, so that nobody has to wait for them. Each rendering counts its
 * snapshot, but for so much at most that there is room for every format, plain and compressed.
 */
#define MAX_HELD_BYTES (64 << 20)
#define MAX_SNAPSHOT_BYTES (12 << 20)

static const Cgperf__V1__SnapshotRequest__Field fields[] = {
	FIELD(COUNTERS), FIELD(CPU),   FIELD(MEMORY),	       FIELD(IO),
	FIELD(PRESSURE), FIELD(TASKS), FIELD(RUNQUEUE_TOTALS),
};

/* How many of those each format needs. A request for none would get all. */
static const size_t n_fields[RENDERER_FORMAT_COUNT] = {
	[RENDERER_PROMETHEUS] = ARRAY_SIZE(fields),
	[RENDERER_MESOS] = ARRAY_SIZE(fields) - 1,
	[RENDERER_INCIDENTS] = 1,
};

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
	struct work_item work;
	struct scraper_chunk *tail; /* an empty one at first */
	size_t n_scrapes, snapshot_bytes;
};

struct scraper_scrape {
	struct scraper *scraper;
	struct http_client *client;
	struct evhttp_request *request;
	struct scraper_options options;

	bool awaits_query;		     /* It came before the query that is under way. */
	struct scraper_rendering *rendering; /* while that is under way */
	struct scraper_chunk *chunk;	     /* the last one sent; NULL before the response */
	bool is_sending;
	struct scraper_scrape *prev, *next;
};

struct scraper {
	struct monitor *monitor;
	const struct detection *detection;
	struct job_totals *jobs;
	struct scraper_scrape *scrapes; /* in the order in which they came */
	size_t held_bytes;

	struct event *timer;
	uint64_t due_ns;		     /* when the last snapshot's CPU time is paid for */
	Cgperf__V1__SnapshotRequest request; /* of the last query */
	struct scheduler_query *query;	     /* while it is under way */
	uint64_t asked_ns, asked_cpu_ns;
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
	uint64_t due_ns = max_u64(scraper->due_ns, scraper->asked_ns + MIN_GAP_NS);

	loop_start_timer(scraper->timer, saturating_sub(due_ns, monotonic_ns()));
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
	scrape->scraper->held_bytes -= rendering->snapshot_bytes;
	free(rendering);
}

static void scrape_free(void *context)
{
	struct scraper_scrape *scrape = context;

	http_client_hold(scrape->client, NULL, NULL);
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

static void on_sent(struct evhttp_connection *connection, void *context)
{
	struct scraper_scrape *scrape = context;

	scrape->is_sending = false;
	http_client_touch(scrape->client);
	scrape_advance(scrape);
}

/* Disconnects the clients that have gone longest without reading, until the rest fit the budget. */
static void enforce_budget(struct scraper *scraper)
{
	while (scraper->held_bytes > MAX_HELD_BYTES && scraper->scrapes &&
	       http_client_drop_slowest(scraper->scrapes->client))
		continue;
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
	bool is_complete;
	struct evbuffer *output = renderer_work(rendering->renderer, deadline_ns, &is_complete);
	struct scraper_scrape *scrape, *next;
	size_t left;

	if (output)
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

static struct scraper_rendering *rendering_new(struct scraper *scraper,
					       struct snapshot_message *snapshot,
					       const struct scraper_options *options)
{
	struct scraper_rendering *rendering = xmalloc(sizeof(*rendering));

	*rendering = (struct scraper_rendering){
		.scraper = scraper,
		.renderer = renderer_new(scraper->monitor, scraper->detection, scraper->jobs,
					 snapshot, options->format, options->gzip),
		.work = { monitor_work_queue(scraper->monitor), render_slice, rendering },
		.snapshot_bytes = min_u64(snapshot_message_bytes(snapshot), MAX_SNAPSHOT_BYTES),
	};
	chunk_assign(scraper, &rendering->tail, xcalloc(1, sizeof(struct scraper_chunk)));
	scraper->held_bytes += rendering->snapshot_bytes;
	return rendering;
}

static void scrape_start(struct scraper_scrape *scrape, struct scraper_rendering *rendering)
{
	scrape->rendering = rendering;
	rendering->n_scrapes++;
	chunk_assign(scrape->scraper, &scrape->chunk, rendering->tail);
	evhttp_send_reply_start(scrape->request, HTTP_OK, NULL);
	http_client_pause_input(scrape->client);
	http_client_touch(scrape->client);
	scrape_advance(scrape);
}

static void on_snapshot(void *context, struct snapshot_message *snapshot)
{
	struct scraper_rendering *renderings[RENDERER_FORMAT_COUNT][2] = {}, **rendering;
	struct scraper *scraper = context;
	struct scraper_scrape *scrape, *next;

	DL_FOREACH_SAFE (scraper->scrapes, scrape, next) {
		if (!TAKE(scrape->awaits_query, false))
			continue;
		rendering = &renderings[scrape->options.format][scrape->options.gzip];
		*rendering = *rendering ?: rendering_new(scraper, snapshot, &scrape->options);
		scrape_start(scrape, *rendering);
	}
	scheduler_query_free(TAKE_PTR(scraper->query));

	/* This includes all that the loop did meanwhile, so HTTP backs off on a busy daemon. */
	charge_since(scraper, scraper->asked_ns, scraper->asked_cpu_ns);
}

static void ask_scheduler(struct scraper *scraper, uint64_t window_ns)
{
	struct scheduler_query_options options = {
		.request = &scraper->request,
		.on_snapshot = on_snapshot,
		.context = scraper,
	};
	struct scraper_scrape *scrape;
	struct problem why;
	int r;

	scraper->request.fields = (Cgperf__V1__SnapshotRequest__Field *)fields;
	scraper->request.n_fields = 0;
	DL_FOREACH (scraper->scrapes, scrape) {
		scrape->awaits_query = !scrape->chunk && scrape->options.window_ns == window_ns;
		if (scrape->awaits_query)
			scraper->request.n_fields = max_u64(scraper->request.n_fields,
							    n_fields[scrape->options.format]);
	}
	scraper->asked_ns = monotonic_ns();
	scraper->asked_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	PROTO_SET(&scraper->request, window_ns, window_ns);
	r = scheduler_query_new(monitor_scheduler(scraper->monitor), &options, &why,
				&scraper->query);
	assert(r == 0); /* Only fields, pids and selectors can be refused. */
}

/*
 * Asks for the next snapshot, unless there is still work to do on the last. The oldest waiting
 * scrape chooses the window, but the default window gets at least every other turn.
 */
static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct scraper *scraper = context;
	struct scraper_scrape *scrape, *chosen = NULL;

	DL_FOREACH (scraper->scrapes, scrape) {
		if (scrape->rendering && scrape->rendering->work.list)
			return;
		if (!scrape->chunk &&
		    (!chosen || (scraper->request.window_ns && !scrape->options.window_ns)))
			chosen = scrape;
	}
	if (chosen && !scraper->query)
		ask_scheduler(scraper, chosen->options.window_ns);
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

	*scraper = (struct scraper){ monitor, detection,
				     .request = CGPERF__V1__SNAPSHOT_REQUEST__INIT };
	scraper->jobs = job_totals_new(scheduler_sources(monitor_scheduler(monitor)));
	scraper->timer = evtimer_new(base, on_timer, scraper);
	return scraper;
}

void scraper_free(struct scraper *scraper)
{
	scheduler_query_free(scraper->query);
	job_totals_free(scraper->jobs);
	event_free(scraper->timer);
	free(scraper);
}
