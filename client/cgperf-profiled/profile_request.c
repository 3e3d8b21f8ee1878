/* SPDX-License-Identifier: MIT */
/* Holds the table of a profile request's query parameters, and checks their values. */
#include "client/cgperf-profiled/profile_request.h"

#include <event2/http.h>

#include "lib/util/clock.h"
#include "lib/util/parse.h"

/* This is what pprof's clients expect. */
#define DEFAULT_SECONDS 30

/* Each may take ownership of the value. It returns NULL, or what the value should have been. */
static const char *take_container(struct profile_request *request, char **value)
{
	request->container = TAKE_PTR(*value);
	return NULL;
}

static const char *take_event(struct profile_request *request, char **value)
{
	request->event = TAKE_PTR(*value);
	return NULL;
}

static const char *take_seconds(struct profile_request *request, char **value)
{
	char with_unit[32];

	if (snprintf(with_unit, sizeof(with_unit), "0%ss", *value) >= (int)sizeof(with_unit) ||
	    (*value)[strspn(*value, "0123456789.")] ||
	    parse_duration(with_unit, &request->duration_ns) < 0 || request->duration_ns == 0)
		return "a number above zero";
	return NULL;
}

static const char *take_format(struct profile_request *request, char **value)
{
	char *suffix = strchr(*value, '.');

	request->gzip = suffix && streq(suffix, ".gz");
	if (request->gzip)
		*suffix = '\0';
	request->format = profile_format_named(*value);
	return request->format ? NULL : PROFILE_FORMAT_NAMES ", with or without .gz";
}

static const char *take_unwind(struct profile_request *request, char **value)
{
	request->frame_pointers = streq(*value, "fp");
	return request->frame_pointers || streq(*value, "dwarf") ? NULL : "dwarf or fp";
}

static const struct {
	const char *name;
	const char *(*take)(struct profile_request *request, char **value);
} parameters[] = {
	{ "container", take_container }, { "seconds", take_seconds }, { "format", take_format },
	{ "event", take_event },	 { "unwind", take_unwind },
};

/* `seen` has a bit for each parameter that was already given. */
static int take_parameter(struct profile_request *request, char *text, uint64_t *seen,
			  struct problem *why)
{
	const char *name = strsep(&text, "="), *wanted;
	size_t length, i = 0;
	CLEANUP(freep) char *value = ALLOC_CHECK(evhttp_uridecode(text ?: "", true, &length));

	while (i < ARRAY_SIZE(parameters) && !streq(name, parameters[i].name))
		i++;
	if (i == ARRAY_SIZE(parameters))
		return problem_set(why, -EINVAL,
				   "unknown parameter \"%.100s\": there are container, seconds, "
				   "format, event and unwind",
				   name);
	if (*seen & BIT(i))
		return problem_set(why, -EINVAL, "%s is given twice", name);
	*seen |= BIT(i);

	if (length == 0)
		return problem_set(why, -EINVAL, "%s needs a value", name);
	wanted = strlen(value) == length ? parameters[i].take(request, &value) : "no %00";
	return wanted ? problem_set(why, -EINVAL, "%s takes %s", name, wanted) : 0;
}

int profile_request_parse(const char *query, unsigned max_seconds, struct problem *why,
			  struct profile_request *ret)
{
	CLEANUP(profile_request_done)
	struct profile_request request = {
		.duration_ns = min_u64(DEFAULT_SECONDS, max_seconds) * NS_PER_S,
		.format = profile_format_named("pprof"),
	};
	CLEANUP(freep) char *copy = xstrdup(query);
	uint64_t seen = 0;

	for (char *rest = copy, *text; (text = strsep(&rest, "&"));) {
		int r = *text ? take_parameter(&request, text, &seen, why) : 0;

		if (r < 0)
			return r;
	}

	if (!request.container)
		return problem_set(why, -EINVAL,
				   "name a container, as in ?container=web&seconds=30");
	if (request.duration_ns > max_seconds * NS_PER_S)
		return problem_set(why, -EINVAL, "seconds may be at most %u", max_seconds);

	*ret = TAKE(request, (struct profile_request){});
	return 0;
}

void profile_request_done(struct profile_request *request)
{
	free(TAKE_PTR(request->container));
	free(TAKE_PTR(request->event));
}
