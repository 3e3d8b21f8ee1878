/* SPDX-License-Identifier: MIT */
/*
 * The rule by which a selector chooses containers, as cgperf(1) gives it. The caller offers one
 * container after another, and keeps those that match in the best way so far.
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

struct selector {
	char *label_key;  /* NULL unless it selects by a label */
	const char *word; /* the id, cgroup or name that an exact match has */
	bool is_glob;	  /* which can make an offer slow */

	/* The rest is private. */
	char *spellings[2]; /* as our output shows it; and as the kernel has it, or NULL */
	size_t skipped;	    /* the bytes of each before the word */
	unsigned ways, best_rank;
	const char *best_id;
	bool is_ambiguous;
};

enum selector_match {
	SELECTOR_WORSE,	 /* or no match at all */
	SELECTOR_EQUAL,	 /* it is chosen too */
	SELECTOR_BETTER, /* it is chosen instead of all before */
};

void selector_init(struct selector *selector, const char *typed);
void selector_done(struct selector *selector);

/* The id of a container that is chosen must stay valid until the last offer. */
enum selector_match selector_offer(struct selector *selector,
				   const struct selector_subject *subject);

/*
 * For a caller with an index. This takes only a container whose id, cgroup or name is the word.
 * Once all those have been offered, the others need be only if selector_needs_all() says so.
 */
enum selector_match selector_offer_exact(struct selector *selector,
					 const struct selector_subject *subject);
bool selector_needs_all(const struct selector *selector);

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
