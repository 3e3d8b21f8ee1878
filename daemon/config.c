/* SPDX-License-Identifier: MIT */
/* Parses the command line, prints the help, and merges the flags with the file and defaults. */
#include "daemon/config.h"

#include <getopt.h>

#include "daemon/config_file.h"
#include "lib/util/alloc.h"
#include "lib/util/file.h"
#include "lib/util/suggestion.h"

/* getopt_long() returns these. For a setting, it returns FIRST_SETTING plus its index. */
enum {
	FLAG_HELP = 'h',
	FLAG_CONFIG = 0x100,
	FLAG_CHECK_CONFIG,
	FLAG_VERSION,
	FIRST_SETTING,
};

static const struct option plain_flags[] = {
	{ "config", required_argument, NULL, FLAG_CONFIG },
	{ "check-config", no_argument, NULL, FLAG_CHECK_CONFIG },
	{ "help", no_argument, NULL, FLAG_HELP },
	{ "version", no_argument, NULL, FLAG_VERSION },
};

void config_print_help(FILE *out)
{
	fputs("Usage: cgperfd [OPTION...]\n"
	      "Serves every container's counters, CPI and usage on a Unix socket.\n\n"
	      "  --config FILE           read settings from here [" CONFIG_DEFAULT_FILE "]\n"
	      "  --check-config          check the settings, and exit\n"
	      "  --help, --version\n\n"
	      "Settings, which are also keys in the file:\n",
	      out);

	for (const struct setting *s = settings; s < settings + settings_count; s++) {
		int width = fprintf(out, "  --%s %s", s->name, s->placeholder);

		fprintf(out, "%*s%s%s", 26 - width, "", s->help,
			s->traits & SETTING_REPEATS ? "; may repeat" : "");
		if (s->default_value)
			fprintf(out, "%s[%s]", strlen(s->default_value) > 30 ? "\n" : " ",
				s->default_value);
		fputc('\n', out);
	}

	fputs("\nExamples:\n"
	      "  cgperfd --listen 9464           also serve /metrics on loopback\n"
	      "  cgperfd --match '/batch/*'      treat each cgroup in /batch as a container\n",
	      out);
}

static int parse_option(int code, const char *argument, const struct option *options,
			struct config_args *args, struct problem *why)
{
	if (code == ':')
		return problem_set(why, -EINVAL, "%s needs a value", argument);
	if (code == '?')
		return problem_set(why, -EINVAL, "unknown option %s%s", argument,
				   suggestion_option_hint(argument, options).text);

	if (code == FLAG_CONFIG)
		args->config_file = optarg;
	else if (code == FLAG_CHECK_CONFIG)
		args->action = CONFIG_ACTION_CHECK;
	else if (code == FLAG_HELP)
		args->action = CONFIG_ACTION_HELP;
	else if (code == FLAG_VERSION)
		args->action = CONFIG_ACTION_VERSION;
	else
		args->flags[args->n_flags++] =
			(struct config_flag){ &settings[code - FIRST_SETTING], optarg };
	return 0;
}

int config_args_parse(int argc, char **argv, struct problem *why, struct config_args *ret)
{
	struct option options[ARRAY_SIZE(plain_flags) + CONFIG_MAX_SETTINGS + 1] = {};
	CLEANUP(config_args_done) struct config_args args = {};
	int code;

	args.flags = xcalloc(argc, sizeof(*args.flags));
	memcpy(options, plain_flags, sizeof(plain_flags));
	for (size_t i = 0; i < settings_count; i++)
		options[ARRAY_SIZE(plain_flags) + i] =
			(struct option){ settings[i].name, required_argument, NULL,
					 FIRST_SETTING + (int)i };

	optind = 0;
	for (int i = 1; (code = getopt_long(argc, argv, "+:h", options, NULL)) >= 0; i = optind) {
		int r = parse_option(code, argv[i], options, &args, why);
		if (r < 0)
			return r;
	}
	if (optind < argc)
		return problem_set(why, -EINVAL, "unexpected argument \"%s\"", argv[optind]);

	*ret = TAKE(args, (struct config_args){});
	return 0;
}

void config_args_done(struct config_args *args)
{
	free(TAKE_PTR(args->flags));
}

const char *config_args_file(const struct config_args *args)
{
	if (args->config_file)
		return args->config_file;
	if (!file_exists(AT_FDCWD, CONFIG_DEFAULT_FILE) && errno == ENOENT)
		return NULL;
	return CONFIG_DEFAULT_FILE;
}

static int apply_flags(const struct config_args *args, struct config *config, struct problem *why)
{
	/* Flags replace the file's list, rather than add to it. */
	for (size_t i = 0; i < args->n_flags; i++)
		setting_clear(args->flags[i].setting, config);

	for (size_t i = 0; i < args->n_flags; i++) {
		const struct config_flag *flag = &args->flags[i];
		int r = setting_apply(flag->setting, flag->value, config, why);

		if (r < 0)
			return problem_set(why, r, "--%s: %s", flag->setting->name, why->text);
	}
	return 0;
}

static int apply_defaults(struct config *config, struct problem *why)
{
	for (size_t i = 0; i < settings_count; i++) {
		if (config->given[i].n > 0 || !settings[i].default_value)
			continue;

		int r = setting_apply(&settings[i], settings[i].default_value, config, why);
		if (r < 0)
			return problem_set(why, r, "the default for --%s: %s", settings[i].name,
					   why->text);
	}
	return 0;
}

int config_load(const struct config_args *args, struct problem *why, struct config *ret)
{
	CLEANUP(config_done) struct config config = {};
	const char *file = config_args_file(args);
	int r = file ? config_file_read(file, &config, why) : 0;

	if (r == 0)
		r = apply_flags(args, &config, why);
	if (r == 0)
		r = apply_defaults(&config, why) ?: settings_reconcile(&config, why);
	if (r < 0)
		return r;

	*ret = TAKE(config, (struct config){});
	return 0;
}
