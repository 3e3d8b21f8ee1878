/* SPDX-License-Identifier: MIT */
/* Sends the list of incidents, and then each later change, from a position in the incident log. */
#include "daemon/server/socket/follower.h"

#include "daemon/server/socket/encoder.h"
#include "lib/util/clock.h"

#define TOO_FAR_BEHIND "fell behind, and missed closed incidents that are no longer kept; ask again"

void socket_follower_init(struct socket_follower *follower, const struct incident_log *log,
			  const Cgperf__V1__Request *request)
{
	*follower = (struct socket_follower){
		.log = log,
		.last = socket_encoder_response_to(request),
		.follows = request->incidents->follow,
		.asked_serial = log->serial,
	};
}

bool socket_follower_is_due(const struct socket_follower *follower)
{
	return follower->log && (!follower->has_list || follower->serial < follower->log->serial);
}

/* The client would otherwise take an incident for open that is long over. */
static void end_with_error(struct socket_follower *follower, struct evbuffer *out)
{
	Cgperf__V1__Request request = CGPERF__V1__REQUEST__INIT;

	request.has_id = follower->last.has_id;
	request.id = follower->last.id;
	follower->log = NULL;
	socket_encoder_put_error(&request, ERROR_CODE(LIMIT_EXCEEDED), TOO_FAR_BEHIND, out);
}

static void send_entry(struct socket_follower *follower, const struct incident_log_entry *entry,
		       struct evbuffer *out)
{
	Cgperf__V1__Response response = follower->last;
	Cgperf__V1__Incident incident = *entry->incident;

	if (follower->has_list && entry->serial > follower->serial + 1)
		PROTO_SET(&incident, dropped, entry->serial - follower->serial - 1);
	follower->serial = entry->serial;

	response.has_done = false;
	response.body_case = CGPERF__V1__RESPONSE__BODY_INCIDENT;
	response.incident = &incident;
	socket_encoder_put_response(&response, out);
}

/* A response without a body says that the list is complete. */
static void end_list(struct socket_follower *follower, struct evbuffer *out)
{
	Cgperf__V1__Response response = follower->last;

	response.has_done = !follower->follows;
	socket_encoder_put_response(&response, out);
	follower->has_list = true;
	if (!follower->follows)
		follower->log = NULL;
}

void socket_follower_work(struct socket_follower *follower, uint64_t deadline_ns,
			  struct evbuffer *out)
{
	const struct incident_log_entry *entry =
		incident_log_after(follower->log, follower->serial);

	/* It is told only after all that is left, so that one tenant's flood hides no other's. */
	follower->has_missed |=
		follower->log->forgotten_serial > max_u64(follower->serial, follower->asked_serial);
	while (entry) {
		send_entry(follower, entry, out);
		entry = entry->next;
		if (entry && monotonic_ns() >= deadline_ns)
			return;
	}
	if (follower->has_missed)
		end_with_error(follower, out);
	else if (!follower->has_list)
		end_list(follower, out);
}
