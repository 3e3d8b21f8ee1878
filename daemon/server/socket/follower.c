/* SPDX-License-Identifier: MIT */
#include "daemon/server/socket/follower.h"

#include "daemon/server/socket/encoder.h"
#include "lib/util/clock.h"

void follower_init(struct follower *follower, const struct incident_log *incident_log,
		   const Cgperf__V1__Request *request)
{
	*follower = (struct follower){
		.incident_log = incident_log,
		.head = response_to(request),
		.stays = request->incidents->follow,
		.asked_serial = incident_log->serial,
	};
}

bool follower_is_due(const struct follower *follower)
{
	return follower->incident_log &&
	       (!follower->has_list || follower->serial < follower->incident_log->serial);
}

static int finish(struct follower *follower, struct evbuffer *out)
{
	follower->incident_log = NULL;
	return encode_response(&follower->head, out);
}

/* It would otherwise take an incident for open that is long over. */
static int cut_off(struct follower *follower, struct evbuffer *out)
{
	Cgperf__V1__Request request = CGPERF__V1__REQUEST__INIT;

	request.has_id = follower->head.has_id;
	request.id = follower->head.id;
	follower->incident_log = NULL;
	return encode_error(&request, ERROR_CODE(LIMIT_EXCEEDED),
			    "fell behind by more than " STRINGIFY(
				    INCIDENT_LOG_MAX_CLOSED) " closed incidents; ask again",
			    out);
}

/* Without a posting, it says that the list is whole. */
static int send_posting(struct follower *follower, const struct incident_log_entry *entry,
			struct evbuffer *out)
{
	Cgperf__V1__Response response = follower->head;
	Cgperf__V1__Incident incident;

	response.has_done = false;
	if (entry) {
		incident = *entry->incident;
		if (follower->has_list && entry->serial > follower->serial + 1)
			PROTO_SET(&incident, dropped, entry->serial - follower->serial - 1);
		response.body_case = CGPERF__V1__RESPONSE__BODY_INCIDENT;
		response.incident = &incident;
		follower->serial = entry->serial;
	}
	return encode_response(&response, out);
}

int follower_work(struct follower *follower, uint64_t deadline_ns, struct evbuffer *out)
{
	const struct incident_log *incident_log = follower->incident_log;
	const struct incident_log_entry *entry = incident_log_after(incident_log, follower->serial);

	if (incident_log->forgotten_serial > max_u64(follower->serial, follower->asked_serial))
		return cut_off(follower, out);

	while (entry) {
		int r = send_posting(follower, entry, out);

		entry = entry->next;
		if (r < 0 || (entry && monotonic_ns() >= deadline_ns))
			return r;
	}
	if (TAKE(follower->has_list, true))
		return 0;
	return follower->stays ? send_posting(follower, NULL, out) : finish(follower, out);
}
