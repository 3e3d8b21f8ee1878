/* SPDX-License-Identifier: MIT */
/* Renders a report as one object, whose parts are messages of the schema. */
#include "client/cgperf/why/report.h"

#include <math.h>

#include "lib/util/json.h"
#include "proto/json.h"

static json_object *subject_to_json(const struct report *report,
				    const struct report_subject *subject)
{
	Cgperf__V1__Container container = *subject->container;
	json_object *json, *incidents = ALLOC_CHECK(json_object_new_array());

	container.n_counters = 0;
	container.usage = NULL;
	json = ALLOC_CHECK(json_tree_from_message(&container.base));
	json_put(json, "sample", json_tree_from_message(&subject->sample.base));
	if (!isnan(subject->loss))
		json_put(json, "loss", json_tree_from_double(subject->loss));

	for (const struct incident_log_entry *p = report->incidents->entries;
	     p && subject->incident; p = p->next)
		if (report_is_about(p->incident, subject))
			json_append(incidents,
				    ALLOC_CHECK(json_tree_from_message(&p->incident->base)));
	json_put(json, "incidents", incidents);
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
			json_put(item, "id", json_object_new_string(user->container->id ?: ""));
		json_put(item, "bytes_per_second",
			 json_object_new_int64(llround(user->bytes_per_s)));
		json_put(item, "ops_per_second", json_object_new_int64(llround(user->ops_per_s)));
		json_append(users, item);
	}
	json_put(json, "major", json_object_new_uint64(traffic->major));
	json_put(json, "minor", json_object_new_uint64(traffic->minor));
	json_put(json, "users", users);
	return json;
}

char *report_json(const struct report *report)
{
	CLEANUP(json_object_putp) json_object *json = ALLOC_CHECK(json_object_new_object());
	json_object *containers = ALLOC_CHECK(json_object_new_array());
	char *text;

	json_put(json, "time_ns", json_object_new_uint64(report->snapshot->time_ns));
	json_put(json, "asked_window_ns", json_object_new_uint64(report->asked_ns));
	if (report->sample_ns > 0)
		json_put(json, "sample_ns", json_object_new_uint64(report->sample_ns));
	if (report->runqueue_reason)
		json_put(json, "runqueue_reason", json_object_new_string(report->runqueue_reason));
	if (report->no_incidents)
		json_put(json, "incidents_reason", json_object_new_string(report->no_incidents));
	if (report->traffic.n_users > 0)
		json_put(json, "disk_traffic", traffic_to_json(&report->traffic));

	json_put(json, "host", subject_to_json(report, &report->host));
	for (size_t i = 0; i < report->n_subjects; i++)
		json_append(containers, subject_to_json(report, &report->subjects[i]));
	json_put(json, "containers", containers);

	if (json_from_tree(json, &text) < 0)
		alloc_fail();
	return text;
}
