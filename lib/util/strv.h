/* SPDX-License-Identifier: MIT */
/* A growing list of strings. */
#pragma once

#include "lib/util/util.h"

/* The list owns its strings. It starts out zeroed. */
struct strv {
	char **items;
	size_t n;
};

/* These append a copy of a string, or a formatted one. */
int strv_add(struct strv *list, const char *text);
PRINTF(2) int strv_addf(struct strv *list, const char *format, ...);

bool strv_contains(const struct strv *list, const char *text);
bool strv_equal(const struct strv *a, const struct strv *b);
void strv_done(struct strv *list);
