/* SPDX-License-Identifier: MIT */
#include "lib/detector/incident_log.h"

Cgperf__V1__Incident *incident_message_copy(const Cgperf__V1__Incident *incident)
{
	CLEANUP(freep)
	uint8_t *packed = malloc(cgperf__v1__incident__get_packed_size(incident) + 1);

	if (!packed)
		return NULL;
	return cgperf__v1__incident__unpack(NULL, cgperf__v1__incident__pack(incident, packed),
					    packed);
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

static struct incident_log_entry *find(const struct incident_log *incident_log, const char *id)
{
	struct incident_log_entry *entry;

	HASH_FIND_STR(incident_log->by_id, id, entry);
	return entry;
}

static void list(struct incident_log *incident_log, struct incident_log_entry *entry)
{
	entry->serial = ++incident_log->serial;
	DL_APPEND(incident_log->entries, entry);
	if (incident_is_open(entry->incident)) {
		incident_log->n_open++;
	} else {
		DL_APPEND2(incident_log->closed, entry, prev_closed, next_closed);
		incident_log->n_closed++;
	}
}

static void unlist(struct incident_log *incident_log, struct incident_log_entry *entry)
{
	DL_DELETE(incident_log->entries, entry);
	if (incident_is_open(entry->incident)) {
		incident_log->n_open--;
	} else {
		DL_DELETE2(incident_log->closed, entry, prev_closed, next_closed);
		incident_log->n_closed--;
	}
}

static void remove_posting(struct incident_log *incident_log, struct incident_log_entry *entry)
{
	unlist(incident_log, entry);
	HASH_DEL(incident_log->by_id, entry);
	incident_message_free(entry->incident);
	free(entry);
}

static void close_in_place(struct incident_log *incident_log, struct incident_log_entry *entry,
			   uint64_t time_ns)
{
	unlist(incident_log, entry);
	PROTO_SET(entry->incident, state, INCIDENT_STATE(CLOSED));
	PROTO_SET(entry->incident, time_ns, time_ns);
	list(incident_log, entry);
}

static void count_verdict(struct incident_log *incident_log, const Cgperf__V1__Incident *old,
			  const Cgperf__V1__Incident *new)
{
	if (incident_is_open(new) && (!old || old->cause != new->cause) &&
	    (unsigned)new->harm < INCIDENT_LOG_KINDS && (unsigned)new->cause < INCIDENT_LOG_KINDS)
		incident_log->verdicts[new->harm][new->cause]++;
}

static struct incident_log_entry *add_posting(struct incident_log *incident_log,
					      const Cgperf__V1__Incident *incident)
{
	CLEANUP(incident_message_freep)
	Cgperf__V1__Incident *copy = incident_message_copy(incident);
	CLEANUP(freep) struct incident_log_entry *entry = calloc(1, sizeof(*entry));

	if (!copy || !entry)
		return NULL;
	HASH_ADD_KEYPTR(hh, incident_log->by_id, copy->id, strlen(copy->id), entry);
	if (!HASH_ADDED(entry->hh))
		return NULL;

	copy->has_dropped = false; /* that was news for one reader */
	entry->incident = TAKE_PTR(copy);
	list(incident_log, entry);
	return TAKE_PTR(entry);
}

int incident_log_add(struct incident_log *incident_log, const Cgperf__V1__Incident *incident)
{
	struct incident_log_entry *old;

	if (!incident->id)
		return -EINVAL;

	old = find(incident_log, incident->id);
	if (!add_posting(incident_log, incident)) {
		if (old && !incident_is_open(incident))
			close_in_place(incident_log, old, incident->time_ns);
		return -ENOMEM;
	}

	count_verdict(incident_log, old ? old->incident : NULL, incident);
	if (old)
		remove_posting(incident_log, old);
	while (incident_log->n_closed > INCIDENT_LOG_MAX_CLOSED + incident_log->extra_closed) {
		incident_log->forgotten_serial = incident_log->closed->serial;
		remove_posting(incident_log, incident_log->closed);
	}
	return 0;
}

/* Forgets none, so that readers can still hear of them all. */
void incident_log_interrupt(struct incident_log *incident_log, uint64_t serial, uint64_t time_ns)
{
	struct incident_log_entry *entry, *next;

	DL_FOREACH_SAFE (incident_log->entries, entry, next)
		if (entry->serial <= serial && incident_is_open(entry->incident)) {
			PROTO_SET(entry->incident, interrupted, true);
			close_in_place(incident_log, entry, time_ns);
		}
}

const Cgperf__V1__Incident *incident_log_find(const struct incident_log *incident_log,
					      const char *id)
{
	const struct incident_log_entry *entry = id ? find(incident_log, id) : NULL;

	return entry ? entry->incident : NULL;
}

/* From the end, where readers mostly are. */
const struct incident_log_entry *incident_log_after(const struct incident_log *incident_log,
						    uint64_t serial)
{
	const struct incident_log_entry *entry = incident_log->entries;

	if (!entry || entry->serial > serial)
		return entry;
	for (entry = entry->prev; entry->serial > serial;)
		entry = entry->prev;
	return entry->next;
}

void incident_log_done(struct incident_log *incident_log)
{
	struct incident_log_entry *entry, *next;

	HASH_CLEAR(hh, incident_log->by_id);
	DL_FOREACH_SAFE (incident_log->entries, entry, next) {
		incident_message_free(entry->incident);
		free(entry);
	}
	*incident_log = (struct incident_log){};
}
