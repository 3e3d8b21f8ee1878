/* SPDX-License-Identifier: MIT */
/* The table of settings, each of which is both a flag and a key in the file. */
#pragma once

#include "daemon/archive/archive.h"
#include "daemon/server/http/address.h"
#include "lib/perf/engine.h"
#include "lib/util/strv.h"

#define CONFIG_MAX_SETTINGS 24

/* The parsed values of all settings. */
struct config {
	const char *socket;
	const char *root;
	const char *host_root;
	const char *mesos_work_dir;
	bool serves_http;
	struct http_address listen;
	struct strv match;
	struct strv events;	   /* the lists, as they were given */
	struct event_list counted; /* the events in them */
	enum engine_kind engine;
	uint64_t interval_ns;
	bool all_cpus;
	struct cpu_mask cpus;
	int log_level;
	bool measures_waits;
	uint32_t budget_ppm; /* 0 for none */
	bool detects;
	struct detection_options detection;
	bool stores_history;
	uint64_t history_interval_ns;
	struct archive_limits history;

	/* These are each setting's values as they were given. The strings above point into them. */
	struct strv given[CONFIG_MAX_SETTINGS];
};

struct setting {
	const char *name;
	const char *placeholder;
	const char *default_value; /* or NULL */
	const char *help;
	/* The value lives as long as the config, and the parser may normalize it in place. */
	int (*parse)(char *value, struct config *config, struct problem *why);
	enum {
		SETTING_REPEATS = 1,
		SETTING_RELOADS = 2,
	} traits;
};

extern const struct setting settings[];
extern const size_t settings_count;

/* Checks a value and applies it. Returns 0, or a negative errno and why. */
MUST_CHECK int setting_apply(const struct setting *setting, const char *value,
			     struct config *config, struct problem *why);

/* Checks the settings that depend on each other. Returns 0, or -EINVAL and why. */
MUST_CHECK int settings_reconcile(struct config *config, struct problem *why);

/* Removes the values that a setting has been given so far. */
void setting_clear(const struct setting *setting, struct config *config);

/* Finds a setting as suggestion_name_matches() compares names, or returns NULL and why. */
const struct setting *setting_find(const char *name, struct problem *why);

void config_done(struct config *config);
