/* SPDX-License-Identifier: MIT */
#include <signal.h>
#include <sys/stat.h>

#include "client/cgperf/analysis/analysis.h"
#include "client/cgperf/analysis/svg.h"
#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/tempfile.h"
#include "client/cgperf/incidents.h"
#include "lib/util/parse.h"

struct analyze {
	const char *input, *norms, *svg;
	bool json;
	struct analysis_options options;
	struct charts *charts; /* only with --svg */
};

static bool is_dash(const char *path)
{
	return path && streq(path, "-");
}

static int charts_failed(int error)
{
	if (error == -ENOMEM)
		return cli_fail("out of memory");
	return cli_fail("cannot keep a temporary file in %s: %s; set TMPDIR", tempfile_folder(),
			strerror(-error));
}

static int on_snapshot(const Cgperf__V1__Snapshot *snapshot, void *context)
{
	const struct analyze *analyze = context;
	int r = analyze->charts ? charts_add_snapshot(analyze->charts, snapshot) : 0;

	return r < 0 ? charts_failed(r) : EXIT_SUCCESS;
}

static int on_incident(const Cgperf__V1__Incident *incident, void *context)
{
	const struct analyze *analyze = context;
	int r = analyze->charts ? charts_add_incident(analyze->charts, incident) : 0;

	if (r < 0)
		return cli_fail("out of memory");
	if (!is_dash(analyze->svg) && incident_print(incident, analyze->json) != EXIT_SUCCESS)
		return EXIT_FAILURE;

	/* The input may be live. main() says why a write has failed. */
	return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int check_measure(const struct analyze *analyze, const struct fleet *fleet)
{
	const struct analysis_options *options = &analyze->options;
	struct problem measure;

	problem_format(&measure, "%s/%s", options->cost, options->work);
	if (strcasecmp(fleet_measure(fleet), measure.text) == 0)
		return EXIT_SUCCESS;
	return cli_fail("%s has norms of %s, but --cost and --work give %s", analyze->norms,
			fleet_measure(fleet), measure.text);
}

static int read_norms(const struct analyze *analyze, struct fleet **ret)
{
	/* One byte more than is allowed, for the parser to refuse. */
	const size_t capacity = FLEET_MAX_MIB * BIT(20) + 1;
	const char *path = analyze->norms;
	CLEANUP(fclosep) FILE *file = fopen(path, "re");
	CLEANUP(freep) char *text = file ? malloc(capacity) : NULL;
	size_t size = text ? fread(text, 1, capacity, file) : 0;
	struct problem why;

	if (!text || ferror(file))
		return cli_fail("cannot read %s: %m", path);
	if (fleet_parse(text, size, &why, ret) < 0)
		return cli_fail("%s: %s", path, why.text);
	return check_measure(analyze, *ret);
}

/* With the two names the wrong way round, the picture would take the recording's place. */
static int check_replaceable(const char *path)
{
	CLEANUP(fclosep) FILE *file = NULL;
	char start[8] = "";
	struct stat status;

	if (is_dash(path) || stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
	    status.st_size == 0)
		return EXIT_SUCCESS;
	file = fopen(path, "re");
	if (!file || !fgets(start, sizeof(start), file) || !skip_prefix(start, "<svg"))
		return cli_fail("%s exists and is no SVG, so --svg will not replace it", path);
	return EXIT_SUCCESS;
}

static int draw(const struct analyze *analyze, const char *title)
{
	int r = charts_finish(analyze->charts);
	FILE *out;

	if (r < 0)
		return charts_failed(r);
	if (analyze->charts->n_left_out > 0)
		cli_notice("only the first %d incidents are drawn", CHARTS_MAX);

	out = is_dash(analyze->svg) ? stdout : fopen(analyze->svg, "we");
	if (!out)
		return cli_fail("cannot write %s: %m", analyze->svg);
	r = svg_draw_charts(analyze->charts, title, out);
	if (out != stdout && (ferror(out) | fclose(out)))
		return cli_fail("cannot write %s: %m", analyze->svg);
	return r < 0 ? cli_fail("out of memory") : EXIT_SUCCESS;
}

static void print_summary(const struct analysis_totals *totals)
{
	printf("%ju incident%s in %ju snapshot%s over %s", (uintmax_t)totals->n_incidents,
	       totals->n_incidents == 1 ? "" : "s", (uintmax_t)totals->n_snapshots,
	       totals->n_snapshots == 1 ? "" : "s", format_duration(totals->span_ns).text);
	if (totals->n_closed < totals->n_incidents)
		printf("; %ju had not ended", (uintmax_t)(totals->n_incidents - totals->n_closed));
	puts(".");
}

static int analyze_run(struct analyze *analyze)
{
	CLEANUP(recording_closep) struct recording_reader *reader = NULL;
	CLEANUP(charts_freep) struct charts *charts = NULL;
	CLEANUP(fleet_freep) struct fleet *fleet = NULL;
	struct analysis_options *options = &analyze->options;
	struct analysis_totals totals;
	struct problem why;
	int status, r;

	if ((analyze->svg && check_replaceable(analyze->svg) != EXIT_SUCCESS) ||
	    (analyze->norms && read_norms(analyze, &fleet) != EXIT_SUCCESS))
		return EXIT_FAILURE;
	if (recording_open(is_dash(analyze->input) ? NULL : analyze->input, &why, &reader) < 0)
		return cli_fail("%s", why.text);
	r = analyze->svg ? charts_new(options->cost, options->work, &charts) : 0;
	if (r < 0)
		return charts_failed(r);

	/* Past a limit on file size, have the write fail with its reason. */
	signal(SIGXFSZ, SIG_IGN);
	analyze->charts = charts;
	options->fleet = fleet;
	status = analysis_run(reader, options, &totals);
	if (totals.n_snapshots == 0)
		return status;

	if (!analyze->json && !is_dash(analyze->svg))
		print_summary(&totals);
	if (charts && !ferror(charts->samples))
		status = draw(analyze, basename(recording_name(reader))) ?: status;
	return status;
}

static int check_usage(const struct cli *cli, struct analyze *analyze)
{
	struct analysis_options *options = &analyze->options;

	if (cli->argc - optind > 1)
		return cli_misuse(cli, "give one recording; join several with cat, and give -");
	analyze->input = optind < cli->argc ? cli->argv[optind] : NULL;
	if (!analyze->input && analyze->svg)
		analyze->input = TAKE(analyze->svg, "-");
	if (!analyze->input)
		return cli_misuse(cli, "give a recording, or - for standard input");
	if (analyze->json && is_dash(analyze->svg))
		return cli_misuse(cli, "--json and the picture cannot share standard output");

	if (!*options->cost || !*options->work || strcasecmp(options->cost, options->work) == 0)
		return cli_misuse(cli, "--cost and --work take two different events");
	return EXIT_SUCCESS;
}

static int run(struct cli *cli)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "cost", required_argument, NULL, 'c' },
		{ "work", required_argument, NULL, 'w' },
		{ "fleet-norms", required_argument, NULL, 'n' },
		{ "svg", required_argument, NULL, 's' },
		CLI_COMMON_OPTIONS,
	};
	struct analyze analyze = { .options = { .cost = "cycles",
						.work = "instructions",
						.on_snapshot = on_snapshot,
						.on_incident = on_incident,
						.context = &analyze } };
	int status = EXIT_SUCCESS, code;

	while ((code = cli_next_option(cli, options, true, &status)) != CLI_END) {
		if (code == 'j')
			analyze.json = true;
		else if (code == 'c')
			analyze.options.cost = optarg;
		else if (code == 'w')
			analyze.options.work = optarg;
		else if (code == 'n')
			analyze.norms = optarg;
		else if (code == 's')
			analyze.svg = optarg;
		else
			return status;
	}
	return check_usage(cli, &analyze) ?: analyze_run(&analyze);
}

const struct command command_analyze = {
	"analyze",
	"find who hurt whom in a recording",
	" [OPTION...] RECORDING\n\n"
	"  --json              print each change of an incident, on one line\n"
	"  --cost EVENT        judge efficiency by this event [cycles]\n"
	"  --work EVENT        for each of this one [instructions]\n"
	"  --fleet-norms FILE  also compare each job with its norm across the fleet\n"
	"  --svg FILE          draw each incident into FILE; - is standard output\n\n"
	"A recording comes from cgperf watch -o, and may be gzip; - is standard input.\n"
	"cgperf analyze --svg RECORDING, with no other file, draws to standard output.\n",
	run,
};
