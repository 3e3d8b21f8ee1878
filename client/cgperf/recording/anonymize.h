/* SPDX-License-Identifier: MIT */
/* Hides the names in a snapshot, so that a recording can go into a bug report. */
#pragma once

#include <sodium.h>

#include "lib/util/arena.h"
#include "proto/schema.h"

/*
 * Each part of a string, between slashes, becomes its SipHash under a random key, in hex. So equal
 * parts stay equal in every field, paths keep their hierarchy, and once the key is gone a guess at
 * a name cannot be checked.
 */
struct anonymizer {
	unsigned char key[crypto_shorthash_KEYBYTES];
};

/* Chooses a random key. */
void anonymizer_init(struct anonymizer *anonymizer);

/*
 * Returns a copy of a message, in the arena, in which every string that is not known to be harmless
 * is replaced. Fields that this version does not know are dropped.
 */
void *anonymizer_copy(const struct anonymizer *anonymizer, struct arena *arena,
		      const ProtobufCMessage *message);
