/* SPDX-License-Identifier: MIT */
/* The entry points and the helpers that all fuzz targets share. */
#include "tests/fuzz/fuzz.h"

#include <signal.h>
#include <sys/mman.h>

#include "lib/util/log.h"
#include "tests/unit/printable.h"

static struct text folder, file;
static int file_fd;

static void remove_folder(void)
{
	remove_tree(folder.text);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	/* Outside of a test, cmocka would exit in silence. */
	assert_ok(setenv("CMOCKA_TEST_ABORT", "1", true));
	assert_true(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
	log_set_level(LOG_CRIT);

	folder = textf("%s/cgperf-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	expect(mkdtemp(folder.text), "cannot make %s: %m", folder.text);
	assert_ok(atexit(remove_folder));

	file_fd = memfd_create("input", MFD_CLOEXEC);
	expect(file_fd >= 0, "memfd_create: %m");
	file = textf("/proc/self/fd/%d", file_fd);

	fuzz_set_up();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (const struct parser *parser = fuzz_parsers; size > 0 && parser->letter; parser++) {
		if (parser->letter != (char)data[0])
			continue;

		CLEANUP(freep) char *text = malloc(size);
		expect(text, "out of memory");
		*(char *)mempcpy(text, data + 1, size - 1) = '\0';
		parser->check((struct input){ text, size - 1 });
	}
	return 0;
}

struct text fuzz_path(const char *name)
{
	return textf("%s/%s", folder.text, name);
}

const char *fuzz_file(struct input input)
{
	assert_int_equal(pwrite(file_fd, input.text, input.size, 0), input.size);
	assert_ok(ftruncate(file_fd, (off_t)input.size));
	return file.text;
}

void expect_poison(const char *what, const void *output, size_t size)
{
	const uint8_t *bytes = output;

	expect(bytes[0] == POISON && memcmp(bytes, bytes + 1, size - 1) == 0,
	       "a call that failed wrote to %s", what);
}

void expect_refusal(int error, const struct problem *why)
{
	expect(error < 0 && error > -4096 && why->text[0], "error %d: \"%s\"", error, why->text);
}

void expect_printable(const char *text)
{
	expect(is_printable(text), "\"%s\" is not printable UTF-8", text);
}
