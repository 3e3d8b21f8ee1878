/* SPDX-License-Identifier: MIT */
/* Fetches segments over the socket, since their files are private to the daemon. */
#include "client/cgperf/archive/catalog.h"

#include "client/cgperf/common/human.h"

static int ask(struct catalog *catalog, const Cgperf__V1__Segment *segment,
	       struct cgperf_reply **ret)
{
	int r = connection_ask_history(catalog->client, segment, ret);

	return r < 0 ? problem_set(&catalog->failure, r, "cannot get the history: %s",
				   cgperf_error(catalog->client)) :
		       0;
}

/* A segment that has been removed meanwhile reads as empty. */
static int fetch(struct catalog *catalog, const Cgperf__V1__Segment *segment,
		 struct segment_reader *ret)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	int r = ask(catalog, segment, &reply);

	if (r == 0)
		segment_reader_init(ret, reply->response->history->bytes.data,
				    reply->response->history->bytes.len);
	if (r != -EREMOTEIO)
		return r;
	catalog->damage = catalog->failure;
	*ret = (struct segment_reader){};
	return 0;
}

int catalog_init(struct catalog *catalog, const char *socket)
{
	const Cgperf__V1__History *history;
	int r = cgperf_connect(socket, &catalog->client);

	if (r < 0)
		return problem_set(&catalog->failure, r, "cannot connect to %s: %s; %s", socket,
				   strerror(-r), cli_connect_remedy(r));
	r = ask(catalog, NULL, &catalog->list);
	if (r < 0)
		return r;

	history = catalog->list->response->history;
	catalog->fetch = fetch;
	for (unsigned kind = 0; kind < SEGMENT_KINDS; kind++) {
		struct catalog_list *list = &catalog->lists[kind];

		list->items = xcalloc(history->n_segments + 1, sizeof(void *));
		for (size_t i = 0; i < history->n_segments; i++)
			if ((unsigned)history->segments[i]->kind == kind)
				list->items[list->n++] = history->segments[i];
	}
	return 0;
}

void catalog_done(struct catalog *catalog)
{
	for (size_t kind = 0; kind < SEGMENT_KINDS; kind++)
		free(catalog->lists[kind].items);
	cgperf_reply_free(catalog->list);
	cgperf_close(catalog->client);
}

void catalog_note_damage(struct catalog *catalog, const Cgperf__V1__Segment *segment, int error)
{
	problem_format(&catalog->damage, "the segment of the history from %s %s",
		       human_time(segment->time_ns, localtime_r).text,
		       error == -EPROTONOSUPPORT ? "is of a later format; use a newer cgperf" :
						   "is damaged, and the rest of it is left out");
}

Cgperf__V1__ArchiveRecord *catalog_next_record(struct catalog *catalog,
					       const Cgperf__V1__Segment *segment,
					       struct segment_reader *reader)
{
	Cgperf__V1__ArchiveRecord *record;
	int r = segment_reader_next(reader, &record);

	if (r > 0 && record->head)
		return record;
	if (r != 0)
		catalog_note_damage(catalog, segment, r);
	segment_reader_done(reader);
	return NULL;
}

int catalog_report(const struct catalog *catalog, int error)
{
	if (catalog->damage.text[0])
		cli_notice("%s", catalog->damage.text);
	return error < 0 ? cli_fail("%s", catalog->failure.text) : EXIT_SUCCESS;
}
