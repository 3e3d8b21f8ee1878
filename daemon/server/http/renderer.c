/* SPDX-License-Identifier: MIT */
/* Collects what the writers of Prometheus's and Mesos's formats print, and compresses it. */
#include "daemon/server/http/renderer.h"

#define ZLIB_CONST
#include <zlib.h>

#include "daemon/server/http/prometheus.h"
#include "lib/util/alloc.h"
#include "proto/json.h"
#include "proto/mesos.h"

/* A slice ends once this much output is ready, so that a body is never in memory needlessly. */
#define CHUNK_BYTES (128 << 10)
/* These are zlib's defaults. Adding 16 selects the gzip format. */
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

struct renderer {
	struct snapshot_message *snapshot;
	enum renderer_format format;
	struct prometheus_cursor prometheus_cursor;
	size_t mesos_cursor;
	const struct incident_log *incidents;
	uint64_t incident_serial; /* of the last that was written */

	FILE *text; /* leads to the output */
	bool gzip;
	z_stream deflater;
	struct evbuffer *output;
};

static void add_compressed(struct renderer *renderer, const void *data, size_t size, int flush)
{
	z_stream *deflater = &renderer->deflater;
	uint8_t packed[BUFSIZ];

	deflater->next_in = data;
	deflater->avail_in = size;
	do {
		deflater->next_out = packed;
		deflater->avail_out = sizeof(packed);
		deflate(deflater, flush);
		evbuffer_add(renderer->output, packed, sizeof(packed) - deflater->avail_out);
	} while (deflater->avail_out == 0);
}

static ssize_t on_text(void *context, const char *data, size_t size)
{
	struct renderer *renderer = context;

	if (renderer->gzip)
		add_compressed(renderer, data, size, Z_NO_FLUSH);
	else
		evbuffer_add(renderer->output, data, size);
	return (ssize_t)size;
}

/* This is not sliced, since no status, job or incident outlives a turn of the loop. */
static void write_status(struct monitor *monitor, const struct detection *detection,
			 struct job_totals *jobs, FILE *out)
{
	Cgperf__V1__Status status = CGPERF__V1__STATUS__INIT;
	CLEANUP(arena_done) struct arena arena = {};
	bool is_healthy = !monitor_check_health(monitor);

	monitor_fill_status(monitor, &arena, &status);
	detection_fill_status(detection, &arena, &status);
	prometheus_write_status(&status, is_healthy, out);
	prometheus_write_jobs(job_totals_update(jobs, monotonic_ns()), &status, out);
	if (detection)
		prometheus_write_incidents(detection_incident_log(detection), out);
}

struct renderer *renderer_new(struct monitor *monitor, const struct detection *detection,
			      struct job_totals *jobs, struct snapshot_message *snapshot,
			      enum renderer_format format, bool gzip)
{
	static const cookie_io_functions_t functions = { .write = on_text };
	struct renderer *renderer = xmalloc(sizeof(*renderer));

	*renderer = (struct renderer){
		.snapshot = snapshot_message_ref(snapshot),
		.format = format,
		.incidents = detection_incident_log(detection),
		.text = ALLOC_CHECK(fopencookie(renderer, "w", functions)),
		.gzip = gzip,
		.output = evbuffer_new(),
	};
	if (gzip && deflateInit2(&renderer->deflater, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS,
				 GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		alloc_fail();
	if (format == RENDERER_PROMETHEUS)
		write_status(monitor, detection, jobs, renderer->text);
	return renderer;
}

void renderer_free(struct renderer *renderer)
{
	fclose(renderer->text);
	deflateEnd(&renderer->deflater);
	evbuffer_free(renderer->output);
	snapshot_message_unref(renderer->snapshot);
	free(renderer);
}

/* Writes the next element of an array. Returns 1 if the array is complete, 0 or -ENOMEM. */
static int write_incident(struct renderer *renderer)
{
	const struct incident_log_entry *entry =
		incident_log_after(renderer->incidents, renderer->incident_serial);
	CLEANUP(freep) char *json = NULL;

	if (!entry) {
		fputs(renderer->incident_serial ? "\n]\n" : "[]\n", renderer->text);
		return 1;
	}
	if (json_from_message(&entry->incident->base, &json) < 0)
		return -ENOMEM;
	fprintf(renderer->text, "%s\n%s", renderer->incident_serial ? "," : "[", json);
	renderer->incident_serial = entry->serial;
	return 0;
}

static bool write_piece(struct renderer *renderer)
{
	const Cgperf__V1__Snapshot *snapshot = snapshot_message_get(renderer->snapshot);
	int r;

	if (renderer->format == RENDERER_INCIDENTS)
		r = write_incident(renderer);
	else if (renderer->format == RENDERER_MESOS)
		r = mesos_write_json(snapshot, &renderer->mesos_cursor, renderer->text);
	else
		r = prometheus_write_snapshot(snapshot, &renderer->prometheus_cursor,
					      renderer->text);
	if (r < 0)
		alloc_fail();
	return r > 0;
}

struct evbuffer *renderer_work(struct renderer *renderer, uint64_t deadline_ns,
			       bool *ret_is_complete)
{
	while (!(*ret_is_complete = write_piece(renderer))) {
		if (evbuffer_get_length(renderer->output) >= CHUNK_BYTES)
			return renderer->output;
		if (monotonic_ns() >= deadline_ns)
			return NULL;
	}

	fflush(renderer->text);
	if (renderer->gzip)
		add_compressed(renderer, NULL, 0, Z_FINISH);
	return evbuffer_get_length(renderer->output) > 0 ? renderer->output : NULL;
}
