/* SPDX-License-Identifier: MIT */
/* uthash's hash tables and utlist's linked lists, set up to abort when memory runs out. */
#pragma once

#include "lib/util/alloc.h"

#define uthash_fatal(message) alloc_fail()
#include <uthash.h>
#include <utlist.h>
