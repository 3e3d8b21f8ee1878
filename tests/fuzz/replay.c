/* SPDX-License-Identifier: MIT */
/*
 * Stands in for libFuzzer: gives a target the files and folders that are named, or else its own
 * seeds and corpus, as in make check.
 */
#include <ftw.h>

#include "tests/fuzz/fuzz.h"

static size_t n_inputs;

static int replay(const char *path, const struct stat *st, int type, struct FTW *position)
{
	CLEANUP(fclosep) FILE *file = NULL;
	CLEANUP(freep) uint8_t *data = NULL;

	if (type == FTW_D)
		return 0;
	file = fopen(path, "re");
	data = malloc(st->st_size ?: 1);
	expect(file && data && fread(data, 1, st->st_size, file) == (size_t)st->st_size,
	       "cannot read %s: %m", path);
	fprintf(stderr, "%s\n", path);
	n_inputs++;
	return LLVMFuzzerTestOneInput(data, st->st_size);
}

static void replay_all(const char *path)
{
	size_t before = n_inputs;

	expect(nftw(path, replay, 4, 0) == 0, "cannot read %s: %m", path);
	expect(n_inputs > before, "%s has no inputs", path);
}

int main(int argc, char **argv)
{
	const char *seeds = getenv("CGPERF_SEEDS"), *corpus = getenv("CGPERF_CORPUS");

	LLVMFuzzerInitialize(&argc, &argv);
	for (int i = 1; i < argc; i++)
		replay_all(argv[i]);
	if (argc == 1) {
		expect(seeds && corpus, "name the files or folders to replay");
		replay_all(textf("%s/%s", seeds, basename(argv[0])).text);
		replay_all(textf("%s/%s", corpus, basename(argv[0])).text);
	}
	printf("%zu inputs replayed\n", n_inputs);
	return 0;
}
