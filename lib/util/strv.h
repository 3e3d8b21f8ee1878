/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"

/* A list that owns its strings. Starts out zeroed. */
struct strv {
	char **items;
	size_t n;
};

/* Each appends one string. Aborts without memory. */
int strv_add(struct strv *list, const char *text);
PRINTF(2) int strv_addf(struct strv *list, const char *format, ...);

bool strv_contains(const struct strv *list, const char *text);
bool strv_equal(const struct strv *a, const struct strv *b);
void strv_done(struct strv *list);
