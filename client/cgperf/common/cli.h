/* SPDX-License-Identifier: MIT */
/*
 * What all subcommands share: parsing options, talking to the daemon, and printing. A function that
 * returns an int gives an exit status, unless its comment says otherwise, and has reported a
 * failure.
 */
#pragma once

#include <err.h>

#include "client/cgperf/common/snapshot.h"
#include "client/libcgperf/internal.h"
#include "lib/util/alloc.h"
#include "lib/util/strv.h"

#define EXIT_USAGE 2
/* This ends a subcommand as a failure would, but main() turns it into EXIT_SUCCESS. */
#define EXIT_AFTER_HELP (-1)

/* How long past two intervals the daemon may be silent before a subscriber reports it. */
#define CLI_SILENCE_NS (3 * NS_PER_S)
/* A new subscription waits as long for its first answer as the library does for a request. */
#define CLI_ANSWER_TIMEOUT_S 30
/* A daemon that restarts is back within a moment, so each try to reconnect is brief. */
#define CLI_RECONNECT_PAUSE_NS (250 * NS_PER_MS)
#define CLI_RECONNECT_TIMEOUT_MS 2000

/* The command line, as a subcommand gets it. */
struct cli {
	const struct cli_command *command;
	const char *socket;
	struct cgperf_query *query; /* starts out empty, for the options to add to */
	char **args; /* the name and all that follows; after cli_parse(), only the operands */
	int n_args;
};

struct cli_command {
	const char *name;
	const char *summary;
	const char *operands; /* as the synopsis shows them, or NULL if it takes none */
	const char *notes;    /* the end of --help, with the examples */
	int (*run)(struct cli *cli);
};

extern const struct cli_command command_stat, command_why, command_watch, command_top,
	command_incidents, command_probe, command_check, command_status, command_doctor,
	command_analyze, command_profile, command_diff;

/* An option, its line in --help, and one of five ways to take it. */
struct cli_option {
	const char *name;
	const char *value_name; /* NULL if it takes no value */
	const char *help;

	bool *flag;
	const char **text;
	uint64_t *duration_ns; /* above zero */
	uint64_t *number, max; /* from 1 to max */
	bool only_once;	       /* for a number */
	int (*parse)(const struct cli *cli, const char *value, void *context);
	void *context;
};

/*
 * Takes the options in order, from a table that ends with an empty entry. It adds --socket and
 * --help, and -o for an option called "output".
 */
int cli_parse(struct cli *cli, const struct cli_option *options);

/* The option --fields, which adds to the query. */
extern const struct cli_option cli_fields_option;

/* Adds the operands to the query, as its selectors. */
void cli_add_selectors(const struct cli *cli);

/* Each prints a line to standard error. cli_fail() gives EXIT_FAILURE, cli_misuse() EXIT_USAGE. */
#define cli_notice(...) (fflush(stdout), warnx(__VA_ARGS__))
#define cli_fail(...) (cli_notice(__VA_ARGS__), EXIT_FAILURE)
PRINTF(2) int cli_misuse(const struct cli *cli, const char *format, ...);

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

/* Frees a reply but for its snapshot, which it returns for snapshot_free(). */
Cgperf__V1__Snapshot *cli_take_snapshot(struct cgperf_reply *reply);

/* Writes out standard output. A failure is reported only once. */
int cli_flush(void);

void cli_print_json(const ProtobufCMessage *message);

/* Prints an incident as a line of JSON, or as a sentence after its local time and its state. */
void cli_print_incident(const Cgperf__V1__Incident *incident, bool json);

/* Returns $COLUMNS or the terminal's width, or 0 if there is no limit. */
size_t cli_columns(void);

/* Prints a heading in a margin, and beside it text that is broken at spaces to fit the terminal. */
#define cli_print_wrapped(margin, heading, ...) \
	cli_print_paragraph(margin, heading, xasprintf(__VA_ARGS__))
/* Does the same for text from malloc(), which it takes over. */
void cli_print_paragraph(size_t margin, const char *heading, char *text);
