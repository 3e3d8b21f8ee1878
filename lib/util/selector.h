/* SPDX-License-Identifier: MIT */
/*
 * The rule by which a selector chooses containers, as cgperf(1) gives it. For each way in which
 * it can match, the caller offers the containers, until one way has matched any.
 */
#pragma once

#include "lib/util/util.h"

/* The kubelet's name for a pod's sandbox. No container in a pod can have capitals in its name. */
#define SELECTOR_SANDBOX "POD"

/* What is known of a container. All is escaped, and all but the id may be NULL. */
struct selector_subject {
	const char *id, *cgroup, *name, *job;
	const char *label; /* its value for the selector's label_key */
	bool nested;	   /* so its tenant chose the ends of its id, name and job */
};

/*
 * The ways, in their order. Otherwise a container could be named after another's id. The short
 * names are one way, so that calling a container after another's pod or job does not hide that one.
 */
enum selector_way {
	SELECTOR_CGROUP,
	SELECTOR_ID,
	SELECTOR_NAME,
	SELECTOR_LABEL,
	SELECTOR_CGROUP_GLOB,
	SELECTOR_GLOB,
	SELECTOR_ID_PREFIX,
	SELECTOR_SHORT_NAME,
	SELECTOR_N_WAYS,
};

struct selector {
	char *label_key; /* NULL unless it selects by a label */
	bool is_glob;	 /* which can make an offer slow */

	/* In the first three ways, only a container that an index has under the word can match. */
	enum selector_way way;
	const char *word;

	/* The rest is private. */
	char *spellings[2]; /* as our output shows it; and as the kernel has it, or NULL */
	size_t skipped;	    /* the bytes of each before the word */
	unsigned ways_left; /* the bits of the first spelling, and then those of the second */
	const char *first_id;
	bool is_ambiguous;
};

void selector_init(struct selector *selector, const char *typed);
void selector_done(struct selector *selector);

/* Goes to the first or the next way. Returns false if none is left, or this one has matched. */
bool selector_next_way(struct selector *selector);

/* Returns whether it matches. If so, its id must stay valid until the last offer. */
bool selector_offer(struct selector *selector, const struct selector_subject *subject);

/* Returns 0, -ENOENT if nothing is chosen, or -ENOTUNIQ for a prefix of several ids. */
MUST_CHECK int selector_result(const struct selector *selector);

/* Whether a whole cgroup path fits a glob, in which `*` stops at a slash and `\` is plain. */
bool selector_path_fits_glob(const char *path, const char *glob);

/* Returns the length of NAMESPACE/POD in the name of a pod's container, or else 0. Takes NULL. */
size_t selector_pod_length(const char *name);

/* Whether two names, which may be NULL, are those of containers in one pod. */
bool selector_is_same_pod(const char *a, const char *b);

/* Whether a name, which may be NULL, is that of a pod's sandbox. */
bool selector_is_sandbox(const char *name);
