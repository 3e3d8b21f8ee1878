/* SPDX-License-Identifier: MIT */
#include "daemon/http/http.h"

int http_address_parse(const char *text, struct problem *why, struct http_address *ret)
{
	return problem_set(why, -EINVAL, "this build serves no HTTP");
}

int http_new(struct event_base *base, const struct http_address *address, struct monitor *monitor,
	     struct problem *why, struct http **ret)
{
	return problem_set(why, -EINVAL, "this build serves no HTTP");
}

void http_free(struct http *http)
{
}
