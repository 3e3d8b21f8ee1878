/* SPDX-License-Identifier: MIT */
#include "daemon/server/http/body.h"

#define ZLIB_CONST
#include <zlib.h>

#include "daemon/monitor/status.h"
#include "daemon/server/http/prometheus.h"
#include "proto/mesos.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

struct body {
	const Cgperf__V1__Snapshot *snapshot;
	enum body_format format;
	struct prometheus_cursor prometheus;
	size_t mesos;

	FILE *text; /* leads to the output */
	bool gzip;
	z_stream deflater;
	struct evbuffer *output;
};

static int add_compressed(struct body *body, const void *data, size_t size, int flush)
{
	z_stream *deflater = &body->deflater;
	uint8_t packed[BUFSIZ];

	deflater->next_in = data;
	deflater->avail_in = size;
	do {
		deflater->next_out = packed;
		deflater->avail_out = sizeof(packed);
		deflate(deflater, flush);
		if (evbuffer_add(body->output, packed, sizeof(packed) - deflater->avail_out) < 0)
			return -ENOMEM;
	} while (deflater->avail_out == 0);
	return 0;
}

static ssize_t on_text(void *context, const char *data, size_t size)
{
	struct body *body = context;
	int r = body->gzip ? add_compressed(body, data, size, Z_NO_FLUSH) :
			     evbuffer_add(body->output, data, size);

	return r < 0 ? 0 : (ssize_t)size;
}

/* In one go, since neither a status nor an incident outlives a turn of the loop. */
static int write_status(struct monitor *monitor, const struct detection *detection, FILE *out)
{
	Cgperf__V1__Status status = CGPERF__V1__STATUS__INIT;
	CLEANUP(arena_done) struct arena arena = {};
	int r = status_fill(monitor, &arena, &status) ?:
			detection_fill_status(detection, &arena, &status);

	if (r < 0)
		return r;
	prometheus_write_status(&status, clock_ns(CLOCK_REALTIME), out);
	if (detection)
		prometheus_write_incidents(detection_incident_log(detection), out);
	return 0;
}

DEFINE_CLEANUP(struct body *, body_free)

int body_new(struct monitor *monitor, const struct detection *detection,
	     const Cgperf__V1__Snapshot *snapshot, enum body_format format, bool gzip,
	     struct body **ret)
{
	CLEANUP(body_freep) struct body *body = malloc(sizeof(*body));

	if (!body)
		return -ENOMEM;
	*body = (struct body){
		.snapshot = snapshot,
		.format = format,
		.text = fopencookie(body, "w", (cookie_io_functions_t){ .write = on_text }),
		.gzip = gzip,
		.output = evbuffer_new(),
	};
	if (!body->text || !body->output)
		return -ENOMEM;
	if (gzip && deflateInit2(&body->deflater, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS,
				 GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;
	if (format == BODY_PROMETHEUS && write_status(monitor, detection, body->text) < 0)
		return -ENOMEM;

	*ret = TAKE_PTR(body);
	return 0;
}

void body_free(struct body *body)
{
	if (!body)
		return;
	if (body->text)
		fclose(body->text);
	deflateEnd(&body->deflater);
	if (body->output)
		evbuffer_free(body->output);
	free(body);
}

static int write_piece(struct body *body)
{
	if (body->format == BODY_MESOS)
		return mesos_write_json(body->snapshot, &body->mesos, body->text);
	return prometheus_write_snapshot(body->snapshot, &body->prometheus, body->text);
}

int body_work(struct body *body, uint64_t deadline_ns)
{
	int r;

	do
		r = write_piece(body);
	while (r == 0 && evbuffer_get_length(body->output) < BODY_CHUNK_BYTES &&
	       monotonic_ns() < deadline_ns);

	if (r > 0)
		fflush(body->text);
	if (ferror(body->text) ||
	    (r > 0 && body->gzip && add_compressed(body, NULL, 0, Z_FINISH) < 0))
		return -ENOMEM;
	return r;
}

struct evbuffer *body_output(const struct body *body)
{
	return body->output;
}
