/* SPDX-License-Identifier: MIT */
/* A growing list of strings. */
#pragma once

#include "lib/util/alloc.h"

/* The list owns its strings. It starts out zeroed. */
struct strv {
	char **items;
	size_t n;
};

/* Appends a string from malloc(), and takes it over. The macros append a copy, or format one. */
void strv_push(struct strv *list, char *text);
#define strv_add(list, text) strv_push(list, xstrdup(text))
#define strv_addf(list, ...) strv_push(list, xasprintf(__VA_ARGS__))

bool strv_contains(const struct strv *list, const char *text);
bool strv_equal(const struct strv *a, const struct strv *b);
void strv_done(struct strv *list);
