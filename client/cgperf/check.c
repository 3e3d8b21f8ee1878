/* SPDX-License-Identifier: MIT */
/* cgperf check: tells a health check whether this host's containers are delaying each other. */
#include <math.h>
#include <stdarg.h>

#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/shares.h"

/* The exit statuses of node-problem-detector's plugins. Wrong usage also gives the last. */
#define CHECK_HAS_ROOM 0
#define CHECK_CONTENDED 1
#define CHECK_CANNOT_TELL 2

/* node-problem-detector keeps so much of the output, and ends a plugin after 5 s. */
#define MAX_LINE_BYTES 80
#define TIMEOUT_NS (4 * NS_PER_S)

#define DEFAULT_WINDOW_NS (60 * NS_PER_S)
#define MIN_SEEN_SHARE 0.5

/* Redis waits 3% as long as it runs beside light neighbours, and 45% or more beside a hog. */
#define CONTENDED_MIN_RATIO 0.1
#define CONTENDED_MIN_CPUS 0.05

/* One burst can outweigh a whole window, so three of its six parts must be contended too. */
#define N_PARTS 6
#define CONTENDED_MIN_SHARE 0.42

/* What containers did in a stretch of time. They lost some of what they waited for neighbours. */
struct load {
	double length_ns, ran_ns, lost_ns, waited_ns;
};

PRINTF(2) static int conclude(int status, const char *format, ...)
{
	char line[MAX_LINE_BYTES + 1];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	puts(line);
	return cli_flush() ? CHECK_CANNOT_TELL : status;
}

/* A container that has exited has no weight, but still has its pod's class. */
static uint64_t weight_of(const Cgperf__V1__Container *container)
{
	if (container->usage && container->usage->has_cpu_weight)
		return container->usage->cpu_weight;
	if (container->exited && streq(schema_label(container, "qos") ?: "", "besteffort"))
		return 1;
	return WEIGHT_DEFAULT;
}

/* A share without an id is that of a job's containers, for which any one of them stands. */
static uint64_t weight_behind(const Cgperf__V1__Snapshot *snapshot, const Cgperf__V1__Share *share)
{
	const char *wanted = share->id ?: share->job;

	for (size_t i = 0; wanted && i < snapshot->n_containers; i++) {
		const Cgperf__V1__Container *container = snapshot->containers[i];

		if (streq((share->id ? container->id : container->job) ?: "", wanted))
			return weight_of(container);
	}
	return WEIGHT_DEFAULT;
}

/* An exited container's figures cover its whole life, so this spreads them evenly over that. */
static double share_in_window(const Cgperf__V1__Snapshot *snapshot,
			      const Cgperf__V1__Container *container)
{
	uint64_t start_ns = saturating_sub(snapshot->time_ns, snapshot_host(snapshot)->window_ns);
	uint64_t life_ns = container->window_ns;

	if (!container->exited || container->since_ns >= start_ns)
		return 1;
	return (double)saturating_sub(container->since_ns + life_ns, start_ns) /
	       (double)max_u64(life_ns, 1);
}

static void add_container(struct load *load, const Cgperf__V1__Snapshot *snapshot,
			  const Cgperf__V1__Container *container, double part)
{
	const Cgperf__V1__Runqueue *runqueue = container->runqueue;
	double ran_ns = runqueue->has_ran_ns ? (double)runqueue->ran_ns :
					       container->cpus * (double)container->window_ns;
	double neighbours_ns = 0, own_ns = 0, quota_ns = 0;
	uint64_t weight = weight_of(container);
	CLEANUP(shares_done) struct shares shares = {};

	shares_add(&shares, runqueue);
	for (size_t i = 0; i < shares.n; i++) {
		const Cgperf__V1__Share *share = &shares.items[i];

		if (share->cause == CAUSE(OWN_QUOTA) || share->cause == CAUSE(ANCESTOR_QUOTA))
			quota_ns += (double)share->delta_ns;
		if (share->cause == CAUSE(OWN_LOAD))
			own_ns += (double)share->delta_ns;
		if (share->cause != CAUSE(NEIGHBOUR))
			continue;
		load->waited_ns += part * (double)share->delta_ns;
		if (weight > WEIGHT_BEST_EFFORT ||
		    weight_behind(snapshot, share) < WEIGHT_FAR_HIGHER_RATIO * weight)
			neighbours_ns += (double)share->delta_ns;
	}

	/* As in incidents, a larger loss to a quota comes first, and a CPU's queue counts once. */
	load->ran_ns += part * ran_ns;
	if (neighbours_ns > quota_ns)
		load->lost_ns += part * neighbours_ns / (1 + own_ns / (ran_ns + 1));
}

/*
 * The host's row also has the waiting of tasks that are in no container. But it covers just the
 * window, so it limits the estimate for exited containers, which may have waited long before that.
 */
static struct load load_of(const Cgperf__V1__Snapshot *snapshot)
{
	struct load load = { (double)snapshot_host(snapshot)->window_ns }, estimate = {}, host = {};

	add_container(&host, snapshot, snapshot_host(snapshot), 1);
	for (size_t i = 0; i < snapshot->n_containers; i++) {
		const Cgperf__V1__Container *container = snapshot->containers[i];
		double part = share_in_window(snapshot, container);

		if (container->runqueue && !container->parent)
			add_container(part < 1 ? &estimate : &load, snapshot, container, part);
	}
	load.ran_ns += estimate.ran_ns;
	load.lost_ns += estimate.lost_ns *
			fmin(1, fdim(host.waited_ns, load.waited_ns) / (estimate.waited_ns + 1));
	return load;
}

static bool is_contended(struct load load)
{
	return load.lost_ns >= CONTENDED_MIN_RATIO * load.ran_ns &&
	       load.lost_ns >= CONTENDED_MIN_CPUS * load.length_ns;
}

/* Takes windows that all end now, each one part longer than the last. */
static int judge(const struct load *windows, uint64_t window_ns)
{
	struct load all = windows[N_PARTS - 1], later = {};
	double contended_ns = 0;
	bool has_lasted;

	if (all.length_ns < MIN_SEEN_SHARE * (double)window_ns)
		return conclude(CHECK_CANNOT_TELL, "cannot tell: cgperfd has seen only %s of %s",
				format_duration((uint64_t)all.length_ns).text,
				format_duration(window_ns).text);

	for (size_t i = 0; i < N_PARTS; later = windows[i++]) {
		struct load part = { windows[i].length_ns - later.length_ns,
				     windows[i].ran_ns - later.ran_ns,
				     windows[i].lost_ns - later.lost_ns };

		contended_ns += is_contended(part) ? part.length_ns : 0;
	}
	has_lasted = is_contended(all) && contended_ns >= CONTENDED_MIN_SHARE * all.length_ns;
	return conclude(has_lasted ? CHECK_CONTENDED : CHECK_HAS_ROOM,
			"%s: in %.0f s containers used %.2f CPUs, lost %.2f to each other%s",
			has_lasted ? "contended" : "has room", all.length_ns / NS_PER_S,
			all.ran_ns / all.length_ns, all.lost_ns / all.length_ns,
			!has_lasted && is_contended(all) ? " briefly" : "");
}

static int run(struct cli *cli)
{
	uint64_t window_ns = DEFAULT_WINDOW_NS, deadline_ns = monotonic_ns() + TIMEOUT_NS;
	const struct cli_option options[] = {
		{ "window", "DURATION", "the time to judge [1m]", .duration_ns = &window_ns },
		{},
	};
	CLEANUP(cgperf_closep) struct cgperf *client = NULL;
	struct load windows[N_PARTS];
	int r = cli_parse(cli, options);

	if (r != EXIT_SUCCESS)
		return r;
	if (cgperf_query_add_field(cli->query, "runqueue") < 0 ||
	    cgperf_query_add_field(cli->query, "cpu") < 0)
		alloc_fail();
	cgperf_query_set_exited(cli->query, true);
	r = cgperf_connect(cli->socket, &client);
	if (r < 0)
		return conclude(CHECK_CANNOT_TELL, "cannot tell: cannot reach cgperfd: %s",
				strerror(-r));

	for (size_t i = 0; i < N_PARTS; i++) {
		CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
		const Cgperf__V1__Snapshot *snapshot;

		cgperf_query_set_window_ns(cli->query, window_ns / N_PARTS * (i + 1));
		cgperf_set_timeout_ms(
			client, (int)(saturating_sub(deadline_ns, monotonic_ns()) / NS_PER_MS));
		r = cgperf_snapshot(client, cli->query, &reply);
		if (r < 0)
			return conclude(CHECK_CANNOT_TELL,
					"cannot tell: no answer from cgperfd: %s", strerror(-r));
		snapshot = reply->response->snapshot;
		if (!snapshot_host(snapshot)->runqueue)
			return conclude(
				CHECK_CANNOT_TELL,
				"cannot tell: waiting is not measured; cgperf status says why");
		windows[i] = load_of(snapshot);
	}
	return judge(windows, window_ns);
}

const struct cli_command command_check = {
	.name = "check",
	.summary = "tell a health check whether containers are delaying each other",
	.notes = "Prints one line. Exits 0 if the host has room, 1 if its containers have been\n"
		 "waiting behind each other for CPUs, and 2 if it cannot tell. Time lost to a\n"
		 "container's own threads or quota does not count.\n\n"
		 "Examples:\n"
		 "  cgperf check || cgperf why\n",
	.run = run,
};
