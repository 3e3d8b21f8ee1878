/* SPDX-License-Identifier: MIT */
#pragma once

#include <getopt.h>

#include "cgperf.h"
#include "lib/util/clock.h"
#include "lib/util/util.h"

#define EXIT_USAGE 2

/* Beyond two intervals, how long the daemon may be silent before a subscriber says so. */
#define CLI_PATIENCE_NS (3 * NS_PER_S)

DEFINE_CLEANUP(struct cgperf *, cgperf_close)
DEFINE_CLEANUP(struct cgperf_query *, cgperf_query_free)
DEFINE_CLEANUP(struct cgperf_reply *, cgperf_reply_free)

/* What every subcommand is told. */
struct cli {
	const struct command *command;
	const char *socket;
	int argc;
	char **argv; /* starts with the subcommand's name */
};

struct command {
	const char *name;
	const char *summary;
	const char *usage;	     /* the rest of the synopsis, and the options */
	int (*run)(struct cli *cli); /* returns the exit status */
};

extern const struct command command_stat, command_watch, command_top, command_incidents,
	command_status, command_doctor, command_analyze, command_profile, command_diff;

/* Each subcommand's options end with these. */
#define CLI_COMMON_OPTIONS                                                              \
	{ "socket", required_argument, NULL, 'S' }, { "help", no_argument, NULL, 'h' }, \
	{                                                                               \
	}

#define CLI_END (-1)
#define CLI_EXIT (-2)

/*
 * getopt_long() that deals with the common options and with mistakes. Returns the next option,
 * CLI_END, or CLI_EXIT and an exit status. Operands are refused unless takes_operands is set.
 * An option whose code is 'o' can be given as -o too.
 */
int cli_next_option(struct cli *cli, const struct option *options, bool takes_operands,
		    int *ret_status);

/* Prints a line to standard error. */
PRINTF(1) void cli_notice(const char *format, ...);

/* These do so too, and give EXIT_FAILURE or EXIT_USAGE. */
#define cli_fail(...)                    \
	({                               \
		cli_notice(__VA_ARGS__); \
		EXIT_FAILURE;            \
	})
PRINTF(2) int cli_misuse(const struct cli *cli, const char *format, ...);

/* Take the values of --fields, and of options that must be above zero. Each returns an exit status.
 */
int cli_add_fields(const struct cli *cli, struct cgperf_query *query, char *list);
int cli_parse_number(const struct cli *cli, const char *option, const char *text, uint64_t max,
		     uint64_t *ret);
int cli_parse_duration(const struct cli *cli, const char *option, const char *text,
		       uint64_t *ret_ns);

/* Adds the operands. Returns an exit status. */
int cli_add_selectors(const struct cli *cli, struct cgperf_query *query);

/* Says which selectors matched nothing, and returns EXIT_FAILURE if there are any. */
int cli_report_unmatched(const struct cgperf_record *snapshot);

/* Connects, or says why not. Returns an exit status. */
int cli_connect(const struct cli *cli, struct cgperf **ret);

/* What to do about an error of cgperf_connect(). */
const char *cli_connect_remedy(int error);

/* Asks for a snapshot, or without a query for the status. Returns an exit status. */
int cli_ask(const struct cli *cli, const struct cgperf_query *query, struct cgperf_reply **ret);

int cli_print_json(const struct cgperf_record *record);

/* A string field, or the fallback. */
const char *cli_string(const struct cgperf_record *record, const char *field, const char *fallback);

/* The terminal's width or $COLUMNS; 0 if there is no limit. */
size_t cli_columns(void);

/* Prints text after a lead of its own, broken at spaces to fit and indented like the lead. */
void cli_print_wrapped(const char *lead, const char *text);
