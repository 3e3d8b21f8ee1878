/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/server/http/address.h"
#include "lib/perf/engine.h"
#include "lib/util/strv.h"

/* What the settings come to. */
struct config {
	const char *socket;
	const char *state_dir;
	const char *root;
	const char *host_root;
	const char *mesos_work_dir;
	bool serves_http;
	struct http_address listen;
	struct strv match;
	struct strv events;
	enum engine_kind engine;
	uint64_t interval_ns;
	bool all_cpus;
	struct cpu_mask cpus;
	int log_level;
	bool detects;
	uint64_t detect_interval_ns;
	const char *cost, *work; /* both NULL unless one is given */
	const char *fleet_norms; /* or NULL */

	/* Each setting's values as they were given. The strings above point into them. */
	struct strv given[24];
};

/* A flag of this name and a key in the file. */
struct setting {
	const char *name;
	const char *placeholder;
	const char *fallback; /* or NULL */
	const char *help;
	/* The value lives as long as config, and may be tidied. Returns 0, or a negative errno and
	 * why. */
	int (*parse)(char *value, struct config *config, struct problem *why);
	enum {
		SETTING_REPEATS = 1,
		SETTING_RELOADS = 2,
	} traits;
};

extern const struct setting settings[];
extern const size_t n_settings;

/* Checks a value and applies it. Returns 0, or a negative errno and why. */
MUST_CHECK int setting_apply(const struct setting *setting, const char *value,
			     struct config *config, struct problem *why);

/* Checks the settings that bear on each other. Returns 0, or -EINVAL and why. */
MUST_CHECK int settings_reconcile(struct config *config, struct problem *why);

/* Takes back the values of one that repeats. */
void setting_clear(const struct setting *setting, struct config *config);

/* Finds a setting as name_matches() does. Returns NULL and why if none. */
const struct setting *setting_find(const char *name, struct problem *why);

void config_done(struct config *config);
