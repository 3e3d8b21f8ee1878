/* SPDX-License-Identifier: MIT */
#include "daemon/config.h"

#include <getopt.h>

#include "daemon/config_file.h"
#include "lib/util/file.h"
#include "lib/util/suggestion.h"

/* getopt_long() gives these for flags, and for settings their index plus FIRST_SETTING. */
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

void command_line_print_help(FILE *out)
{
	fputs("Usage: cgperfd [OPTION...]\n"
	      "Serves every container's counters, CPI and usage on a Unix socket.\n\n"
	      "  --config FILE           read settings from here [" DEFAULT_CONFIG_FILE "]\n"
	      "  --check-config          check the settings, and exit\n"
	      "  --help, --version\n\n"
	      "Settings, which are also keys in the file:\n",
	      out);

	for (const struct setting *s = settings; s < settings + n_settings; s++) {
		int width = fprintf(out, "  --%s %s", s->name, s->placeholder);

		fprintf(out, "%*s%s%s", 26 - width, "", s->help,
			s->traits & SETTING_REPEATS ? "; may repeat" : "");
		if (s->fallback)
			fprintf(out, "%s[%s]", strlen(s->fallback) > 30 ? "\n" : " ", s->fallback);
		fputc('\n', out);
	}
}

static int take_flag(int code, const char *word, const struct option *options,
		     struct command_line *line, struct problem *why)
{
	if (code == ':')
		return problem_set(why, -EINVAL, "%s needs a value", word);
	if (code == '?')
		return problem_set(why, -EINVAL, "unknown option %s%s", word,
				   suggestion_option_hint(word, options).text);

	if (code == FLAG_CONFIG)
		line->config_file = optarg;
	else if (code == FLAG_CHECK_CONFIG)
		line->command = COMMAND_CHECK_CONFIG;
	else if (code == FLAG_HELP)
		line->command = COMMAND_HELP;
	else if (code == FLAG_VERSION)
		line->command = COMMAND_VERSION;
	else
		line->flags[line->n_flags++] =
			(struct flag){ &settings[code - FIRST_SETTING], optarg };
	return 0;
}

int command_line_parse(int argc, char **argv, struct problem *why, struct command_line *ret)
{
	struct option
		options[ARRAY_SIZE(plain_flags) + ARRAY_SIZE((struct config){}.given) + 1] = {};
	CLEANUP(command_line_done) struct command_line line = {};
	int code;

	line.flags = calloc(argc, sizeof(*line.flags));
	if (!line.flags)
		return problem_set(why, -ENOMEM, "out of memory");

	memcpy(options, plain_flags, sizeof(plain_flags));
	for (size_t i = 0; i < n_settings; i++)
		options[ARRAY_SIZE(plain_flags) + i] =
			(struct option){ settings[i].name, required_argument, NULL,
					 FIRST_SETTING + (int)i };

	optind = 0;
	for (int word = 1; (code = getopt_long(argc, argv, "+:h", options, NULL)) >= 0;
	     word = optind) {
		int r = take_flag(code, argv[word], options, &line, why);
		if (r < 0)
			return r;
	}
	if (optind < argc)
		return problem_set(why, -EINVAL, "unexpected argument \"%s\"", argv[optind]);

	*ret = TAKE(line, (struct command_line){});
	return 0;
}

void command_line_done(struct command_line *line)
{
	free(TAKE_PTR(line->flags));
}

const char *command_line_file(const struct command_line *line)
{
	if (line->config_file)
		return line->config_file;
	return file_exists(AT_FDCWD, DEFAULT_CONFIG_FILE) || errno != ENOENT ? DEFAULT_CONFIG_FILE :
									       NULL;
}

static int apply_flags(const struct command_line *line, struct config *config, struct problem *why)
{
	/* Flags replace the file's list, rather than add to it. */
	for (size_t i = 0; i < line->n_flags; i++)
		setting_clear(line->flags[i].setting, config);

	for (size_t i = 0; i < line->n_flags; i++) {
		const struct flag *flag = &line->flags[i];
		int r = setting_apply(flag->setting, flag->value, config, why);

		if (r < 0)
			return problem_set(why, r, "--%s: %s", flag->setting->name, why->text);
	}
	return 0;
}

static int apply_defaults(struct config *config, struct problem *why)
{
	for (size_t i = 0; i < n_settings; i++) {
		if (config->given[i].n > 0 || !settings[i].fallback)
			continue;

		int r = setting_apply(&settings[i], settings[i].fallback, config, why);
		if (r < 0)
			return problem_set(why, r, "the default for --%s: %s", settings[i].name,
					   why->text);
	}
	return 0;
}

int config_load(const struct command_line *line, struct problem *why, struct config *ret)
{
	CLEANUP(config_done) struct config config = {};
	const char *file = command_line_file(line);
	int r = file ? config_file_read(file, &config, why) : 0;

	if (r == 0)
		r = apply_flags(line, &config, why);
	if (r == 0)
		r = apply_defaults(&config, why) ?: settings_reconcile(&config, why);
	if (r < 0)
		return r;

	*ret = TAKE(config, (struct config){});
	return 0;
}
