/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/util.h"

struct siphash_key {
	uint64_t words[2];
};

/*
 * SipHash-2-4. Without the key, its results cannot be told from random numbers, so a guess at the
 * input cannot be checked. It is here because none of our libraries exports a keyed hash.
 */
uint64_t siphash(const struct siphash_key *key, const void *data, size_t size);
