/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"

struct siphash_key {
	uint64_t words[2];
};

/*
 * SipHash-2-4. Without the key, its results cannot be told from random numbers, so a guess at the
 * input cannot be checked. It is here because no library that we link exports a hash with a key of
 * the caller's: zlib has only checksums, which can be undone, and libsystemd's HMAC takes only ids.
 */
uint64_t siphash(const struct siphash_key *key, const void *data, size_t size);
