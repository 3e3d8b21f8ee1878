/* SPDX-License-Identifier: MIT */
/* Lists the segments or reads one. The daemon never decodes them. */
#include "daemon/archive/requests.h"

#include "daemon/archive/folder.h"
#include "lib/util/alloc.h"
#include "lib/util/hash.h"
#include "lib/util/problem.h"

struct archive_read {
	char *path;
	Cgperf__V1__Segment segment;
	struct arena arena;
	Cgperf__V1__History answer;
	int error;
};

static void run_read(void *data)
{
	struct archive_read *read = data;

	read->error = read->segment.has_kind ?
			      folder_read(read->path, &read->segment, &read->arena, &read->answer) :
			      folder_list(read->path, &read->arena, &read->answer);
}

static void free_read(void *data)
{
	struct archive_read *read = data;

	arena_done(&read->arena);
	free(read->path);
	free(read);
}

static void answer(struct archive_request *request, const Cgperf__V1__History *history, int error)
{
	struct problem why;

	archive_request_cancel(request);
	problem_format(&why, "cannot read the history: %s", io_job_strerror(error));
	request->on_answer(request->context, error < 0 ? NULL : history, why.text);
}

static int start_next(struct archive_requests *queue);

static void finish_read(void *data, void *owner)
{
	struct archive_requests *queue = owner;
	const struct archive_read *read = data;
	int r;

	if (queue->served)
		answer(queue->served, &read->answer, read->error);
	while ((r = start_next(queue)) < 0)
		answer(queue->waiting, NULL, r);
}

static int start_next(struct archive_requests *queue)
{
	static const struct io_job_type type = { run_read, finish_read, free_read };
	struct archive_read *read;

	if (queue->slot.job || !queue->waiting)
		return 0;
	read = xmalloc(sizeof(*read));
	*read = (struct archive_read){ xstrdup(queue->path), queue->waiting->segment,
				       .answer = CGPERF__V1__HISTORY__INIT };
	queue->served = queue->waiting;
	return io_job_start(&queue->slot, &type, read);
}

int archive_requests_add(struct archive_requests *queue, struct archive_request *request)
{
	int r;

	request->queue = queue;
	DL_APPEND(queue->waiting, request);
	r = start_next(queue);
	if (r < 0)
		archive_request_cancel(request);
	return r;
}

void archive_request_cancel(struct archive_request *request)
{
	struct archive_requests *queue = TAKE_PTR(request->queue);

	if (!queue)
		return;
	DL_DELETE(queue->waiting, request);
	if (queue->served == request)
		queue->served = NULL;
}
