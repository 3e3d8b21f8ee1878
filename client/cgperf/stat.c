/* SPDX-License-Identifier: MIT */
/* cgperf stat: gets one snapshot, orders it as top would, and prints it in the chosen format. */
#include "client/cgperf/archive/moment.h"
#include "client/cgperf/archive/selectors.h"
#include "client/cgperf/archive/usage_growth.h"
#include "client/cgperf/common/cli_table.h"
#include "client/cgperf/common/human.h"
#include "client/cgperf/common/time_option.h"
#include "client/cgperf/top/listing.h"
#include "lib/util/parse.h"
#include "proto/mesos.h"

static void print_table(const Cgperf__V1__Snapshot *snapshot, const struct cli_table_style *style)
{
	if (snapshot->n_containers == 0 && snapshot->n_unmatched > 0)
		return;
	cli_table_print(snapshot, style);
	if (snapshot->n_containers == 0)
		cli_print_wrapped(
			0, "",
			"No containers were found. The daemon's --match makes any cgroup one.");
}

static void print_json(const Cgperf__V1__Snapshot *snapshot)
{
	cli_print_json(&snapshot->base);
}

static void print_mesos(const Cgperf__V1__Snapshot *snapshot)
{
	CLEANUP(freep) char *json = NULL;

	if (mesos_json(snapshot, &json) < 0)
		alloc_fail();
	puts(json);
}

static void print_mesos_protobuf(const Cgperf__V1__Snapshot *snapshot)
{
	CLEANUP(freep) void *bytes = NULL;
	size_t size;

	if (mesos_protobuf(snapshot, &bytes, &size) < 0)
		alloc_fail();
	if (size > 0)
		fwrite(bytes, 1, size, stdout);
}

static const struct stat_format {
	const char *name;
	void (*print)(const Cgperf__V1__Snapshot *snapshot); /* NULL for the table */
	bool is_binary;
	bool is_mesos; /* It has no place for groups, or for the growth of totals. */
} formats[] = {
	{ "table" },
	{ "json", print_json },
	{ "mesos", print_mesos, .is_mesos = true },
	{ "mesos-pb", print_mesos_protobuf, .is_binary = true, .is_mesos = true },
};

struct stat_state {
	const struct cli *cli;
	const struct stat_format *format;
	uint64_t window_ns, at_ns; /* 0 unless they were given */
	struct view view;	   /* Its settings have no sort unless one was given. */

	const Cgperf__V1__Snapshot *snapshot; /* to print, which borrows from all that follows */
	struct cli_table_style style;
	struct cgperf_reply *first, *second;
	struct usage_growth_start start;
	struct catalog catalog;
	struct playback playback;
	struct model *model;
	struct arena arena;
};

static void stat_done(struct stat_state *stat)
{
	view_done(&stat->view);
	strv_done(&stat->style.notes);
	cgperf_reply_free(stat->first);
	cgperf_reply_free(stat->second);
	usage_growth_start_done(&stat->start);
	playback_done(&stat->playback);
	catalog_done(&stat->catalog);
	model_free(stat->model);
	arena_done(&stat->arena);
}

/* Takes --format, or --json, which has no value. */
static int choose_format(const struct cli *cli, const char *value, void *context)
{
	const struct stat_format **chosen = context;
	const char *name = value ?: "json";

	if (*chosen && !streq((*chosen)->name, name))
		return cli_misuse(cli, "choose either %s or %s", (*chosen)->name, name);
	for (*chosen = formats; *chosen < formats + ARRAY_SIZE(formats); ++*chosen)
		if (streq(name, (*chosen)->name))
			return EXIT_SUCCESS;
	return cli_misuse(cli, "unknown format \"%s\": choose table, json, mesos or mesos-pb",
			  name);
}

/* Also takes a list with commas, as `pgrep -d,` prints it. */
static int add_pids(const struct cli *cli, const char *list, void *unused)
{
	const char *rest = list;
	uint64_t pid;

	do {
		if (parse_digits(&rest, &pid) < 0 || pid == 0 || pid > INT32_MAX ||
		    (*rest && *rest != ','))
			return cli_misuse(cli, "--pid takes process ids, not \"%s\"", list);
		if (cgperf_query_add_pid(cli->query, pid) < 0)
			alloc_fail();
	} while (*rest++);
	return EXIT_SUCCESS;
}

static int report_unmatched(const Cgperf__V1__Snapshot *snapshot, bool are_pids)
{
	for (size_t i = 0; i < snapshot->n_unmatched; i++) {
		const char *selector = snapshot->unmatched[i];

		if (are_pids)
			cli_notice("the daemon sees no process %s", selector);
		else if (strv_contains(&(struct strv){ snapshot->ambiguous, snapshot->n_ambiguous },
				       selector))
			cli_notice("\"%s\" begins more than one id; give more digits", selector);
		else
			cli_notice("no container matches \"%s\"", selector);
	}
	return snapshot->n_unmatched > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool names_field(const struct stat_state *stat, Cgperf__V1__SnapshotRequest__Field field)
{
	const Cgperf__V1__SnapshotRequest *request = &stat->cli->query->request;

	for (size_t i = 0; i < request->n_fields; i++)
		if (request->fields[i] == field)
			return true;
	return false;
}

static bool has_growth(const struct stat_state *stat)
{
	const Cgperf__V1__SnapshotRequest *request = &stat->cli->query->request;

	return stat->window_ns && !stat->format->is_mesos && request->n_pids == 0 &&
	       (request->n_fields == 0 || names_field(stat, FIELD(CPU)) ||
		names_field(stat, FIELD(IO)) || names_field(stat, FIELD(PRESSURE)));
}

/* Programs that read JSON get their answer at once, unless they ask for what may need a wait. */
static bool is_worth_waiting(struct stat_state *stat)
{
	const Cgperf__V1__Snapshot *blank =
		usage_growth_add(stat->snapshot, NULL, false, &stat->arena);
	struct column columns[COLUMN_MAX];

	for (size_t i = column_list(blank, columns, ARRAY_SIZE(columns)); i-- > 0;)
		if (columns[i].is_rate &&
		    strcasecmp(columns[i].title, stat->view.settings.sort) == 0)
			return true;
	return names_field(stat, FIELD(PRESSURE)) ||
	       (!stat->format->print && cli_table_rates(blank, &stat->style).text[0]);
}

static int fetch_live(struct stat_state *stat)
{
	uint64_t wait_ns;

	if (cli_ask(stat->cli, stat->cli->query, &stat->first) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	stat->snapshot = stat->first->response->snapshot;
	if (!has_growth(stat))
		return EXIT_SUCCESS;

	wait_ns = usage_growth_start_choose(&stat->start, stat->cli->socket, stat->snapshot,
					    stat->window_ns, is_worth_waiting(stat));
	if (wait_ns > 0) {
		usage_growth_wait(wait_ns);
		if (cli_ask(stat->cli, stat->cli->query, &stat->second) != EXIT_SUCCESS)
			return EXIT_FAILURE;
		stat->snapshot = stat->second->response->snapshot;
	}
	stat->snapshot = usage_growth_add(stat->snapshot, stat->start.snapshot,
					  stat->start.is_stored, &stat->arena);
	return EXIT_SUCCESS;
}

static int fetch_past(struct stat_state *stat)
{
	struct playback *playback = &stat->playback;

	playback->catalog = &stat->catalog;
	if (catalog_report(&stat->catalog,
			   catalog_init(&stat->catalog, stat->cli->socket) ?:
				   moment_find(playback, stat->at_ns, stat->window_ns)))
		return EXIT_FAILURE;
	stat->snapshot = selectors_apply(&stat->cli->query->request,
					 playback_snapshot(playback, &stat->arena), &stat->arena);
	if (!has_growth(stat))
		return EXIT_SUCCESS;
	if (playback->window_start_ns)
		usage_growth_start_find(&stat->start, stat->cli->socket, playback->window_start_ns);
	stat->snapshot = usage_growth_add(stat->snapshot, stat->start.snapshot,
					  stat->start.is_stored, &stat->arena);
	return EXIT_SUCCESS;
}

/* Groups and sorts the containers. */
static void arrange(struct stat_state *stat)
{
	struct view *view = &stat->view;

	if (!view->settings.sort[0])
		strcpy(view->settings.sort, VIEW_DEFAULT_SORT);
	stat->model = model_new();
	if (!stat->at_ns)
		model_leave_exited_ungrouped(stat->model);
	model_add_copy(stat->model, stat->snapshot);
	view_update(view, stat->model);

	stat->snapshot = listing_snapshot(stat->model, view, &stat->arena);
	stat->style.first_title = model_grouping_title(view->settings.grouping);
	stat->style.sorted_by = view->columns[view->sort_column].title;
	if (view->lacks_sort)
		strv_addf(&stat->style.notes, "Sorted by %s, since nothing has a value for %s.",
			  stat->style.sorted_by, view->settings.sort);
}

/* Says where a rate does not cover the window that was asked for. */
static void note_windows(struct stat_state *stat)
{
	Cgperf__V1__Snapshot *snapshot =
		arena_copy(&stat->arena, stat->snapshot, sizeof(*snapshot));
	const Cgperf__V1__Container *host = snapshot_host(snapshot);
	uint64_t window_ns = min_u64(stat->window_ns, host->window_ns);
	uint64_t growth_ns =
		host->usage && host->usage->growth ? host->usage->growth->window_ns : 0;
	struct strv *notes = &stat->style.notes;
	struct problem rates;
	size_t n_younger = 0;

	PROTO_SET(snapshot, asked_window_ns, stat->window_ns);
	stat->snapshot = snapshot;

	/* The history's steps may each be early by a twentieth. */
	if (window_ns < saturating_sub(stat->window_ns, stat->at_ns ? SEGMENT_PERIOD_NS / 20 : 0))
		strv_addf(notes, "The window was cut short to %s of the %s asked for: %s.",
			  format_duration(window_ns).text, format_duration(stat->window_ns).text,
			  snapshot_is_whole_life(snapshot) ?
				  "counting began then" :
			  stat->at_ns ?
				  "the stored history begins then" :
				  "the daemon has no older tick, but --at now may reach further");
	if (stat->format->print)
		return;

	for (size_t i = 0; i < snapshot->n_containers; i++)
		n_younger += !snapshot->containers[i]->exited &&
			     snapshot->containers[i]->window_ns &&
			     snapshot->containers[i]->window_ns < window_ns - window_ns / 10;
	if (n_younger > 0)
		strv_addf(notes,
			  "%zu container%s younger than the window, which is cut short for %s.",
			  n_younger, n_younger > 1 ? "s are" : " is",
			  n_younger > 1 ? "them" : "it");

	rates = cli_table_rates(snapshot, &stat->style);
	if (rates.text[0] && growth_ns && !usage_growth_fits(growth_ns, window_ns) &&
	    !usage_growth_fits(growth_ns, host->window_ns))
		strv_addf(
			notes,
			"%s: over the last %s, since no snapshot is stored of the window's start.",
			rates.text, format_duration(growth_ns).text);
}

static int show(struct stat_state *stat)
{
	const struct view_settings *settings = &stat->view.settings;

	if (stat->at_ns ? fetch_past(stat) : fetch_live(stat))
		return EXIT_FAILURE;
	if (settings->sort[0] || settings->reversed || settings->grouping != MODEL_BY_CONTAINER)
		arrange(stat);
	if (stat->window_ns)
		note_windows(stat);

	if (stat->format->print) {
		stat->format->print(stat->snapshot);
		for (size_t i = 0; i < stat->style.notes.n; i++)
			cli_notice("%s", stat->style.notes.items[i]);
	} else {
		if (stat->at_ns)
			puts(human_window(stat->snapshot).text);
		print_table(stat->snapshot, &stat->style);
	}
	return report_unmatched(stat->snapshot, stat->cli->query->request.n_pids > 0);
}

static int run(struct cli *cli)
{
	CLEANUP(stat_done) struct stat_state stat = { cli };
	struct view_settings *settings = &stat.view.settings;
	bool exited = false;
	const struct cli_option options[] = {
		{ "json", NULL, "print the whole snapshot, on one line", .parse = choose_format,
		  &stat.format },
		{ "format", "NAME", "table, json, or Mesos's statistics as mesos or mesos-pb",
		  .parse = choose_format, &stat.format },
		cli_fields_option,
		{ "window", "TIME", "the time that rates cover, as 10s [the daemon's interval]",
		  .duration_ns = &stat.window_ns },
		{ "at", "TIME", "show the stored history of then, as 03:00, or 10m for so long ago",
		  .parse = time_option_take, &stat.at_ns },
		{ "sort", "COLUMN", "sort by a column, such as wait or mem [cpus]",
		  .parse = view_take_sort, settings->sort },
		{ "reverse", NULL, "reverse the order", .flag = &settings->reversed },
		{ "group", "KIND", "add up the containers of each pod or job",
		  .parse = view_take_grouping, &settings->grouping },
		{ "exited", NULL, "also list containers that were removed recently",
		  .flag = &exited },
		{ "pid", "PID...", "show these processes, each with all its descendants",
		  .parse = add_pids },
		{},
	};
	int status = cli_parse(cli, options);
	bool has_pids = cli->query->request.n_pids > 0;

	cgperf_query_set_window_ns(cli->query, stat.window_ns);
	cgperf_query_set_exited(cli->query, exited);

	/* With --pid, the operands are more pids. */
	for (int i = 0; has_pids && status == EXIT_SUCCESS && i < cli->n_args; i++)
		status = add_pids(cli, cli->args[i], NULL);
	if (!has_pids)
		cli_add_selectors(cli);
	if (status != EXIT_SUCCESS)
		return status;
	if (has_pids && stat.at_ns)
		return cli_misuse(cli, "--at takes no --pid, since processes are not stored");
	stat.format = stat.format ?: formats;
	if (stat.format->is_mesos && settings->grouping != MODEL_BY_CONTAINER)
		return cli_misuse(cli, "%s has no groups; use --json", stat.format->name);
	if (stat.format->is_binary && isatty(STDOUT_FILENO))
		return cli_fail("%s is binary; send it to a file or a pipe", stat.format->name);
	return show(&stat);
}

const struct cli_command command_stat = {
	.name = "stat",
	.summary = "show each container's CPI, counters and usage",
	.operands = "[SELECTOR... | --pid PID...]",
	.notes = "A selector chooses containers by cgroup path (/...), label (key=value), name,\n"
		 "pod, job, id, or the first four or more digits of an id. All but labels may be\n"
		 "globs. Without a selector, all containers are shown.\n\n"
		 "Examples:\n"
		 "  cgperf stat --window 10s redis-0\n"
		 "  cgperf stat --group pod --sort wait\n"
		 "  cgperf stat --at 03:00\n"
		 "  cgperf stat --json --fields cpu,memory namespace=shop '*/nginx'\n",
	.run = run,
};
