/* SPDX-License-Identifier: MIT */
/* Keeps the records of incidents, and adds them to a log in their order. */
#include "client/cgperf/archive/past_incidents.h"

static void keep(struct past_incidents *past, const Cgperf__V1__ArchiveRecord *record)
{
	ProtobufCAllocator allocator = ARENA_PROTOBUF_ALLOCATOR(&past->arena);
	CLEANUP(freep)
	uint8_t *bytes = xmalloc(cgperf__v1__archive_record__get_packed_size(record));
	size_t size = cgperf__v1__archive_record__pack(record, bytes);

	past->records = xgrow_zeroed(past->records, &past->capacity, past->n + 1, sizeof(void *));
	past->records[past->n++] =
		ALLOC_CHECK(cgperf__v1__archive_record__unpack(&allocator, size, bytes));
}

int past_incidents_read(struct past_incidents *past, struct catalog *catalog)
{
	const struct catalog_list *list = &catalog->lists[SEGMENT_KIND(INCIDENTS)];

	for (size_t i = 0; i < list->n; i++) {
		const Cgperf__V1__ArchiveRecord *record;
		struct segment_reader reader;
		int r = catalog->fetch(catalog, list->items[i], &reader);

		if (r < 0)
			return r;
		while ((record = catalog_next_record(catalog, list->items[i], &reader)))
			keep(past, record);
	}
	return 0;
}

/* Harm goes on for a while before it is found, and those who ask of that time want to know. */
static bool is_known_at(const struct incident_log *log, const Cgperf__V1__Incident *incident,
			uint64_t at_ns)
{
	return incident->id && (incident->time_ns <= at_ns ||
				(incident->has_since_ns && incident->since_ns <= at_ns &&
				 !incident_log_find(log, incident->id)));
}

void past_incidents_replay(const struct past_incidents *past, uint64_t at_ns,
			   struct incident_log *log)
{
	incident_log_done(log);
	log->extra_closed = SIZE_MAX / 2;
	for (size_t i = 0; i < past->n; i++) {
		const Cgperf__V1__ArchiveRecord *record = past->records[i];
		uint64_t serial = log->serial;

		for (size_t j = 0; j < record->n_incidents; j++)
			if (is_known_at(log, record->incidents[j], at_ns))
				incident_log_add(log, record->incidents[j]);

		/* What a segment's first record does not list has ended while no daemon ran. */
		if (record->has_version && record->head->time_ns <= at_ns)
			incident_log_interrupt(log, serial, record->head->time_ns);
	}
}

void past_incidents_done(struct past_incidents *past)
{
	free(past->records);
	arena_done(&past->arena);
}
