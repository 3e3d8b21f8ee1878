/* SPDX-License-Identifier: MIT */
/* The stored Event itself records the newest incident that it counts, so no state is kept here. */
#include "client/cgperf-events/api_server.h"

#include <curl/curl.h>

#include "client/cgperf/common/shutdown.h"
#include "lib/util/clock.h"
#include "lib/util/escape.h"
#include "lib/util/file.h"
#include "lib/util/json.h"
#include "lib/util/parse.h"

#define COMPONENT "cgperf-events"
#define COUNTED_ANNOTATION "cgperfd/counted-since-ns"

#define TIMEOUT_MS 10000L
#define SHUTDOWN_TIMEOUT_MS 1000L
/* An Event takes a few KiB. The rest of a longer answer is skipped. */
#define MAX_ANSWER_BYTES (64 << 10)

DEFINE_CLEANUP(struct curl_slist *, curl_slist_free_all)

/* The requests for one Event, which share a connection. */
struct exchange {
	struct api_server *server;
	CURL *curl;
	struct problem *why;
	char error[CURL_ERROR_SIZE];
	char answer[MAX_ANSWER_BYTES];
	size_t answer_bytes;
};

static int read_account_file(const struct api_server *server, const char *name,
			     struct file_text *ret, struct problem *why)
{
	CLEANUP(freep) char *path = xasprintf("%s/%s", server->account_dir, name);
	int r = file_read(AT_FDCWD, path, ret);

	if (r < 0)
		return problem_set(why, -EIO, "cannot read %s: %s", path, strerror(-r));
	return 0;
}

int api_server_check(const struct api_server *server, struct problem *why)
{
	CLEANUP(file_text_done) struct file_text file = {};

	return read_account_file(server, "token", &file, why) ?:
		       read_account_file(server, "ca.crt", &file, why);
}

static size_t on_answer(const char *data, size_t size, size_t n, void *context)
{
	struct exchange *exchange = context;
	size_t kept = min_u64(n, sizeof(exchange->answer) - 1 - exchange->answer_bytes);

	memcpy(exchange->answer + exchange->answer_bytes, data, kept);
	exchange->answer_bytes += kept;
	return n;
}

/* Gives a request up at a shutdown, unless it is quick. */
static int on_progress(void *curl, curl_off_t down_total, curl_off_t down, curl_off_t up_total,
		       curl_off_t up)
{
	curl_off_t elapsed_us = 0;

	curl_easy_getinfo(curl, CURLINFO_TOTAL_TIME_T, &elapsed_us);
	return shutdown_requested() && elapsed_us / 1000 > SHUTDOWN_TIMEOUT_MS;
}

static int set_up(struct exchange *exchange)
{
	CLEANUP(freep) char *ca = xasprintf("%s/ca.crt", exchange->server->account_dir);
	CLEANUP(file_text_done) struct file_text file = {};
	int r = read_account_file(exchange->server, "token", &file, exchange->why);
	CURL *curl = exchange->curl;
	char *token;

	if (r < 0)
		return r;
	token = file.text + strspn(file.text, " \t\r\n");
	token[strcspn(token, " \t\r\n")] = '\0';
	curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
	curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);

	/* Only the cluster's own authority is trusted, and its service is never behind a proxy. */
	curl_easy_setopt(curl, CURLOPT_CAINFO, ca);
	curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");

	curl_easy_setopt(curl, CURLOPT_USERAGENT, COMPONENT "/" PACKAGE_VERSION);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, TIMEOUT_MS);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, exchange->error);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_answer);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, curl);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	return 0;
}

static struct json_object *member(const struct json_object *object, const char *key)
{
	struct json_object *value;

	return json_object_object_get_ex(object, key, &value) ? value : NULL;
}

static int error_of(long status)
{
	switch (status) {
	case 400:
	case 413:
	case 422:
		return -EINVAL;
	case 403:
		return -EPERM;
	case 404:
		return -ENOENT;
	case 409:
		return -EEXIST;
	default:
		return status / 100 == 2 ? 0 : -EIO;
	}
}

/* The answer is left in the exchange. */
static int request(struct exchange *exchange, const char *method, const char *url,
		   struct json_object *body)
{
	CLEANUP(curl_slist_free_allp)
	struct curl_slist *headers = ALLOC_CHECK(curl_slist_append(
		NULL, streq(method, "PATCH") ? "Content-Type: application/merge-patch+json" :
					       "Content-Type: application/json"));
	CLEANUP(json_object_putp) struct json_object *failure = NULL;
	CLEANUP(freep) char *reason = NULL;
	CURL *curl = exchange->curl;
	curl_off_t retry_after_s = 0;
	long status = 0;
	CURLcode code;

	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDS,
			 ALLOC_CHECK(json_object_to_json_string_ext(body, JSON_C_TO_STRING_PLAIN)));
	exchange->answer_bytes = 0;
	code = curl_easy_perform(curl);
	exchange->answer[exchange->answer_bytes] = '\0';
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	exchange->server->outcome = code ?: status;
	if (code != CURLE_OK)
		return problem_set(exchange->why, -EIO, "%s",
				   exchange->error[0] ? exchange->error : curl_easy_strerror(code));

	if (error_of(status) == 0)
		return 0;
	curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after_s);
	exchange->server->retry_after_ns = retry_after_s > 0 ? retry_after_s * NS_PER_S : 0;
	failure = json_tokener_parse(exchange->answer);
	reason =
		escape_leniently(json_object_get_string(member(failure, "message")) ?: "no reason");
	return problem_set(exchange->why, error_of(status), "status %ld: %s", status, reason);
}

static void put_text(struct json_object *object, const char *key, const char *text)
{
	json_put(object, key, json_object_new_string(text));
}

/* Returns the new member, which the object owns. */
static struct json_object *put_object(struct json_object *object, const char *key)
{
	json_put(object, key, json_object_new_object());
	return member(object, key);
}

static struct short_text timestamp_of(uint64_t time_ns)
{
	time_t seconds = (time_t)(time_ns / NS_PER_S);
	struct short_text out;

	strftime(out.text, sizeof(out.text), "%FT%TZ", gmtime_r(&seconds, &(struct tm){}));
	return out;
}

/* Returns the fields in which the Event is ahead of the stored one, or NULL if it is not. */
static struct json_object *changes_to(const struct json_object *stored,
				      const struct queued_event *event)
{
	uint64_t counted_ns = json_object_get_uint64(
		member(member(member(stored, "metadata"), "annotations"), COUNTED_ANNOTATION));
	const char *stored_time = json_object_get_string(member(stored, "lastTimestamp")) ?: "";
	struct short_text time = timestamp_of(event->last_ns), newest;
	int64_t count = json_object_get_int(member(stored, "count"));
	uint64_t newest_ns = counted_ns;
	struct json_object *changes;

	for (size_t i = 0; i < event->n_incidents; i++) {
		count += event->incidents[i] > counted_ns;
		newest_ns = max_u64(newest_ns, event->incidents[i]);
	}
	if (newest_ns == counted_ns && strcmp(time.text, stored_time) <= 0)
		return NULL;

	changes = ALLOC_CHECK(json_object_new_object());
	snprintf(newest.text, sizeof(newest.text), "%ju", (uintmax_t)newest_ns);
	put_text(put_object(put_object(changes, "metadata"), "annotations"), COUNTED_ANNOTATION,
		 newest.text);
	json_put(changes, "count", json_object_new_int64(count));
	put_text(changes, "lastTimestamp", time.text);
	put_text(changes, "message", event->message);
	return changes;
}

static int create(struct exchange *exchange, const char *url, const struct queued_event *event)
{
	CLEANUP(json_object_putp) struct json_object *body = changes_to(NULL, event);
	struct json_object *pod = put_object(body, "involvedObject");
	struct json_object *source = put_object(body, "source");

	put_text(body, "apiVersion", "v1");
	put_text(body, "kind", "Event");
	put_text(member(body, "metadata"), "name", event->name);
	put_text(member(body, "metadata"), "namespace", event->namespace);
	put_text(body, "type", event->reason->type);
	put_text(body, "reason", event->reason->name);
	put_text(body, "firstTimestamp", timestamp_of(event->first_ns).text);
	put_text(body, "reportingComponent", COMPONENT);
	put_text(body, "reportingInstance", exchange->server->node);
	put_text(source, "component", COMPONENT);
	put_text(source, "host", exchange->server->node);

	/* kubectl describe looks for a mirror pod's Events under the UID that the kubelet uses. */
	put_text(pod, "apiVersion", "v1");
	put_text(pod, "kind", "Pod");
	put_text(pod, "namespace", event->namespace);
	put_text(pod, "name", event->pod);
	put_text(pod, "uid", event->pod_uid);
	return request(exchange, "POST", url, body);
}

/* An empty patch reads the Event, with no need for the verb get. */
static int update(struct exchange *exchange, const char *events, const struct queued_event *event)
{
	CLEANUP(json_object_putp) struct json_object *empty = ALLOC_CHECK(json_object_new_object());
	CLEANUP(json_object_putp) struct json_object *stored = NULL, *changes = NULL;
	CLEANUP(freep) char *url = xasprintf("%s/%s", events, event->name);
	int r = request(exchange, "PATCH", url, empty);

	if (r < 0)
		return r;
	stored = json_tokener_parse(exchange->answer);
	changes = changes_to(stored, event);
	return changes ? request(exchange, "PATCH", url, changes) : 0;
}

int api_server_write(struct api_server *server, const struct queued_event *event,
		     struct problem *why)
{
	CLEANUP(freep)
	char *url = xasprintf("%s/api/v1/namespaces/%s/events", server->url, event->namespace);
	struct exchange exchange = { server, ALLOC_CHECK(curl_easy_init()), why };
	int r;

	server->outcome = 0;
	server->retry_after_ns = 0;
	r = set_up(&exchange) ?: create(&exchange, url, event);
	if (r == -ENOENT) /* The namespace is gone. */
		r = -EINVAL;
	if (r == -EEXIST)
		r = update(&exchange, url, event);
	curl_easy_cleanup(exchange.curl);
	return r;
}
