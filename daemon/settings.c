/* SPDX-License-Identifier: MIT */
/* The table of settings, and the parser of each one's value. */
#include "daemon/settings.h"

#include <libgen.h>
#include <strings.h>
#include <sys/stat.h>
#include <syslog.h>

#include "lib/cgroup/mounts.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "lib/util/file.h"
#include "lib/util/parse.h"
#include "lib/util/suggestion.h"
#include "proto/frame.h"

/* Every tick interrupts every CPU, so ticks must not come too often. */
#define MIN_INTERVAL_NS (10 * NS_PER_MS)
/* The history covers only this long. */
#define MAX_INTERVAL_NS (600 * NS_PER_S)
/* The detector needs several evaluations to open an incident. */
#define MAX_DETECT_INTERVAL_NS (60 * NS_PER_S)
/* Ten years are as good as no limit, and cannot overflow a clock. */
#define MAX_HISTORY_AGE_NS (3650 * (86400 * NS_PER_S))
/* Less would leave a busy CPU only a few samples a second. */
#define MIN_BUDGET_PERCENT 0.01

static bool is_folder(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

static int parse_socket(char *value, struct config *config, struct problem *why)
{
	struct sockaddr_un address;
	struct stat st;

	if (frame_socket_address(value, &address) < 0)
		return problem_set(why, -EINVAL,
				   "too long; a socket's path may have at most %zu bytes",
				   sizeof(address.sun_path) - 1);
	if (lstat(value, &st) == 0 && !S_ISSOCK(st.st_mode))
		return problem_set(why, -EINVAL,
				   "%s exists and is not a socket; choose another path", value);

	/* The socket's own folder is created if it is missing. */
	const char *above = dirname(dirname(address.sun_path));
	if (!is_folder(above))
		return problem_set(why, -EINVAL, "there is no folder %s; create it first", above);

	config->socket = value;
	return 0;
}

static int parse_state_dir(char *value, struct config *config, struct problem *why)
{
	if (file_exists(AT_FDCWD, value) && !is_folder(value))
		return problem_set(why, -EINVAL, "%s is not a folder; choose another path", value);
	config->detection.state_dir = value;
	return 0;
}

static int parse_host_root(char *value, struct config *config, struct problem *why)
{
	if (!is_folder(value))
		return problem_set(why, -EINVAL,
				   "there is no folder %s; name where the host's / is mounted",
				   value);
	config->host_root = value;
	return 0;
}

static int parse_mesos_work_dir(char *value, struct config *config, struct problem *why)
{
	if (value[0] != '/')
		return problem_set(why, -EINVAL,
				   "give the agent's --work_dir, starting with a slash");
	config->mesos_work_dir = value;
	return 0;
}

static int parse_listen(char *value, struct config *config, struct problem *why)
{
	config->serves_http = strcasecmp(value, "off") != 0;
	return config->serves_http ? http_address_parse(value, why, &config->listen) : 0;
}

/* Checks the path, and removes doubled and trailing slashes from it. */
static int normalize_cgroup_path(char *path, struct problem *why)
{
	char *out = path;

	if (path[0] != '/')
		return problem_set(why, -EINVAL,
				   "\"%s\" must start with a slash, as in /proc/PID/cgroup", path);
	if (cgroup_path_within(path, "/sys/fs/cgroup"))
		return problem_set(
			why, -EINVAL,
			"leave out the mount point: name \"%s\" as /proc/PID/cgroup does", path);

	for (const char *in = path; *in; in++)
		if (*in != '/' || (in[1] != '/' && in[1] != '\0'))
			*out++ = *in;
	out[out == path] = '\0';

	for (const char *slash = path; slash; slash = strchr(slash + 1, '/'))
		if (cgroup_path_within(slash, "/.") || cgroup_path_within(slash, "/.."))
			return problem_set(why, -EINVAL, "write \"%s\" without . and ..", path);
	return 0;
}

static int parse_root(char *value, struct config *config, struct problem *why)
{
	CLEANUP(mounts_done) struct mounts mounts = {};
	int r = normalize_cgroup_path(value, why);

	if (r == 0 && !streq(value, "/")) {
		r = mounts_discover(why, &mounts);
		if (r == 0 && !mounts_contain_cgroup(&mounts, value))
			r = problem_set(
				why, -EAGAIN,
				"there is no cgroup %s; create it first, or name one above it",
				value);
	}
	config->root = value;
	return r;
}

static int parse_match(char *value, struct config *config, struct problem *why)
{
	/* Taken as one glob, a list would silently match nothing. */
	if (strstr(value, ",/") || strstr(value, " /") || strstr(value, "\t/"))
		return problem_set(why, -EINVAL,
				   "\"%s\" looks like a list; give match once for each glob, or "
				   "write ? for a comma or space that ends a name",
				   value);
	if (normalize_cgroup_path(value, why) < 0)
		return -EINVAL;
	strv_add(&config->match, value);
	return 0;
}

/* Returns the first listed event that has this name, in any letter case, or NULL. */
static const char *find_event(const struct config *config, const char *name)
{
	for (size_t i = 0; i < config->counted.n; i++)
		if (strcasecmp(config->counted.items[i].name, name) == 0)
			return config->counted.items[i].name;
	return NULL;
}

static int parse_events(char *value, struct config *config, struct problem *why)
{
	size_t before = config->counted.n;

	strv_add(&config->events, value);
	event_list_done(&config->counted);
	if (event_list_init(&config->events, why, &config->counted) < 0)
		return -EINVAL;
	if (config->counted.n == before)
		return problem_set(why, -EINVAL, "name at least one event, such as cycles");

	for (size_t i = before; i < config->counted.n; i++) {
		const char *name = config->counted.items[i].name;

		if (find_event(config, name) != name)
			return problem_set(why, -EINVAL,
					   "\"%s\" is listed twice; remove one, or rename it as in "
					   "cycles/name=other/",
					   name);
	}
	return 0;
}

/* Returns the index of the value among the choices, or -EINVAL and why. */
static int choose(const char *value, const char *const *choices, size_t n, struct problem *why)
{
	for (size_t i = 0; i < n; i++)
		if (strcasecmp(value, choices[i]) == 0)
			return (int)i;

	problem_format(why, "\"%s\" is unknown; choose %s", value, choices[0]);
	for (size_t i = 1; i < n; i++)
		problem_format(why, "%s%s%s", why->text, i + 1 < n ? ", " : " or ", choices[i]);
	return -EINVAL;
}

static int parse_engine(char *value, struct config *config, struct problem *why)
{
	static const char *const names[] = {
		[ENGINE_AUTO] = "auto",
		[ENGINE_BPF] = "bpf",
		[ENGINE_PERF] = "perf",
	};
	int r = choose(value, names, ARRAY_SIZE(names), why);

#ifndef ENABLE_BPF
	if (r == ENGINE_BPF)
		return problem_set(why, -EINVAL,
				   "this build has no bpf engine; choose auto or perf");
#endif
	if (r < 0)
		return r;
	config->engine = r;
	return 0;
}

static int parse_log_level(char *value, struct config *config, struct problem *why)
{
	static const char *const names[] = { "error", "warning", "info", "debug" };
	static const int levels[] = { LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG };
	int r = choose(value, names, ARRAY_SIZE(names), why);

	if (r < 0)
		return r;
	config->log_level = levels[r];
	return 0;
}

static int parse_period(const char *value, uint64_t max_ns, struct problem *why, uint64_t *ret_ns)
{
	int r = parse_duration(value, ret_ns);

	if (r == -EINVAL)
		return problem_set(
			why, r,
			"\"%s\" is not a duration; give a number and a unit, such as 1s or 500ms",
			value);
	if (r < 0 || *ret_ns < MIN_INTERVAL_NS || *ret_ns > max_ns)
		return problem_set(why, -EINVAL, "%s is out of range; choose from 10ms to %jum",
				   value, (uintmax_t)(max_ns / (60 * NS_PER_S)));
	return 0;
}

static int parse_interval(char *value, struct config *config, struct problem *why)
{
	return parse_period(value, MAX_INTERVAL_NS, why, &config->interval_ns);
}

static int parse_detect_interval(char *value, struct config *config, struct problem *why)
{
	return parse_period(value, MAX_DETECT_INTERVAL_NS, why, &config->detection.interval_ns);
}

static int parse_switch(const char *value, struct problem *why, bool *ret)
{
	static const char *const names[] = { "on", "off", "yes", "no", "true", "false" };
	int r = choose(value, names, ARRAY_SIZE(names), why);

	if (r < 0)
		return problem_set(why, r, "\"%s\" is unknown; choose on or off", value);
	*ret = r % 2 == 0;
	return 0;
}

static int parse_budget(char *value, struct config *config, struct problem *why)
{
	char *unit;
	double percent = strtod(value, &unit);

	config->budget_ppm = 0;
	if (strcasecmp(value, "off") == 0)
		return 0;
	if (!streq(unit + strspn(unit, " "), "%") ||
	    !(percent >= MIN_BUDGET_PERCENT && percent <= 100))
		return problem_set(why, -EINVAL,
				   "\"%s\" is not a budget; give %g%% to 100%%, or off", value,
				   MIN_BUDGET_PERCENT);
	config->budget_ppm = (uint32_t)(percent * (ENGINE_PPM / 100.0) + 0.5);
	return 0;
}

static int parse_runqueue(char *value, struct config *config, struct problem *why)
{
	return parse_switch(value, why, &config->measures_waits);
}

static int parse_detect(char *value, struct config *config, struct problem *why)
{
	return parse_switch(value, why, &config->detects);
}

static int parse_history(char *value, struct config *config, struct problem *why)
{
	return parse_switch(value, why, &config->stores_history);
}

static int parse_history_interval(char *value, struct config *config, struct problem *why)
{
	return parse_period(value, SEGMENT_PERIOD_NS, why, &config->history_interval_ns);
}

static int parse_history_size(char *value, struct config *config, struct problem *why)
{
	static const char *const units[] = { "M", "Mi", "MiB", "MB", "G", "Gi", "GiB", "GB" };
	const char *unit = value;
	uint64_t n;
	int r = parse_digits(&unit, &n) ?:
			choose(unit + strspn(unit, " "), units, ARRAY_SIZE(units), why);

	if (r < 0 || n == 0 || n > UINT32_MAX)
		return problem_set(
			why, -EINVAL,
			"\"%s\" is no size; give a whole number and a unit, as 256MiB or 2GiB",
			value);
	config->history.max_bytes = n << (units[r][0] == 'M' ? 20 : 30);
	return 0;
}

static int parse_history_age(char *value, struct config *config, struct problem *why)
{
	if (parse_duration(value, &config->history.max_age_ns) < 0 ||
	    config->history.max_age_ns < NS_PER_S ||
	    config->history.max_age_ns > MAX_HISTORY_AGE_NS)
		return problem_set(why, -EINVAL,
				   "\"%s\" is no duration from 1s to 3650d; give one such as 7d",
				   value);
	return 0;
}

static int parse_cost(char *value, struct config *config, struct problem *why)
{
	config->detection.cost = value;
	return 0;
}

static int parse_work(char *value, struct config *config, struct problem *why)
{
	config->detection.work = value;
	return 0;
}

/* The file may appear later, and its disk may hang, so it is not opened here. */
static int parse_fleet_norms(char *value, struct config *config, struct problem *why)
{
	config->detection.fleet_norms = strcasecmp(value, "off") == 0 ? NULL : value;
	return 0;
}

static int parse_cpus(char *value, struct config *config, struct problem *why)
{
	struct cpu_mask online;

	config->all_cpus = strcasecmp(value, "all") == 0;
	if (config->all_cpus)
		return 0;
	if (cpu_mask_parse(value, &config->cpus) < 0)
		return problem_set(why, -EINVAL,
				   "\"%s\" is not a list of CPUs; write it like 0-3,8", value);
	if (cpu_mask_read("online", &online) < 0)
		return 0;

	CPU_MASK_FOREACH (cpu, &online)
		if (cpu_mask_has(&config->cpus, cpu))
			return 0;
	return problem_set(why, -EINVAL,
			   "no CPU in \"%s\" is online; see /sys/devices/system/cpu/online", value);
}

const struct setting settings[] = {
	{ "socket", "PATH", DEFAULT_SOCKET, "where to listen", parse_socket },
	{ "listen", "HOST:PORT", "off", "serve HTTP as well; a bare port means loopback",
	  parse_listen },
	{ "root", "CGROUP", "/", "monitor only this subtree", parse_root },
	{ "match", "GLOB", NULL, "treat matching cgroups as containers", parse_match,
	  SETTING_REPEATS | SETTING_RELOADS },
	{ "events", "A,B", DEFAULT_EVENTS, "what to count, as perf spells it", parse_events,
	  SETTING_REPEATS },
	{ "engine", "NAME", "auto", "how to count: auto, bpf or perf", parse_engine },
	{ "interval", "TIME", "1s", "time between ticks", parse_interval, SETTING_RELOADS },
	{ "cpus", "LIST", "all", "count on these CPUs, and interrupt no others", parse_cpus },
	{ "budget", "PERCENT", "0.5%", "each CPU's time for reading counters, or off",
	  parse_budget },
	{ "host-root", "DIR", "/", "where to look for the runtimes' files", parse_host_root },
	{ "mesos-work-dir", "DIR", "/var/lib/mesos", "the Mesos agent's work directory",
	  parse_mesos_work_dir },
	{ "runqueue", "on|off", "on", "whether to measure who waits behind whom", parse_runqueue },
	{ "detect", "on|off", "on", "whether to detect interference", parse_detect },
	{ "detect-interval", "TIME", "5s", "time between the detector's evaluations",
	  parse_detect_interval, SETTING_RELOADS },
	{ "cost", "EVENT", NULL, "the event that the detector uses as cycles", parse_cost },
	{ "work", "EVENT", NULL, "the event that the detector uses as instructions", parse_work },
	{ "fleet-norms", "FILE", "off", "each job's CPI across the fleet", parse_fleet_norms,
	  SETTING_RELOADS },
	{ "state-dir", "DIR", "/var/lib/cgperfd", "where to store the norms", parse_state_dir },
	{ "history", "on|off", "on", "whether to store the history there", parse_history },
	{ "history-interval", "TIME", "10s", "time between its snapshots", parse_history_interval },
	{ "history-size", "SIZE", "256MiB", "the most that it may take", parse_history_size },
	{ "history-age", "TIME", "7d", "how far back it goes at most", parse_history_age },
	{ "log-level", "LEVEL", "info", "error, warning, info or debug", parse_log_level,
	  SETTING_RELOADS },
};
const size_t settings_count = ARRAY_SIZE(settings);

_Static_assert(ARRAY_SIZE(settings) <= CONFIG_MAX_SETTINGS, "raise CONFIG_MAX_SETTINGS");

int setting_apply(const struct setting *setting, const char *value, struct config *config,
		  struct problem *why)
{
	struct strv *given = &config->given[setting - settings];

	if (!*value)
		return problem_set(why, -EINVAL,
				   "the value is empty; give one, or leave the setting out");

	if (!(setting->traits & SETTING_REPEATS))
		strv_done(given);
	strv_add(given, value);
	return setting->parse(given->items[given->n - 1], config, why);
}

/* Tells whether two names, such as "cycles" and "cpu-cycles", stand for the same event. */
static bool is_same_event(const char *a, const char *b)
{
	struct event_encoding x, y;
	struct problem ignored;

	if (strcasecmp(a, b) == 0)
		return true;
	return event_encode(a, &ignored, &x) == 0 && event_encode(b, &ignored, &y) == 0 &&
	       x.type == y.type && memcmp(x.config, y.config, sizeof(x.config)) == 0 &&
	       event_levels_equal(&x, &y) && x.foreign == y.foreign;
}

/* Replaces the event's name with the spelling in `events`, which is what snapshots will have. */
static int resolve_event(const struct config *config, const char *setting, const char **event,
			 struct problem *why)
{
	const char *counted = find_event(config, *event);

	for (size_t i = 0; !counted && i < config->counted.n; i++)
		if (is_same_event(config->counted.items[i].name, *event))
			counted = config->counted.items[i].name;
	if (counted) {
		*event = counted;
		return 0;
	}

	problem_format(why, "%s = %s is not counted; add it to events, or choose from", setting,
		       *event);
	for (size_t i = 0; i < config->counted.n; i++)
		problem_format(why, "%s%s %s", why->text, i > 0 ? "," : "",
			       config->counted.items[i].name);
	return -EINVAL;
}

/* Returns the default for `cost` or `work`: the plain event, or else the one with its role. */
static const char *default_event(const struct config *config, const char *plain,
				 enum event_role role)
{
	for (size_t i = 0; !find_event(config, plain) && i < config->counted.n; i++)
		if (config->counted.items[i].role == role)
			return config->counted.items[i].name;
	return plain;
}

int settings_reconcile(struct config *config, struct problem *why)
{
	const char **cost = &config->detection.cost, **work = &config->detection.work;

	if (!*cost && !*work)
		return 0;

	*cost = *cost ?: default_event(config, "cycles", EVENT_ROLE_CYCLES);
	*work = *work ?: default_event(config, "instructions", EVENT_ROLE_INSTRUCTIONS);
	if (is_same_event(*cost, *work))
		return problem_set(why, -EINVAL, "cost and work are both %s; choose two events",
				   *cost);
	return resolve_event(config, "cost", cost, why) ?: resolve_event(config, "work", work, why);
}

void setting_clear(const struct setting *setting, struct config *config)
{
	strv_done(&config->given[setting - settings]);
	if (setting->parse == parse_match)
		strv_done(&config->match);
	if (setting->parse == parse_events) {
		strv_done(&config->events);
		event_list_done(&config->counted);
	}
}

const struct setting *setting_find(const char *name, struct problem *why)
{
	struct suggestion nearest = { name };

	for (size_t i = 0; i < settings_count; i++) {
		if (suggestion_name_matches(name, settings[i].name))
			return &settings[i];
		suggestion_consider(&nearest, settings[i].name);
	}

	if (nearest.is_likely)
		problem_format(why, "unknown setting \"%s\"%s", name,
			       suggestion_hint(&nearest).text);
	else
		problem_format(why,
			       "unknown setting \"%s\"; the nearest is \"%s\"; see cgperfd.conf(5)",
			       name, nearest.name);
	return NULL;
}

void config_done(struct config *config)
{
	strv_done(&config->match);
	strv_done(&config->events);
	event_list_done(&config->counted);
	for (size_t i = 0; i < ARRAY_SIZE(config->given); i++)
		strv_done(&config->given[i]);
}
