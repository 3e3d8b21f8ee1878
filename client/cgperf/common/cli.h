/* SPDX-License-Identifier: MIT */
/*
 * What all subcommands share: parsing options, talking to the daemon, and printing. A function that
 * returns an int gives an exit status, unless its comment says otherwise, and has reported a
 * failure.
 */
#pragma once

#include <getopt.h>

#include "client/cgperf/common/snapshot.h"
#include "client/cgperf/recording/backfill.h"
#include "client/libcgperf/internal.h"
#include "lib/util/alloc.h"

#define EXIT_USAGE 2

/* How long past two intervals the daemon may be silent before a subscriber reports it. */
#define CLI_SILENCE_NS (3 * NS_PER_S)
/* A new subscription waits as long for its first answer as the library does for a request. */
#define CLI_ANSWER_TIMEOUT_S 30
/* A daemon that restarts is back within a moment, so each try to reconnect is brief. */
#define CLI_RECONNECT_PAUSE_NS (250 * NS_PER_MS)
#define CLI_RECONNECT_TIMEOUT_MS 2000

DEFINE_CLEANUP(struct cgperf *, cgperf_close)
DEFINE_CLEANUP(struct cgperf_query *, cgperf_query_free)

/* The command line, as a subcommand gets it. */
struct cli {
	const struct cli_command *command;
	const char *socket;
	int argc;
	char **argv; /* starts with the subcommand's name */
};

struct cli_command {
	const char *name;
	const char *summary;
	const char *usage; /* the rest of the synopsis, the options and the examples */
	int (*run)(struct cli *cli);
};

extern const struct cli_command command_stat, command_watch, command_top, command_incidents,
	command_status, command_doctor, command_analyze, command_profile, command_diff;

/* Each subcommand's options end with these. */
#define CLI_COMMON_OPTIONS                                                              \
	{ "socket", required_argument, NULL, 'S' }, { "help", no_argument, NULL, 'h' }, \
	{                                                                               \
	}

#define CLI_END (-1)
#define CLI_EXIT (-2)

/*
 * Wraps getopt_long(), and handles the common options and mistakes. Returns the next option's code,
 * CLI_END, or CLI_EXIT and an exit status. Operands are refused unless takes_operands is set.
 * An option whose code is 'o' can also be given as -o.
 */
int cli_next_option(struct cli *cli, const struct option *options, bool takes_operands,
		    int *ret_status);

/* Each prints a line to standard error. cli_fail() gives EXIT_FAILURE, cli_misuse() EXIT_USAGE. */
PRINTF(1) void cli_notice(const char *format, ...);
#define cli_fail(...) (cli_notice(__VA_ARGS__), EXIT_FAILURE)
PRINTF(2) int cli_misuse(const struct cli *cli, const char *format, ...);

/* These parse an option's value, which must be above zero. */
int cli_parse_number(const struct cli *cli, const char *option, const char *text, uint64_t max,
		     uint64_t *ret);
int cli_parse_duration(const struct cli *cli, const char *option, const char *text,
		       uint64_t *ret_ns);

/* These make a query, add the value of --fields to it, and add the operands as its selectors. */
struct cgperf_query *cli_new_query(void);
int cli_add_fields(const struct cli *cli, struct cgperf_query *query, char *list);
void cli_add_selectors(const struct cli *cli, struct cgperf_query *query);

int cli_connect(const struct cli *cli, struct cgperf **ret);

/* Returns advice on an error of cgperf_connect(). */
const char *cli_connect_remedy(int error);

/* Tells whether an error ended a subscription for a reason that a new one would not meet. */
static inline bool cli_is_worth_retrying(int error)
{
	return error != -EINVAL && error != -EOPNOTSUPP && error != -EPROTO;
}

/* Asks the daemon for a snapshot or, if the query is NULL, for its status. */
int cli_ask(const struct cli *cli, const struct cgperf_query *query, struct cgperf_reply **ret);

/* Frees a reply but for its snapshot, which it backfills and returns for snapshot_free(). */
Cgperf__V1__Snapshot *cli_take_snapshot(struct cgperf_reply *reply, struct backfill *backfill);

void cli_print_json(const ProtobufCMessage *message);

/* Prints an incident as a line of JSON, or as a sentence after its local time and its state. */
void cli_print_incident(const Cgperf__V1__Incident *incident, bool json);

/* Returns $COLUMNS or the terminal's width, or 0 if there is no limit. */
size_t cli_columns(void);

/* Prints a heading in a margin, and beside it text that is broken at spaces to fit the terminal. */
PRINTF(3) void cli_print_wrapped(int margin, const char *heading, const char *format, ...);
