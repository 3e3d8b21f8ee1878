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

static void remove_entry(struct incident_log *log, struct incident_log_entry *entry)
{
	assert(log->by_id);
	log->n_open -= incident_is_open(entry->incident);
	log->n_closed -= !incident_is_open(entry->incident);
	tenant_quota_remove(&log->owners, &entry->quota);
	DL_DELETE(log->entries, entry);
	HASH_DEL(log->by_id, entry);
	incident_message_free(entry->incident);
	free(entry);
}

/* Appends a copy of an update, and removes the entry that it replaces, if there is one. */
static void append(struct incident_log *log, const Cgperf__V1__Incident *incident,
		   struct incident_log_entry *old)
{
	struct incident_log_entry *entry = xmalloc(sizeof(*entry));

	*entry = (struct incident_log_entry){ incident_message_copy(incident), ++log->serial };
	entry->incident->has_dropped = false; /* That was meant for one reader only. */
	log->n_open += incident_is_open(incident);
	log->n_closed += !incident_is_open(incident);
	if (!incident_is_open(incident)) {
		CLEANUP(freep)
		char *owner = tenant_quota_owner(incident->victim_tenant, incident->victim_job);

		tenant_quota_add(&log->owners, &entry->quota, owner);
	}
	if (old)
		remove_entry(log, old);
	HASH_ADD_KEYPTR(hh, log->by_id, entry->incident->id, strlen(entry->incident->id), entry);
	DL_APPEND(log->entries, entry);
}

static struct incident_log_entry *entry_to_forget(const struct incident_log *log)
{
	struct tenant_quota_entry *victim = tenant_quota_victim(&log->owners, NULL);
	struct incident_log_entry *oldest = log->entries;

	if (tenant_quota_share_size(victim) > INCIDENT_LOG_OWNER_CLOSED)
		return CONTAINER_OF(victim, struct incident_log_entry, quota);
	while (incident_is_open(oldest->incident))
		oldest = oldest->next;
	return oldest;
}

int incident_log_add(struct incident_log *log, const Cgperf__V1__Incident *incident)
{
	struct incident_log_entry *old;

	if (!incident->id)
		return -EINVAL;

	old = find(log, incident->id);
	if (incident_is_open(incident) && (!old || old->incident->cause != incident->cause) &&
	    (unsigned)incident->harm < INCIDENT_LOG_KINDS &&
	    (unsigned)incident->cause < INCIDENT_LOG_KINDS)
		log->verdicts[incident->harm][incident->cause]++;
	append(log, incident, old);

	while (log->n_closed > INCIDENT_LOG_MAX_CLOSED + log->extra_closed) {
		old = entry_to_forget(log);
		log->forgotten_serial = max_u64(log->forgotten_serial, old->serial);
		remove_entry(log, old);
	}
	return 0;
}

void incident_log_refresh(struct incident_log *log, const Cgperf__V1__Incident *incident)
{
	struct incident_log_entry *entry = find(log, incident->id);

	if (!entry || !incident_is_open(entry->incident))
		return;
	HASH_DEL(log->by_id, entry);
	incident_message_free(TAKE(entry->incident, incident_message_copy(incident)));
	HASH_ADD_KEYPTR(hh, log->by_id, entry->incident->id, strlen(entry->incident->id), entry);
}

/* Evicts none, so that readers can still be told of them all. */
void incident_log_interrupt(struct incident_log *log, uint64_t serial, uint64_t time_ns)
{
	struct incident_log_entry *entry, *next;

	DL_FOREACH_SAFE (log->entries, entry, next)
		if (entry->serial <= serial && incident_is_open(entry->incident)) {
			Cgperf__V1__Incident closed = *entry->incident;

			PROTO_SET(&closed, interrupted, true);
			PROTO_SET(&closed, state, INCIDENT_STATE(CLOSED));
			PROTO_SET(&closed, time_ns, time_ns);
			append(log, &closed, entry);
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
	while (log->entries)
		remove_entry(log, log->entries);
	*log = (struct incident_log){};
}
