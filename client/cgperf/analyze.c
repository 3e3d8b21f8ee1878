/* SPDX-License-Identifier: MIT */
/* cgperf analyze: checks the options and files, runs the analysis, and writes the picture. */
#include <signal.h>

#include "client/cgperf/analysis/analysis.h"
#include "client/cgperf/archive/span.h"
#include "client/cgperf/common/tempfile.h"
#include "client/cgperf/common/time_option.h"
#include "client/cgperf/overwrite.h"
#include "client/cgperf/recording/writer.h"
#include "lib/detector/measure.h"

static bool is_dash(const char *path)
{
	return path && streq(path, "-");
}

static int tempfile_failed(int error)
{
	return cli_fail("cannot keep a temporary file in %s: %s; set TMPDIR", tempfile_folder(),
			strerror(-error));
}

static int read_fleet(const char *path, struct fleet **ret)
{
	/* This is one byte more than is allowed, for the parser to refuse. */
	const size_t capacity = FLEET_MAX_MIB * BIT(20) + 1;
	CLEANUP(freep) char *text = xmalloc(capacity);
	CLEANUP(fclosep) FILE *file = fopen(path, "re");
	size_t size = file ? fread(text, 1, capacity, file) : 0;
	struct problem why;

	if (!file || ferror(file))
		return cli_fail("cannot read %s: %m", path);
	return fleet_parse(text, size, &why, ret) < 0 ? cli_fail("%s: %s", path, why.text) :
							EXIT_SUCCESS;
}

/* If the user swapped the two file names, the picture would replace the recording. */
static int check_replaceable(const char *svg, const char *input, const char *fleet_path)
{
	struct problem why;

	return overwrite_check(svg, OVERWRITE_PICTURE, (const char *[]){ input, fleet_path }, 2,
			       &why) < 0 ?
		       cli_fail("%s", why.text) :
		       EXIT_SUCCESS;
}

static int draw(struct charts *charts, const char *path, const char *title)
{
	int r = charts_finish(charts);
	FILE *out;

	if (r < 0)
		return tempfile_failed(r);
	if (charts->n_left_out > 0)
		cli_notice("only the first %d incidents are drawn", CHARTS_MAX);

	out = is_dash(path) ? stdout : fopen(path, "we");
	if (out)
		charts_draw_svg(charts, title, out);
	if (!out || (out != stdout && (ferror(out) | fclose(out))))
		return cli_fail("cannot write %s: %m", path);
	return EXIT_SUCCESS;
}

static int open_recording(const char *input, struct recording_reader **ret)
{
	struct problem why;

	return recording_open(is_dash(input) ? NULL : input, &why, ret) < 0 ?
		       cli_fail("%s", why.text) :
		       EXIT_SUCCESS;
}

/* Exports the span to a temporary recording, and opens that. */
static int open_history(const struct cli *cli, struct span *span, struct recording_reader **ret)
{
	CLEANUP(recording_finishp) struct recording_writer *writer = NULL;
	CLEANUP(fclosep) FILE *file = tempfile_open();
	CLEANUP(freep) char *path = xasprintf("/proc/self/fd/%d", file ? fileno(file) : -1);
	int error = file ? recording_create(path, 0, &writer) : last_error();
	int r = span_open(span, cli->socket);
	Cgperf__V1__Snapshot *snapshot;

	while (r >= 0 && error == 0 && (r = span_next(span, &snapshot)) > 0)
		error = recording_write(writer, snapshot);
	if (error < 0)
		return tempfile_failed(error);
	if (catalog_report(&span->catalog, r) || open_recording(path, ret))
		return EXIT_FAILURE;
	recording_set_name(*ret, "history");
	return EXIT_SUCCESS;
}

static int analyze(struct recording_reader *reader, const char *svg,
		   struct analysis_options options)
{
	CLEANUP(charts_done) struct charts charts = { .cost = options.cost, .work = options.work };
	CLEANUP(fleet_freep) struct fleet *fleet = NULL;
	int status;

	if (options.fleet_path && read_fleet(options.fleet_path, &fleet))
		return EXIT_FAILURE;
	if (svg && !(charts.samples = tempfile_open()))
		return tempfile_failed(last_error());
	options.charts = svg ? &charts : NULL;
	options.fleet = fleet;
	options.quiet = is_dash(svg);

	status = analysis_run(reader, &options);
	if (charts.n_snapshots > 0)
		status = draw(&charts, svg, basename(recording_name(reader))) ?: status;
	return status;
}

static bool are_two_events(const char *cost, const char *work)
{
	return *cost && *work && !measure_names_equal(cost, work);
}

static int run(struct cli *cli)
{
	CLEANUP(recording_closep) struct recording_reader *reader = NULL;
	CLEANUP(span_done) struct span span = {};
	struct analysis_options chosen = {};
	const char *svg = NULL;
	const struct cli_option options[] = {
		{ "json", NULL, "print each change of an incident, on one line",
		  .flag = &chosen.json },
		{ "cost", "EVENT", "the event that is the cost of the work [cycles]",
		  .text = &chosen.cost },
		{ "work", "EVENT", "the event that is a unit of work [instructions]",
		  .text = &chosen.work },
		{ "fleet-norms", "FILE", "also compare each job with its norm across the fleet",
		  .text = &chosen.fleet_path },
		{ "svg", "FILE", "draw each incident into FILE; - is standard output",
		  .text = &svg },
		{ "since", "TIME",
		  "read the stored history from then, as 03:00, or 10m for so long ago",
		  .parse = time_option_take, &span.since_ns },
		{ "until", "TIME", "and up to then [its end]", .parse = time_option_take,
		  &span.until_ns },
		{},
	};
	int status = cli_parse(cli, options) ?:
			     time_option_check_span(cli, &span.since_ns, &span.until_ns);

	if (status != EXIT_SUCCESS)
		return status;

	/* In `analyze --svg RECORDING`, the option's value is the input. */
	const char *input = cli->n_args > 0 ? cli->args[0] : span.until_ns ? NULL : TAKE(svg, "-");
	if (cli->n_args > 1)
		return cli_misuse(cli, "give one recording; join several with cat, and give -");
	if (!input == !span.until_ns)
		return cli_misuse(cli,
				  "give a recording, or - for standard input; or else --since");
	if (chosen.json && is_dash(svg))
		return cli_misuse(cli, "--json and the picture cannot share standard output");
	if (!are_two_events(chosen.cost ?: "cycles", chosen.work ?: "instructions"))
		return cli_misuse(cli, "--cost and --work take two different events");

	if (svg && check_replaceable(svg, input, chosen.fleet_path))
		return EXIT_FAILURE;

	/* Past a limit on file size, a write should fail with its reason. */
	signal(SIGXFSZ, SIG_IGN);
	status = input ? open_recording(input, &reader) : open_history(cli, &span, &reader);
	return status ?: analyze(reader, svg, chosen);
}

const struct cli_command command_analyze = {
	.name = "analyze",
	.summary = "find the incidents in a recording, or in the history",
	.operands = "[RECORDING]",
	.notes = "A recording comes from cgperf watch -o, and may be gzip; - is standard input.\n"
		 "cgperf analyze --svg RECORDING, with no other file, draws to standard output.\n\n"
		 "Examples:\n"
		 "  cgperf analyze night.jsonl.gz\n"
		 "  cgperf analyze --since 02:30 --until 03:30 --svg page.svg\n"
		 "  cgperf analyze --svg night.svg --fleet-norms norms.csv night.jsonl.gz\n",
	.run = run,
};
