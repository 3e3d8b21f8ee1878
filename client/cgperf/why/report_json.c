/* SPDX-License-Identifier: MIT */
/* Renders a report as one object, whose parts are messages of the schema. */
#include "client/cgperf/why/report.h"

#include <math.h>

#include "lib/util/json.h"
#include "proto/json.h"

static void put(json_object *object, const char *key, json_object *value)
{
	if (json_object_object_add(object, key, ALLOC_CHECK(value)) < 0)
		alloc_fail();
}

static void append(json_object *array, json_object *value)
{
	if (json_object_array_add(array, value) < 0)
		alloc_fail();
}

static json_object *subject_to_json(const struct report *report,
				    const struct report_subject *subject)
{
	Cgperf__V1__Container container = *subject->container;
	json_object *json, *incidents = ALLOC_CHECK(json_object_new_array());

	container.n_counters = 0;
	container.usage = NULL;
	json = ALLOC_CHECK(json_tree_from_message(&container.base));
	put(json, "sample", json_tree_from_message(&subject->sample.base));
	if (!isnan(subject->loss))
		put(json, "loss", json_tree_from_double(subject->loss));

	for (const struct incident_log_entry *p = report->incidents->entries;
	     p && subject->incident; p = p->next)
		if (report_is_about(p->incident, subject))
			append(incidents, ALLOC_CHECK(json_tree_from_message(&p->incident->base)));
	put(json, "incidents", incidents);
	return json;
}

static json_object *traffic_to_json(const struct disk_traffic *traffic)
{
	json_object *json = ALLOC_CHECK(json_object_new_object());
	json_object *users = ALLOC_CHECK(json_object_new_array());

	for (size_t i = 0; i < traffic->n_users; i++) {
		const struct disk_traffic_user *user = &traffic->users[i];
		json_object *item = ALLOC_CHECK(json_object_new_object());

		if (user->container)
			put(item, "id", json_object_new_string(user->container->id ?: ""));
		put(item, "bytes_per_second", json_object_new_int64(llround(user->bytes_per_s)));
		put(item, "ops_per_second", json_object_new_int64(llround(user->ops_per_s)));
		append(users, item);
	}
	put(json, "major", json_object_new_uint64(traffic->major));
	put(json, "minor", json_object_new_uint64(traffic->minor));
	put(json, "users", users);
	return json;
}

char *report_json(const struct report *report)
{
	CLEANUP(json_object_putp) json_object *json = ALLOC_CHECK(json_object_new_object());
	json_object *containers = ALLOC_CHECK(json_object_new_array());
	char *text;

	put(json, "time_ns", json_object_new_uint64(report->snapshot->time_ns));
	put(json, "asked_window_ns", json_object_new_uint64(report->asked_ns));
	if (report->sample_ns > 0)
		put(json, "sample_ns", json_object_new_uint64(report->sample_ns));
	if (report->runqueue_reason)
		put(json, "runqueue_reason", json_object_new_string(report->runqueue_reason));
	if (report->no_incidents)
		put(json, "incidents_reason", json_object_new_string(report->no_incidents));
	if (report->traffic.n_users > 0)
		put(json, "disk_traffic", traffic_to_json(&report->traffic));

	put(json, "host", subject_to_json(report, &report->host));
	for (size_t i = 0; i < report->n_subjects; i++)
		append(containers, subject_to_json(report, &report->subjects[i]));
	put(json, "containers", containers);

	if (json_from_tree(json, &text) < 0)
		alloc_fail();
	return text;
}
