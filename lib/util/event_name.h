/* SPDX-License-Identifier: MIT */
/* Tells which names mean one event, for code that has a name and no encoding. It never aborts. */
#pragma once

/* This is in lower case with underscores, as in "cache_misses". A longer name is cut. */
struct event_name {
	char text[128];
};

/*
 * Reads an event or a modifier, and moves *cursor to the ':', '.', '/' or NUL that ends it. All of
 * libpfm4's spellings of a generic event give the same result.
 */
struct event_name event_name_take(const char **cursor);
