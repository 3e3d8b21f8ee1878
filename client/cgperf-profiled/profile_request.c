/* SPDX-License-Identifier: MIT */
/* Splits a profile request's query into its parameters, and checks their values. */
#include "client/cgperf-profiled/profile_request.h"

#include <event2/http.h>

#include "lib/util/clock.h"
#include "lib/util/parse.h"

/* This is what pprof's clients expect. */
#define DEFAULT_SECONDS 30

static int take_parameter(struct profile_request *request, char *text, struct problem *why)
{
	const char *name = strsep(&text, "=");
	char **value = streq(name, "container") ? &request->container :
		       streq(name, "event")	? &request->event :
		       streq(name, "seconds")	? &request->seconds :
		       streq(name, "format")	? &request->format_name :
		       streq(name, "unwind")	? &request->unwind :
						  NULL;
	size_t length;

	if (!value)
		return problem_set(why, -EINVAL,
				   "unknown parameter \"%.100s\": there are container, seconds, "
				   "format, event and unwind",
				   name);
	if (*value)
		return problem_set(why, -EINVAL, "%s is given twice", name);

	*value = ALLOC_CHECK(evhttp_uridecode(text ?: "", true, &length));
	if (length == 0)
		return problem_set(why, -EINVAL, "%s needs a value", name);
	return strlen(*value) < length ? problem_set(why, -EINVAL, "%s takes no %%00", name) : 0;
}

static bool parse_seconds(const char *text, uint64_t *ret_ns)
{
	CLEANUP(freep) char *with_unit = xasprintf("0%ss", text);

	return !text[strspn(text, "0123456789.")] && parse_duration(with_unit, ret_ns) == 0 &&
	       *ret_ns > 0;
}

static int parse_values(struct profile_request *request, unsigned max_seconds, struct problem *why)
{
	char *suffix = request->format_name ? strchr(request->format_name, '.') : NULL;

	request->duration_ns = min_u64(DEFAULT_SECONDS, max_seconds) * NS_PER_S;
	if (request->seconds && !parse_seconds(request->seconds, &request->duration_ns))
		return problem_set(why, -EINVAL, "seconds takes a number above zero");

	request->gzip = suffix && streq(suffix, ".gz");
	if (request->gzip)
		*suffix = '\0';
	request->format = profile_format_named(request->format_name ?: "pprof");
	if (!request->format)
		return problem_set(why, -EINVAL,
				   "format takes " PROFILE_FORMAT_NAMES ", with or without .gz");

	request->frame_pointers = request->unwind && !streq(request->unwind, "dwarf");
	if (request->frame_pointers && !streq(request->unwind, "fp"))
		return problem_set(why, -EINVAL, "unwind takes dwarf or fp");

	if (!request->container)
		return problem_set(why, -EINVAL,
				   "name a container, as in ?container=web&seconds=30");
	if (request->duration_ns > max_seconds * NS_PER_S)
		return problem_set(why, -EINVAL, "seconds may be at most %u", max_seconds);
	return 0;
}

int profile_request_parse(const char *query, unsigned max_seconds, struct problem *why,
			  struct profile_request *ret)
{
	CLEANUP(profile_request_done) struct profile_request request = {};
	CLEANUP(freep) char *copy = xstrdup(query);

	for (char *rest = copy, *text; (text = strsep(&rest, "&"));)
		if (*text && take_parameter(&request, text, why) < 0)
			return -EINVAL;
	if (parse_values(&request, max_seconds, why) < 0)
		return -EINVAL;

	*ret = TAKE(request, (struct profile_request){});
	return 0;
}

void profile_request_done(struct profile_request *request)
{
	free(request->container);
	free(request->event);
	free(request->seconds);
	free(request->format_name);
	free(request->unwind);
}
