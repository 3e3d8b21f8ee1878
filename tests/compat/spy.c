/* SPDX-License-Identifier: MIT */
/* For LD_PRELOAD: before each getopt_long(), prints on a line the options that it is given. */
#include <dlfcn.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

int spy(int argc, char *const *argv, const char *letters, const struct option *options,
	int *index) __asm__("getopt_long");

int spy(int argc, char *const *argv, const char *letters, const struct option *options, int *index)
{
	static const char *const values[] = {
		[no_argument] = "", [required_argument] = "=VALUE", [optional_argument] = "[=VALUE]"
	};
	__typeof__(spy) *real = dlsym(RTLD_NEXT, "getopt_long");

	for (const char *letter = letters; *letter; letter++)
		if (!strchr("+-:", *letter))
			fprintf(stderr, "-%c%s ", *letter, values[strspn(letter + 1, ":")]);
	for (const struct option *option = options; option->name; option++)
		fprintf(stderr, "--%s%s ", option->name, values[option->has_arg]);
	fputc('\n', stderr);
	return real(argc, argv, letters, options, index);
}
