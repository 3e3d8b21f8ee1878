/* SPDX-License-Identifier: MIT */
/* The settings, from the file and from flags. */
#include "daemon/config.h"

#include <syslog.h>

#include "tests/unit/support.h"

#define CONFIG CLEANUP(config_done) struct config
#define NBSP "\xc2\xa0"

int fake_mounts_discover(struct problem *why, struct mounts *ret) WRAPS(mounts_discover);
int fake_mounts_discover(struct problem *why, struct mounts *ret)
{
	*ret = fake_mounts((const char *[CONTROLLER_COUNT]){ "v2" });
	return 0;
}

int fake_cpu_mask_read(const char *which, struct cpu_mask *ret) WRAPS(cpu_mask_read);
int fake_cpu_mask_read(const char *which, struct cpu_mask *ret)
{
	return cpu_mask_parse("0-3", ret);
}

/* With no text, the file "conf" stays as it is. */
static int load(const char *text, const char *flags, struct problem *why, struct config *ret)
{
	CLEANUP(strv_done)
	struct strv argv = split(textf("cgperfd --config conf %s", flags).text, " ");
	CLEANUP(config_args_done) struct config_args args = {};

	if (text)
		write_file("conf", text);
	return config_args_parse((int)argv.n, argv.items, why, &args) ?:
									config_load(&args, why, ret);
}

static struct config accepted(const char *text, const char *flags)
{
	struct config config;
	struct problem why;

	expect(load(text, flags, &why, &config) == 0, "%s %s: %s", text, flags, why.text);
	return config;
}

static void expect_refusal(const char *text, const char *flags, const char *place,
			   const char *remedy)
{
	CONFIG config = {};
	struct problem why;

	expect(load(text, flags, &why, &config) < 0, "accepted, but want \"%s\"", remedy);
	expect_contains(why.text, place);
	expect_contains(why.text, remedy);
}

static void expect_list(const char *what, const struct strv *list, const char *want)
{
	struct text joined = {};

	for (size_t i = 0; i < list->n; i++)
		text_add(&joined, list->items[i]);
	expect_text(what, joined.text, want);
}

static void expect_events(const struct config *config, const char *want)
{
	struct text joined = {};

	for (size_t i = 0; i < config->counted.n; i++)
		text_add(&joined, config->counted.items[i].name);
	expect_text("events", joined.text, want);
}

static void test_defaults(void **state)
{
	CONFIG config = accepted("", "");

	assert_string_equal(config.socket, "/run/cgperfd/cgperfd.sock");
	assert_string_equal(config.root, "/");
	assert_int_equal(config.engine, ENGINE_AUTO);
	assert_int_equal(config.interval_ns, SECOND);
	assert_int_equal(config.log_level, LOG_INFO);
	assert_true(config.all_cpus);
	expect_list("match", &config.match, "");
	expect_events(&config, textf("cycles instructions cache-references cache-misses "
				     "context-switches page-faults%s",
				     cpu_events_find("").stalls.code ? " memory-stalls" : "")
				       .text);
}

static void test_every_setting_takes_effect(void **state)
{
	make_folder("v2/a/b");
	CONFIG config = accepted("socket = new/s\nroot = //a//b/\nevents = cycles:u, page-faults\n"
				 "events = branches\nengine = PERF\ninterval = 10ms\ncpus = 1,8\n"
				 "host_root = v2\nState-Dir = state\nlog-level = debug\n",
				 "");

	assert_string_equal(config.socket, "new/s");
	assert_string_equal(config.root, "/a/b");
	expect_events(&config, "cycles:u page-faults branches");
	assert_int_equal(config.engine, ENGINE_PERF);
	assert_int_equal(config.interval_ns, 10 * MS);
	assert_false(config.all_cpus);
	assert_int_equal(config.cpus.bits[0], 0x102);
	assert_string_equal(config.host_root, "v2");
	assert_string_equal(config.detection.state_dir, "state");
	assert_int_equal(config.log_level, LOG_DEBUG);
}

static void test_the_detectors_settings(void **state)
{
	CONFIG usual = accepted("events = page-faults\n", "");
	CONFIG chosen = accepted("detect = No\ndetect-interval = 1m\nfleet-norms = absent.csv\n",
				 "--work cache-misses");

	assert_int_equal(usual.budget_ppm, ENGINE_DEFAULT_BUDGET_PPM);
	assert_true(usual.detects);
	assert_int_equal(usual.detection.interval_ns, 5 * SECOND);
	assert_true(!usual.detection.cost && !usual.detection.work && !usual.detection.fleet_norms);

	assert_false(chosen.detects);
	assert_int_equal(chosen.detection.interval_ns, 60 * SECOND);
	assert_string_equal(chosen.detection.fleet_norms, "absent.csv");
	assert_string_equal(chosen.detection.cost, "cycles");
	assert_string_equal(chosen.detection.work, "cache-misses");

	expect_refusal("events = cycles, branches\n", "--cost cpu-clock --work branches",
		       "cost = cpu-clock is not counted", "choose from cycles, branches");
	expect_refusal("events = cycles\n", "--cost cycles", "work = instructions",
		       "add it to events");
	expect_refusal("", "--work cycles", "both cycles", "choose two");
}

static void test_cost_and_work_in_any_spelling(void **state)
{
	CONFIG alias =
		accepted("events = cycles, faults:u\n", "--cost CPU-CYCLES --work page-faults:u");
	CONFIG implied = accepted("events = cpu-cycles, branches\n", "--work branch-instructions");
	CONFIG user = accepted("events = cycles:u, branches:u\n", "--work branches:u");

	assert_string_equal(user.detection.cost, "cycles:u");
	assert_string_equal(alias.detection.cost, "cycles");
	assert_string_equal(alias.detection.work, "faults:u");
	assert_string_equal(implied.detection.cost, "cpu-cycles");
	assert_string_equal(implied.detection.work, "branches");

	expect_refusal("", "--cost cycles:u", "cost = cycles:u is not counted", "add it to events");
	expect_refusal("", "--cost nonsense", "cost = nonsense is not counted", "add it to events");
	expect_refusal("", "--work cpu-cycles", "both cycles", "choose two");
}

static void test_events_as_perf_lists_them(void **state)
{
	CONFIG config = accepted("events = {cycles, instructions}:u cpu/event=0x3c,umask=0/k\n"
				 "events = 'cs/name=switches/,faults'\nwork = SWITCHES\n",
				 "");

	expect_events(&config, "cycles:u instructions:u cpu/event=0x3c,umask=0/k switches faults");
	assert_string_equal(config.detection.cost, "cycles:u");
	assert_string_equal(config.detection.work, "switches");
}

static void test_ways_to_write_a_file(void **state)
{
	static const char *const cases[][2] = {
		{ "match=/a", "/a" },
		{ "match = /a\r\n\r\nmatch = /b\r\n", "/a /b" },
		{ "match = /a\rmatch = /b\r", "/a /b" },
		{ "\xef\xbb\xbfmatch = /a\n", "/a" },
		{ "\xef\xbb\xbf# comment\nmatch = /a\n", "/a" },
		{ "match = /a\n\tmatch\t=\t/b\t\n  match = /c\n", "/a /b /c" },
		{ "[CGPERFD] # comment\nMATCH = /Up\n", "/Up" },
		{ "# match = /a\n  ; match = /b\nmatch = /c # it's\nmatch = /d\t; x\n", "/c /d" },
		{ "match = /a#b;c=d:e\n", "/a#b;c=d:e" },
		{ "match = \"/a #b ;c\" # comment\n", "/a #b ;c" },
		{ "match='/a\"b'\nmatch = /it's\n", "/a\"b /it's" },
		{ "match = \"/a\", '/b' \"/c\"\n", "/a /b /c" },
		{ "\"match\" = '/a #b' # “c”\n'match': '/d’'\n", "/a #b /d’" },
		{ "#" NBSP "c\nmatch = '/d" NBSP "e'\n", "/d" NBSP "e" },
		{ "match = /a\n\xef\xbb\xbf[ cgperfd ]\nmatch = /b\n", "/a /b" },
		{ "# caf\xe9, in Latin-1\nmatch = /a\n", "/a" },
		{ "match = /vm\\x2d[0-9]*/\n", "/vm\\x2d[0-9]*" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CONFIG config = accepted(cases[i][0], "");

		expect_list(cases[i][0], &config.match, cases[i][1]);
	}
}

static void test_values_in_other_letter_case(void **state)
{
	CONFIG config = accepted("Events = 'CYCLES', \"Page-Faults\"\r\nWORK = page-faults\r\n"
				 "DetectInterval = 2 S\r\nLog Level = Debug\r\nListen = OFF\r\n",
				 "");

	expect_events(&config, "CYCLES Page-Faults");
	assert_string_equal(config.detection.cost, "CYCLES");
	assert_string_equal(config.detection.work, "Page-Faults");
	assert_int_equal(config.detection.interval_ns, 2 * SECOND);
	assert_int_equal(config.log_level, LOG_DEBUG);
	assert_false(config.serves_http);
}

static void test_mistakes_in_a_file_name_the_line_and_the_remedy(void **state)
{
	static const char *const cases[][3] = {
		{ "# a\n\nintervall = 1s\n", "conf:3: ", "did you mean \"interval\"" },
		{ "\r\n\r\nevent = cycles\r\n", "conf:3: ", "did you mean \"events\"" },
		{ "\rLog = debug\r", "conf:2: ", "did you mean \"log-level\"" },
		{ "rot = /\n", "conf:1: ", "did you mean \"root\"" },
		{ "norms = a.csv\n", "conf:1: ", "did you mean \"fleet-norms\"" },
		{ "period = 1s\n", "conf:1: ", "; see cgperfd.conf(5)" },
		{ "enquiry = 1\n", "conf:1: ", "the nearest is \"engine\"" },
		{ "\xff\xfem", "conf:1: ", "save it as UTF-8" },
		{ "\nstate-dir = “/a b”\n", "conf:2: ", "typographic quote" },
		{ "state-dir = ‘/a’\n", "conf:1: ", "typographic quote" },
		{ "match" NBSP "= /a\n", "conf:1: ", "no-break space" },
		{ "match = /a" NBSP "# comment\n", "conf:1: ", "no-break space" },
		{ "match = /a, /b\n", "conf:1: ", "once for each glob" },
		{ "engine = perf\n\nENGINE = perf\n", "conf:3: ", "line 1" },
		{ "\ninterval 1s\nengine = x\n", "conf:2: ", "key = value" },
		{ "engine = x\ninterval 1s\n", "conf:1: ", "auto, bpf or perf" },
		{ "[cgperfd\n", "conf:1: ", "key = value" },
		{ "[daemon]\nengine = perf\n", "conf:2: ", "[cgperfd]" },
		{ "match = \"/a\n", "conf:1: ", "quotes" },
		{ "match = \"/a\" /b\n", "conf:1: ", "quotes" },
		{ "state-dir = \"a\" \"b\"\n", "conf:1: ", "quotes" },
		{ "match = # none\n", "conf:1: ", "empty" },
		{ "match = ''\n", "conf:1: ", "empty" },
		{ "events = cycles\nevents = Cycles\n", "conf:2: ", "twice" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_refusal(cases[i][0], "", cases[i][1], cases[i][2]);
}

static void test_wrong_values_in_the_file_or_a_flag(void **state)
{
	static const char *const cases[][3] = {
		{ "interval", "5", "such as 1s" },
		{ "interval", "9.999ms", "from 10ms" },
		{ "interval", "99999999999h", "from 10ms" },
		{ "detect-interval", "61s", "from 10ms to 1m" },
		{ "budget", "0.5", "0.01% to 100%" },
		{ "budget", "0%", "or off" },
		{ "budget", "101%", "0.01% to 100%" },
		{ "budget", "nan%", "0.01% to 100%" },
		{ "detect", "maybe", "on or off" },
		{ "engine", "ebpf", "auto, bpf or perf" },
		{ "log-level", "loud", "error, warning, info or debug" },
		{ "events", "cycles,instrucions", "\"instrucions\"" },
		{ "events", "default,cycles", "listed twice" },
		{ "events", "{cycles,instructions", "write a group as" },
		{ "events", ",", "at least one" },
		{ "events", "cycles:period=9", "sampling" },
		{ "cpus", "3-1", "like 0-3,8" },
		{ "cpus", "4-7", "online" },
		{ "match", "docker/*", "start with a slash" },
		{ "match", "/a/../b", "without . and .." },
		{ "root", "/sys/fs/cgroup/a", "leave out the mount point" },
		{ "root", "/absent", "create it first" },
		{ "socket", "conf", "not a socket" },
		{ "socket", "a/b/s", "no folder a" },
		{ "socket", ID ID, "107 bytes" },
		{ "state-dir", "conf", "not a folder" },
		{ "host-root", "absent", "no folder absent" },
#ifndef ENABLE_BPF
		{ "engine", "bpf", "choose auto or perf" },
#endif
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *key = cases[i][0], *value = cases[i][1], *remedy = cases[i][2];

		expect_refusal(textf("\n%s = %s\n", key, value).text, "",
			       textf("conf:2: %s: ", key).text, remedy);
		expect_refusal("", textf("--%s=%s", key, value).text, textf("--%s: ", key).text,
			       remedy);
	}
}

static void test_bad_usage(void **state)
{
	expect_refusal("", "--bogus", "--bogus", "unknown option");
	expect_refusal("", "--lsiten=1", "--lsiten", "did you mean \"--listen\"?");
	expect_refusal("", "--engine perf -x", "-x", "unknown option");
	expect_refusal("", "--interval", "--interval", "needs a value");
	expect_refusal("", "start", "start", "unexpected argument");
}

static void test_flags_win_over_the_file(void **state)
{
	CONFIG config =
		accepted("interval = 5s\nengine = perf\nmatch = /a\nevents = cycles\n",
			 "--interval 3s --interval 2s --match /b --match=/c --events cycles");

	assert_int_equal(config.interval_ns, 2 * SECOND);
	assert_int_equal(config.engine, ENGINE_PERF);
	expect_list("match", &config.match, "/b /c");
	expect_events(&config, "cycles");
}

static void test_at_most_32_events(void **state)
{
	static const char *const names[] = {
		"cycles",	"instructions",	    "branches",	    "branch-misses",
		"cache-misses", "cache-references", "bus-cycles",   "ref-cycles",
		"page-faults",	"minor-faults",	    "major-faults",
	};
	static const char *const modifiers[] = { "", ":u", ":k" };
	struct text file = {};

	for (size_t i = 0; i < 32; i++)
		text_add(&file, textf("events=%s%s\n", names[i / 3], modifiers[i % 3]).text);
	CONFIG config = accepted(file.text, "");
	assert_int_equal(config.events.n, 32);

	text_add(&file, "events=cpu-clock");
	expect_refusal(file.text, "", "conf:33: ", "32 events");
}

static void test_files_that_cannot_be_settings(void **state)
{
	static char long_line[20000] = "\nmatch = /";

	expect_refusal(NULL, "", "conf", "cannot open");

	memset(strchr(long_line, '\0'), 'a', sizeof(long_line) / 2);
	expect_refusal(long_line, "", "conf:2: ", "several lines");

	write_file("conf", "\r\n\r\nm");
	assert_ok(truncate("conf", 6));
	expect_refusal(NULL, "", "conf:3: ", "UTF-8");
	assert_ok(truncate("conf", (1 << 20) + 1));
	expect_refusal(NULL, "", "conf", "1 MiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_defaults),
		scratch_test(test_every_setting_takes_effect),
		scratch_test(test_the_detectors_settings),
		scratch_test(test_cost_and_work_in_any_spelling),
		scratch_test(test_events_as_perf_lists_them),
		scratch_test(test_ways_to_write_a_file),
		scratch_test(test_values_in_other_letter_case),
		scratch_test(test_mistakes_in_a_file_name_the_line_and_the_remedy),
		scratch_test(test_wrong_values_in_the_file_or_a_flag),
		scratch_test(test_bad_usage),
		scratch_test(test_flags_win_over_the_file),
		scratch_test(test_at_most_32_events),
		scratch_test(test_files_that_cannot_be_settings),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
