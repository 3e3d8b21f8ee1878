/* SPDX-License-Identifier: MIT */
/* The incident log, and what followers and Prometheus are told of it. */
#include "daemon/server/http/prometheus.h"
#include "daemon/server/socket/encoder.h"
#include "daemon/server/socket/follower.h"
#include "proto/frame.h"
#include "tests/unit/support.h"

#define INCIDENT_LOG CLEANUP(incident_log_done) struct incident_log
#define OPEN INCIDENT_STATE(OPEN)
#define UPDATED INCIDENT_STATE(UPDATED)
#define CLOSED INCIDENT_STATE(CLOSED)

/* Its victim is named like it. The suspect may be NULL. */
static void accuse(struct incident_log *incident_log, const char *id,
		   Cgperf__V1__Incident__State state, const char *suspect_id)
{
	Cgperf__V1__Suspect suspect = CGPERF__V1__SUSPECT__INIT, *suspects = &suspect;
	Cgperf__V1__Incident incident = CGPERF__V1__INCIDENT__INIT;

	incident.id = incident.victim = (char *)id;
	PROTO_SET(&incident, state, state);
	PROTO_SET(&incident, harm, CGPERF__V1__INCIDENT__HARM__CPU_WAIT);
	PROTO_SET(&incident, cause,
		  suspect_id ? CGPERF__V1__INCIDENT__CAUSE__NEIGHBOUR :
			       CGPERF__V1__INCIDENT__CAUSE__OWN_QUOTA);
	PROTO_SET(&incident, slowdown, 1.5);
	suspect.id = (char *)suspect_id;
	PROTO_SET(&suspect, score, 0.75);
	incident.suspects = &suspects;
	incident.n_suspects = suspect_id != NULL;
	assert_ok(incident_log_add(incident_log, &incident));
}

static void post(struct incident_log *incident_log, const char *id,
		 Cgperf__V1__Incident__State state)
{
	accuse(incident_log, id, state, NULL);
}

static void close_many(struct incident_log *incident_log, const char *prefix, size_t n)
{
	for (size_t i = 0; i < n; i++)
		post(incident_log, textf("%s%zu", prefix, i).text, CLOSED);
}

static struct socket_follower ask(const struct incident_log *incident_log, bool follow)
{
	Cgperf__V1__IncidentsRequest incidents = CGPERF__V1__INCIDENTS_REQUEST__INIT;
	Cgperf__V1__Request request = CGPERF__V1__REQUEST__INIT;
	struct socket_follower follower;

	PROTO_SET(&incidents, follow, follow);
	PROTO_SET(&request, id, 7);
	request.incidents = &incidents;
	socket_follower_init(&follower, incident_log, &request);
	return follower;
}

static struct text describe(const Cgperf__V1__Response *response)
{
	const Cgperf__V1__Incident *incident = response->incident;

	assert_int_equal(response->id, 7);
	if (response->body_case == CGPERF__V1__RESPONSE__BODY_ERROR)
		return textf("error%d%s", response->error->code, response->done ? "." : "");
	if (response->body_case != CGPERF__V1__RESPONSE__BODY_INCIDENT)
		return textf("end%s", response->done ? "." : "");
	return textf("%s:%s%s%s%s", incident->id, incident_enum_name("state", (int)incident->state),
		     incident->interrupted ? "!" : "",
		     incident->has_dropped ? textf("-%ju", (uintmax_t)incident->dropped).text : "",
		     response->done ? "." : "");
}

/* What one turn brings, with a dot where the request is done. */
static struct text hear(struct socket_follower *follower, uint64_t deadline_ns)
{
	CLEANUP(evbuffer_freep) struct evbuffer *out = evbuffer_new();
	struct text heard = {};
	struct frame frame;

	if (socket_follower_is_due(follower))
		socket_follower_work(follower, deadline_ns, out);
	for (size_t size; (size = evbuffer_get_length(out)) > 0;) {
		const uint8_t *bytes = evbuffer_pullup(out, -1);

		assert_true(frame_parse(bytes, size, size, &frame) >= 0);
		Cgperf__V1__Response *response = cgperf__v1__response__unpack(
			NULL, frame.body_bytes, bytes + frame.prefix_bytes);
		expect(response, "not a response");
		if (strlen(heard.text) < 900)
			text_add(&heard, describe(response).text);
		cgperf__v1__response__free_unpacked(response, NULL);
		evbuffer_drain(out, frame.prefix_bytes + frame.body_bytes);
	}
	return heard;
}

#define expect_heard(follower, want) expect_text("heard", hear(follower, UINT64_MAX).text, want)

static void test_a_list_has_the_latest_word_on_each(void **state)
{
	INCIDENT_LOG incident_log = {};
	struct socket_follower empty = ask(&incident_log, false), list;

	expect_heard(&empty, "end.");
	post(&incident_log, "a", OPEN);
	post(&incident_log, "b", OPEN);
	post(&incident_log, "c", OPEN);
	post(&incident_log, "a", UPDATED);
	post(&incident_log, "b", CLOSED);

	list = ask(&incident_log, false);
	expect_heard(&list, "c:OPEN a:UPDATED b:CLOSED end.");
	assert_false(socket_follower_is_due(&list) || socket_follower_is_due(&empty));
	assert_int_equal(incident_log.n_open, 2);
}

static void test_a_list_in_slices_misses_no_change(void **state)
{
	INCIDENT_LOG incident_log = {};
	struct socket_follower list;

	post(&incident_log, "a", OPEN);
	post(&incident_log, "b", OPEN);
	post(&incident_log, "c", OPEN);
	list = ask(&incident_log, false);
	expect_text("first slice", hear(&list, 0).text, "a:OPEN");
	post(&incident_log, "b", UPDATED);
	post(&incident_log, "a", CLOSED);
	expect_heard(&list, "c:OPEN b:UPDATED a:CLOSED end.");
}

static void test_a_follower_hears_every_change_or_how_many_it_missed(void **state)
{
	INCIDENT_LOG incident_log = {};
	struct socket_follower follower = ask(&incident_log, true);

	expect_heard(&follower, "end");
	expect_heard(&follower, "");
	post(&incident_log, "a", OPEN);
	expect_heard(&follower, "a:OPEN");

	post(&incident_log, "a", UPDATED);
	post(&incident_log, "a", UPDATED);
	post(&incident_log, "b", OPEN);
	post(&incident_log, "c", OPEN);
	post(&incident_log, "a", CLOSED);
	post(&incident_log, "c", CLOSED);
	expect_heard(&follower, "b:OPEN-2 a:CLOSED-1 c:CLOSED");
}

static void test_only_closed_incidents_are_forgotten(void **state)
{
	INCIDENT_LOG incident_log = {};
	struct socket_follower late;

	post(&incident_log, "open", OPEN);
	close_many(&incident_log, "x", INCIDENT_LOG_MAX_CLOSED + 2);
	assert_int_equal(incident_log.n_closed, INCIDENT_LOG_MAX_CLOSED);
	assert_null(incident_log_find(&incident_log, "x1"));

	late = ask(&incident_log, true);
	expect_contains(hear(&late, UINT64_MAX).text, "open:OPEN x2:CLOSED x3:CLOSED ");
}

static void test_a_follower_that_would_miss_a_close_is_cut_off(void **state)
{
	INCIDENT_LOG incident_log = {};
	struct socket_follower slow = ask(&incident_log, true), slower = slow;

	post(&incident_log, "a", OPEN);
	expect_heard(&slow, "a:OPEN end");
	expect_heard(&slower, "a:OPEN end");

	post(&incident_log, "a", CLOSED);
	close_many(&incident_log, "x", INCIDENT_LOG_MAX_CLOSED - 1);
	expect_contains(hear(&slow, UINT64_MAX).text, "a:CLOSED x0:CLOSED ");

	post(&incident_log, "b", CLOSED);
	expect_heard(&slow, "b:CLOSED");
	for (size_t i = 0; i < INCIDENT_LOG_MAX_CLOSED - 1; i++)
		expect_contains(hear(&slower, 0).text, textf("x%zu:CLOSED", i).text);
	expect_heard(&slower, textf("b:CLOSED error%d.", ERROR_CODE(LIMIT_EXCEEDED)).text);
	assert_false(socket_follower_is_due(&slower));
}

static void close_of(struct incident_log *incident_log, const char *id, const char *tenant,
		     const char *job)
{
	Cgperf__V1__Incident incident = CGPERF__V1__INCIDENT__INIT;

	incident.id = (char *)id;
	incident.victim_tenant = (char *)tenant;
	incident.victim_job = (char *)job;
	PROTO_SET(&incident, state, CLOSED);
	assert_ok(incident_log_add(incident_log, &incident));
}

static void test_a_flood_of_one_owner_takes_nothing_from_another(void **state)
{
	static const struct {
		const char *tenant, *job;
	} floods[] = {
		{ NULL, "ci/build-" },
		{ "/docker/1", "runner//" },
		{ "/user.slice/user-1.slice", "/user.slice/user-1.slice/lxc/" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(floods); i++) {
		INCIDENT_LOG incident_log = {};
		struct socket_follower follower = ask(&incident_log, true);

		expect_heard(&follower, "end");
		close_of(&incident_log, "a", NULL, "shop/web/app");
		close_of(&incident_log, "b", "/user.slice/user-2.slice",
			 "/user.slice/user-2.slice/b");
		close_of(&incident_log, "c", NULL, NULL);
		for (size_t n = 0; n < 2 * INCIDENT_LOG_MAX_CLOSED; n++)
			close_of(&incident_log, textf("x%zu", n).text, floods[i].tenant,
				 textf("%s%zu", floods[i].job, n).text);

		assert_int_equal(incident_log.n_closed, INCIDENT_LOG_MAX_CLOSED);
		expect_contains(hear(&follower, UINT64_MAX).text,
				"a:CLOSED b:CLOSED c:CLOSED x1003:CLOSED-1003 ");
	}
}

static void test_many_past_owners_leave_room_for_a_present_one(void **state)
{
	INCIDENT_LOG incident_log = {};

	for (size_t i = 0; i < INCIDENT_LOG_MAX_CLOSED; i++)
		close_of(&incident_log, textf("old%zu", i).text, NULL, textf("job%zu", i).text);
	close_many(&incident_log, "x", 500);

	assert_null(incident_log_find(&incident_log, "old99"));
	assert_non_null(incident_log_find(&incident_log, "old100"));
	assert_null(incident_log_find(&incident_log, "x399"));
	assert_non_null(incident_log_find(&incident_log, "x400"));
}

static void test_an_interruption_closes_the_open_and_forgets_none(void **state)
{
	INCIDENT_LOG incident_log = {};
	struct socket_follower follower = ask(&incident_log, true);
	uint64_t serial;

	close_many(&incident_log, "x", INCIDENT_LOG_MAX_CLOSED);
	post(&incident_log, "a", OPEN);
	post(&incident_log, "b", UPDATED);
	serial = incident_log.serial;
	post(&incident_log, "later", OPEN);
	hear(&follower, UINT64_MAX);

	incident_log_interrupt(&incident_log, serial, 42);
	expect_heard(&follower, "a:CLOSED! b:CLOSED!");
	assert_int_equal(incident_log_find(&incident_log, "a")->time_ns, 42);
	assert_false(incident_log_find(&incident_log, "x0")->interrupted);
	assert_int_equal(incident_log.n_open, 1);
}

static char *render(const struct incident_log *incident_log)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	expect(out, "out of memory");
	prometheus_write_incidents(incident_log, out);
	assert_ok(fclose(out));
	return text;
}

static size_t count(const char *text, const char *part)
{
	size_t n = 0;

	for (; (text = strstr(text, part)); text++)
		n++;
	return n;
}

static void test_metrics_count_each_verdict_once(void **state)
{
	INCIDENT_LOG incident_log = {};

	post(&incident_log, "a", OPEN);
	post(&incident_log, "a", UPDATED);
	accuse(&incident_log, "a", UPDATED, "hog");
	accuse(&incident_log, "b", OPEN, "hog");
	accuse(&incident_log, "b", CLOSED, "hog");

	CLEANUP(freep) char *text = render(&incident_log);
	expect_contains(text, "_total{harm=\"CPU_WAIT\",cause=\"OWN_QUOTA\"} 1\n");
	expect_contains(text, "_total{harm=\"CPU_WAIT\",cause=\"NEIGHBOUR\"} 2\n");
	expect_contains(text, "_total{harm=\"EFFICIENCY\",cause=\"NEIGHBOUR\"} 0\n");
	expect_contains(text, "_open{harm=\"CPU_WAIT\",cause=\"OWN_QUOTA\"} 0\n");
	expect_contains(text, "_open{harm=\"CPU_WAIT\",cause=\"NEIGHBOUR\"} 1\n");
	expect_contains(text, "_ratio{id=\"a\",harm=\"CPU_WAIT\",cause=\"NEIGHBOUR\"} 1.5\n");
	expect_contains(
		text,
		"_score{id=\"a\",harm=\"CPU_WAIT\",suspect=\"hog\",suspect_name=\"hog\"} 0.75\n");
	assert_int_equal(count(text, "{id="), 2);
}

static void test_metrics_are_bounded_and_put_accusations_first(void **state)
{
	INCIDENT_LOG incident_log = {};

	for (size_t i = 0; i < 500; i++)
		post(&incident_log, textf("x%zu", i).text, OPEN);
	accuse(&incident_log, "last", OPEN, "hog");

	CLEANUP(freep) char *text = render(&incident_log);
	assert_int_equal(count(text, "_ratio{"), PROMETHEUS_MAX_INCIDENTS);
	expect_contains(text, "_score{id=\"last\"");
	expect_contains(text, "_open{harm=\"CPU_WAIT\",cause=\"OWN_QUOTA\"} 500\n");
}

static void test_every_harm_and_cause_has_its_count(void **state)
{
	const ProtobufCEnumDescriptor *enums[] = { &cgperf__v1__incident__harm__descriptor,
						   &cgperf__v1__incident__cause__descriptor };

	for (size_t i = 0; i < ARRAY_SIZE(enums); i++)
		assert_in_range(enums[i]->values[enums[i]->n_values - 1].value, 1,
				INCIDENT_LOG_KINDS - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_list_has_the_latest_word_on_each),
		cmocka_unit_test(test_a_list_in_slices_misses_no_change),
		cmocka_unit_test(test_a_follower_hears_every_change_or_how_many_it_missed),
		cmocka_unit_test(test_only_closed_incidents_are_forgotten),
		cmocka_unit_test(test_a_follower_that_would_miss_a_close_is_cut_off),
		cmocka_unit_test(test_a_flood_of_one_owner_takes_nothing_from_another),
		cmocka_unit_test(test_many_past_owners_leave_room_for_a_present_one),
		cmocka_unit_test(test_an_interruption_closes_the_open_and_forgets_none),
		cmocka_unit_test(test_metrics_count_each_verdict_once),
		cmocka_unit_test(test_metrics_are_bounded_and_put_accusations_first),
		cmocka_unit_test(test_every_harm_and_cause_has_its_count),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
