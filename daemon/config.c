/* SPDX-License-Identifier: MIT */
/* Parses the command line, prints the help, and merges the flags with the file and defaults. */
#include "daemon/config.h"

#include <getopt.h>

#include "lib/util/file.h"
#include "lib/util/suggestion.h"

/* getopt_long() returns an action, or FLAG_CONFIG, or FIRST_SETTING plus a setting's index. */
#define FLAG_CONFIG 0x100
#define FIRST_SETTING 0x101

static const struct option plain_flags[] = {
	{ "config", required_argument, NULL, FLAG_CONFIG },
	{ "check-config", no_argument, NULL, CONFIG_ACTION_CHECK },
	{ "help", no_argument, NULL, CONFIG_ACTION_HELP },
	{ "version", no_argument, NULL, CONFIG_ACTION_VERSION },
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

int config_args_parse(int argc, char **argv, struct problem *why, struct config_args *ret)
{
	struct option options[ARRAY_SIZE(plain_flags) + CONFIG_MAX_SETTINGS + 1] = {};
	CLEANUP(config_args_done) struct config_args args = {};
	int code;

	memcpy(options, plain_flags, sizeof(plain_flags));
	for (size_t i = 0; i < settings_count; i++)
		options[ARRAY_SIZE(plain_flags) + i] =
			(struct option){ settings[i].name, required_argument, NULL,
					 FIRST_SETTING + (int)i };

	optind = 0;
	for (int i = 1; (code = getopt_long(argc, argv, "+:h", options, NULL)) >= 0; i = optind) {
		if (code == ':')
			return problem_set(why, -EINVAL, "%s needs a value", argv[i]);
		if (code == '?')
			return problem_set(why, -EINVAL, "unknown option %s%s", argv[i],
					   suggestion_option_hint(argv[i], options).text);

		if (code == FLAG_CONFIG)
			args.config_file = optarg;
		else if (code >= FIRST_SETTING)
			strv_add(&args.values[code - FIRST_SETTING], optarg);
		else
			args.action = code;
	}
	if (optind < argc)
		return problem_set(why, -EINVAL, "unexpected argument \"%s\"", argv[optind]);

	*ret = TAKE(args, (struct config_args){});
	return 0;
}

void config_args_done(struct config_args *args)
{
	for (size_t i = 0; i < settings_count; i++)
		strv_done(&args->values[i]);
}

const char *config_args_file(const struct config_args *args)
{
	if (args->config_file)
		return args->config_file;
	if (!file_exists(AT_FDCWD, CONFIG_DEFAULT_FILE) && errno == ENOENT)
		return NULL;
	return CONFIG_DEFAULT_FILE;
}

/* Flags replace the file's list, rather than add to it. Without either, the default applies. */
static int apply_flags(const struct setting *setting, const struct strv *values,
		       struct config *config, struct problem *why)
{
	int r = 0;

	if (values->n > 0)
		setting_clear(setting, config);
	for (size_t i = 0; r == 0 && i < values->n; i++)
		r = setting_apply(setting, values->items[i], config, why);
	if (r == 0 && config->given[setting - settings].n == 0 && setting->default_value)
		r = setting_apply(setting, setting->default_value, config, why);
	if (r < 0)
		problem_format(why, "%s--%s: %s", values->n > 0 ? "" : "the default for ",
			       setting->name, why->text);
	return r;
}

int config_load(const struct config_args *args, struct problem *why, struct config *ret)
{
	CLEANUP(config_done) struct config config = {};
	const char *file = config_args_file(args);
	int r = file ? config_file_read(file, &config, why) : 0;

	for (size_t i = 0; r == 0 && i < settings_count; i++)
		r = apply_flags(&settings[i], &args->values[i], &config, why);
	r = r ?: settings_reconcile(&config, why);
	if (r < 0)
		return r;

	*ret = TAKE(config, (struct config){});
	return 0;
}
