/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/settings.h"

#define DEFAULT_CONFIG_FILE SYSCONFDIR "/cgperfd.conf"

/* The command line, kept so that a reload can apply it again. It borrows from argv. */
struct command_line {
	enum {
		COMMAND_RUN,
		COMMAND_CHECK_CONFIG,
		COMMAND_HELP,
		COMMAND_VERSION,
	} command;
	const char *config_file; /* NULL for the default one, which need not exist */
	struct flag {
		const struct setting *setting;
		const char *value;
	} * flags;
	size_t n_flags;
};

/* Checks the form, but not yet the values. Returns 0, or a negative errno and why. */
MUST_CHECK int command_line_parse(int argc, char **argv, struct problem *why,
				  struct command_line *ret);
void command_line_done(struct command_line *line);
void command_line_print_help(FILE *out);

/* The file that config_load() reads, or NULL. */
const char *command_line_file(const struct command_line *line);

/* The file, then flags over it, then defaults for the rest. Returns 0, or a negative errno and why.
 */
MUST_CHECK int config_load(const struct command_line *line, struct problem *why,
			   struct config *ret);
