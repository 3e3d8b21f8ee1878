/* SPDX-License-Identifier: MIT */
#include "tests/unit/support.h"

#include <dirent.h>
#include <ftw.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "proto/json.h"

void expect_int(const char *what, int64_t got, int64_t want)
{
	expect(got == want, "%s: got %" PRId64 ", want %" PRId64, what, got, want);
}

void expect_text(const char *what, const char *got, const char *want)
{
	expect(got && want ? streq(got, want) : got == want, "%s:\n got: %s\nwant: %s", what,
	       got ?: "(none)", want ?: "(none)");
}

void expect_contains(const char *text, const char *part)
{
	expect(text && strstr(text, part), "\"%s\" lacks \"%s\"", text ?: "(none)", part);
}

void expect_json(const char *what, const ProtobufCMessage *message, const char *want)
{
	CLEANUP(freep) char *json = NULL;
	struct text quoted = textf("%s", want);

	for (char *quote = quoted.text; (quote = strchr(quote, '\''));)
		*quote = '"';
	assert_ok(json_from_message(message, &json));
	expect_text(what, json, quoted.text);
}

int scratch_enter(void **state)
{
	struct text path = textf("%s/cgperf-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");

	return mkdtemp(path.text) ? chdir(path.text) : -1;
}

int scratch_leave(void **state)
{
	CLEANUP(freep) char *path = getcwd(NULL, 0);

	expect_contains(path, "/cgperf-test-");
	assert_ok(chdir(".."));
	remove_tree(path);
	return 0;
}

struct text textf(const char *format, ...)
{
	struct text out;
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(out.text, sizeof(out.text), format, arguments);
	va_end(arguments);
	assert_in_range(length, 0, sizeof(out.text) - 1);
	return out;
}

void text_add(struct text *list, const char *word)
{
	*list = textf("%s%s%s", list->text, *list->text ? " " : "", word);
}

static void make_folders_above(const char *path)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
		expect(mkdir(textf("%.*s", (int)(slash - path), path).text, 0700) == 0 ||
			       errno == EEXIST,
		       "cannot make %s: %s", path, strerror(errno));
}

void make_folder(const char *path)
{
	make_folders_above(textf("%s/", path).text);
}

void write_file(const char *path, const char *content)
{
	FILE *file;

	make_folders_above(path);
	file = fopen(path, "we");
	expect(file, "cannot write %s: %s", path, strerror(errno));
	assert_true(fputs(content, file) >= 0);
	assert_ok(fclose(file));
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *position)
{
	return remove(path);
}

void remove_tree(const char *path)
{
	assert_ok(nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT));
}

uint64_t inode_of(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 ? st.st_ino : 0;
}

size_t open_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	size_t n = 0;

	expect(dir, "cannot list /proc/self/fd: %s", strerror(errno));
	while (readdir(dir))
		n++;
	closedir(dir);
	return n;
}

void need_link_counts(void)
{
	struct stat st;

	make_folder("probe/child");
	assert_ok(stat("probe", &st));
	remove_tree("probe");
	if (st.st_nlink != 3) {
		print_message("this file system does not count links; point TMPDIR at a tmpfs\n");
		skip();
	}
}

struct mounts fake_mounts(const char *const folders[CONTROLLER_COUNT])
{
	struct mounts mounts = {};

	for (int c = 0; c < CONTROLLER_COUNT; c++) {
		int h = 0;

		mounts.of[c] = -1;
		if (!folders[c])
			continue;
		while (h < mounts.n && !streq(mounts.hierarchies[h].mount_point, folders[c]))
			h++;
		if (h == mounts.n)
			mounts.hierarchies[mounts.n++] =
				(struct mounts_hierarchy){ strdup(folders[c]), strdup("/") };
		mounts.of[c] = h;
		make_folder(folders[c]);
	}
	return mounts;
}

struct strv split(const char *text, const char *separators)
{
	struct strv words = {};

	while (*(text += strspn(text, separators))) {
		size_t length = strcspn(text, separators);

		strv_addf(&words, "%.*s", (int)length, text);
		text += length;
	}
	return words;
}

struct event_list events_of(const char *names)
{
	CLEANUP(strv_done) struct strv list = split(names, "\n");
	struct event_list events;
	struct problem why;

	expect(event_list_init_at(".", &list, &why, &events) == 0, "%s", why.text);
	return events;
}
