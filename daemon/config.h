/* SPDX-License-Identifier: MIT */
/* The command line, and the configuration that results from it, the file and the defaults. */
#pragma once

#include "daemon/settings.h"

#define CONFIG_DEFAULT_FILE SYSCONFDIR "/cgperfd.conf"

/* The command line is kept so that a reload can apply it again. It borrows from argv. */
struct config_args {
	enum {
		CONFIG_ACTION_RUN,
		CONFIG_ACTION_CHECK,
		CONFIG_ACTION_VERSION,
		CONFIG_ACTION_HELP = 'h', /* which is also its short flag */
	} action;
	const char *config_file; /* NULL for the default one, which need not exist */
	struct strv values[CONFIG_MAX_SETTINGS]; /* those of each setting's flags */
};

/* Parses the command line, but does not check values yet. Returns 0, or -EINVAL and why. */
MUST_CHECK int config_args_parse(int argc, char **argv, struct problem *why,
				 struct config_args *ret);
void config_args_done(struct config_args *args);

void config_print_help(FILE *out);

/* Returns the path of the file that config_load() reads, or NULL if there is none. */
const char *config_args_file(const struct config_args *args);

/* Applies an INI file to an empty config. On failure, why names the path and the line. */
MUST_CHECK int config_file_read(const char *path, struct config *config, struct problem *why);

/* Applies the file, then the flags, then the defaults. Returns 0, or a negative errno and why. */
MUST_CHECK int config_load(const struct config_args *args, struct problem *why, struct config *ret);
