/* SPDX-License-Identifier: MIT */
#pragma once

/*
 * uthash and utlist, set up so that running out of memory does not end the process: after
 * HASH_ADD, an element that could not be added has a NULL table.
 */
#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

#define HASH_ADDED(handle) ((handle).tbl != NULL)
