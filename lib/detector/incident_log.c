/* SPDX-License-Identifier: MIT */
#include "lib/detector/incident_log.h"

Cgperf__V1__Incident *word_copy(const Cgperf__V1__Incident *incident)
{
	CLEANUP(freep)
	uint8_t *packed = malloc(cgperf__v1__incident__get_packed_size(incident) + 1);

	if (!packed)
		return NULL;
	return cgperf__v1__incident__unpack(NULL, cgperf__v1__incident__pack(incident, packed),
					    packed);
}

void word_free(Cgperf__V1__Incident *incident)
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

static struct posting *find(const struct board *board, const char *id)
{
	struct posting *posting;

	HASH_FIND_STR(board->by_id, id, posting);
	return posting;
}

static void list(struct board *board, struct posting *posting)
{
	posting->serial = ++board->serial;
	DL_APPEND(board->postings, posting);
	if (incident_is_open(posting->incident)) {
		board->n_open++;
	} else {
		DL_APPEND2(board->closed, posting, prev_closed, next_closed);
		board->n_closed++;
	}
}

static void unlist(struct board *board, struct posting *posting)
{
	DL_DELETE(board->postings, posting);
	if (incident_is_open(posting->incident)) {
		board->n_open--;
	} else {
		DL_DELETE2(board->closed, posting, prev_closed, next_closed);
		board->n_closed--;
	}
}

static void remove_posting(struct board *board, struct posting *posting)
{
	unlist(board, posting);
	HASH_DEL(board->by_id, posting);
	word_free(posting->incident);
	free(posting);
}

static void close_in_place(struct board *board, struct posting *posting, uint64_t time_ns)
{
	unlist(board, posting);
	PROTO_SET(posting->incident, state, INCIDENT_STATE(CLOSED));
	PROTO_SET(posting->incident, time_ns, time_ns);
	list(board, posting);
}

static void count_verdict(struct board *board, const Cgperf__V1__Incident *old,
			  const Cgperf__V1__Incident *new)
{
	if (incident_is_open(new) && (!old || old->cause != new->cause) &&
	    (unsigned)new->harm < BOARD_KINDS && (unsigned)new->cause < BOARD_KINDS)
		board->verdicts[new->harm][new->cause]++;
}

static struct posting *add_posting(struct board *board, const Cgperf__V1__Incident *incident)
{
	CLEANUP(word_freep) Cgperf__V1__Incident *copy = word_copy(incident);
	CLEANUP(freep) struct posting *posting = calloc(1, sizeof(*posting));

	if (!copy || !posting)
		return NULL;
	HASH_ADD_KEYPTR(hh, board->by_id, copy->id, strlen(copy->id), posting);
	if (!HASH_ADDED(posting->hh))
		return NULL;

	copy->has_dropped = false; /* that was news for one reader */
	posting->incident = TAKE_PTR(copy);
	list(board, posting);
	return TAKE_PTR(posting);
}

int board_post(struct board *board, const Cgperf__V1__Incident *incident)
{
	struct posting *old;

	if (!incident->id)
		return -EINVAL;

	old = find(board, incident->id);
	if (!add_posting(board, incident)) {
		if (old && !incident_is_open(incident))
			close_in_place(board, old, incident->time_ns);
		return -ENOMEM;
	}

	count_verdict(board, old ? old->incident : NULL, incident);
	if (old)
		remove_posting(board, old);
	while (board->n_closed > BOARD_MAX_CLOSED + board->extra_closed) {
		board->forgotten_serial = board->closed->serial;
		remove_posting(board, board->closed);
	}
	return 0;
}

/* Forgets none, so that readers can still hear of them all. */
void board_interrupt(struct board *board, uint64_t serial, uint64_t time_ns)
{
	struct posting *posting, *next;

	DL_FOREACH_SAFE (board->postings, posting, next)
		if (posting->serial <= serial && incident_is_open(posting->incident)) {
			PROTO_SET(posting->incident, interrupted, true);
			close_in_place(board, posting, time_ns);
		}
}

const Cgperf__V1__Incident *board_find(const struct board *board, const char *id)
{
	const struct posting *posting = id ? find(board, id) : NULL;

	return posting ? posting->incident : NULL;
}

/* From the end, where readers mostly are. */
const struct posting *board_after(const struct board *board, uint64_t serial)
{
	const struct posting *posting = board->postings;

	if (!posting || posting->serial > serial)
		return posting;
	for (posting = posting->prev; posting->serial > serial;)
		posting = posting->prev;
	return posting->next;
}

void board_done(struct board *board)
{
	struct posting *posting, *next;

	HASH_CLEAR(hh, board->by_id);
	DL_FOREACH_SAFE (board->postings, posting, next) {
		word_free(posting->incident);
		free(posting);
	}
	*board = (struct board){};
}
