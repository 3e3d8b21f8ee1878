/* SPDX-License-Identifier: MIT */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "cgperf.h"
#include "client/cgperf/recording/siphash.h"
#include "lib/util/arena.h"

/*
 * Replaces each part of a string, between slashes, by 16 hex digits that depend on that part and
 * on a random key alone. So equal parts stay equal in every field, paths keep their hierarchy, no
 * table grows, and nothing can be undone once the key is gone.
 */
struct anonymizer {
	struct siphash_key key;
};

/* Returns 0, or the error of getrandom(). */
MUST_CHECK int anonymizer_init(struct anonymizer *anonymizer);

/*
 * Replaces every string that is not known to be harmless by one in the arena, and drops unknown
 * fields. Frees nothing. Returns 0 or -ENOMEM.
 */
MUST_CHECK int anonymize_message(const struct anonymizer *anonymizer, struct arena *arena,
				 ProtobufCMessage *message);

/* Makes an anonymous copy of a snapshot's reply. Returns 0 or a negative errno. */
MUST_CHECK int anonymize_reply(const struct anonymizer *anonymizer,
			       const struct cgperf_reply *reply, struct cgperf_reply **ret);
