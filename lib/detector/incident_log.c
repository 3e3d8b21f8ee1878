/* SPDX-License-Identifier: MIT */
/* Lists incidents in the order of their latest updates, and finds them by id. */
#include "lib/detector/incident_log.h"

#include <assert.h>

Cgperf__V1__Incident *incident_message_copy(const Cgperf__V1__Incident *incident)
{
	CLEANUP(freep)
	uint8_t *packed = xmalloc(cgperf__v1__incident__get_packed_size(incident) + 1);
	size_t size = cgperf__v1__incident__pack(incident, packed);

	return ALLOC_CHECK(cgperf__v1__incident__unpack(NULL, size, packed));
}

void incident_message_free(Cgperf__V1__Incident *incident)
{
	cgperf__v1__incident__free_unpacked(incident, NULL);
}

const char *incident_enum_name(const char *field, int value)
{
	const ProtobufCFieldDescriptor *type = protobuf_c_message_descriptor_get_field_by_name(
		&cgperf__v1__incident__descriptor, field);
	const ProtobufCEnumValue *known =
		protobuf_c_enum_descriptor_get_value(type->descriptor, value);

	return known ? known->name : "UNKNOWN";
}

static struct incident_log_entry *find(const struct incident_log *log, const char *id)
{
	struct incident_log_entry *entry;

	HASH_FIND_STR(log->by_id, id, entry);
	return entry;
}

static void list(struct incident_log *log, struct incident_log_entry *entry)
{
	entry->serial = ++log->serial;
	DL_APPEND(log->entries, entry);
	log->n_open += incident_is_open(entry->incident);
	log->n_closed += !incident_is_open(entry->incident);
}

static void unlist(struct incident_log *log, struct incident_log_entry *entry)
{
	DL_DELETE(log->entries, entry);
	log->n_open -= incident_is_open(entry->incident);
	log->n_closed -= !incident_is_open(entry->incident);
}

static void remove_entry(struct incident_log *log, struct incident_log_entry *entry)
{
	assert(log->by_id);
	unlist(log, entry);
	HASH_DEL(log->by_id, entry);
	incident_message_free(entry->incident);
	free(entry);
}

static void count_verdict(struct incident_log *log, const Cgperf__V1__Incident *old,
			  const Cgperf__V1__Incident *new)
{
	if (incident_is_open(new) && (!old || old->cause != new->cause) &&
	    (unsigned)new->harm < INCIDENT_LOG_KINDS && (unsigned)new->cause < INCIDENT_LOG_KINDS)
		log->verdicts[new->harm][new->cause]++;
}

int incident_log_add(struct incident_log *log, const Cgperf__V1__Incident *incident)
{
	struct incident_log_entry *old, *entry, *next;

	if (!incident->id)
		return -EINVAL;

	old = find(log, incident->id);
	count_verdict(log, old ? old->incident : NULL, incident);
	entry = xcalloc(1, sizeof(*entry));
	entry->incident = incident_message_copy(incident);
	entry->incident->has_dropped = false; /* That was meant for one reader only. */
	if (old)
		remove_entry(log, old);
	HASH_ADD_KEYPTR(hh, log->by_id, entry->incident->id, strlen(entry->incident->id), entry);
	list(log, entry);

	DL_FOREACH_SAFE (log->entries, old, next) {
		if (log->n_closed <= INCIDENT_LOG_MAX_CLOSED + log->extra_closed)
			break;
		if (incident_is_open(old->incident))
			continue;
		log->forgotten_serial = old->serial;
		remove_entry(log, old);
	}
	return 0;
}

/* Evicts none, so that readers can still be told of them all. */
void incident_log_interrupt(struct incident_log *log, uint64_t serial, uint64_t time_ns)
{
	struct incident_log_entry *entry, *next;

	DL_FOREACH_SAFE (log->entries, entry, next)
		if (entry->serial <= serial && incident_is_open(entry->incident)) {
			unlist(log, entry);
			PROTO_SET(entry->incident, interrupted, true);
			PROTO_SET(entry->incident, state, INCIDENT_STATE(CLOSED));
			PROTO_SET(entry->incident, time_ns, time_ns);
			list(log, entry);
		}
}

const Cgperf__V1__Incident *incident_log_find(const struct incident_log *log, const char *id)
{
	const struct incident_log_entry *entry = id ? find(log, id) : NULL;

	return entry ? entry->incident : NULL;
}

/* Searches from the end, where readers mostly are. */
const struct incident_log_entry *incident_log_after(const struct incident_log *log, uint64_t serial)
{
	const struct incident_log_entry *entry = log->entries;

	if (!entry || entry->serial > serial)
		return entry;
	for (entry = entry->prev; entry->serial > serial;)
		entry = entry->prev;
	return entry->next;
}

void incident_log_done(struct incident_log *log)
{
	struct incident_log_entry *entry, *next;

	DL_FOREACH_SAFE (log->entries, entry, next)
		remove_entry(log, entry);
	*log = (struct incident_log){};
}
