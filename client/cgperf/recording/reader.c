/* SPDX-License-Identifier: MIT */
/* Tells headers, comments and snapshots apart, and names the cause when a line is none of them. */
#include "client/cgperf/recording/reader.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "client/cgperf/recording/backfill.h"
#include "client/cgperf/recording/writer.h"
#include "lib/util/alloc.h"
#include "lib/util/escape.h"
#include "lib/util/lines.h"
#include "proto/json_parse.h"

#define UTF_8_BOM "\xef\xbb\xbf"
#define HEADER_START "{\"" RECORDING_KEY "\":"
#define UTF_16(variant) "UTF-16; convert it with iconv -f UTF-16" variant " -t UTF-8"

/* No daemon sends more labels. This bounds what top does for each container, as MAX_EVENTS does. */
#define MAX_LABELS 256

struct recording_reader {
	char *path; /* printable */
	struct lines *lines;
	uint64_t line_number;
	bool finished;
	bool is_after_cut; /* the last line ended at one */
	struct backfill backfill;
	struct arena arena; /* holds the last snapshot */
	bool has_warned;    /* of a misspelt field */
};

/* A recording may have been converted to one of these on its way here. */
static const struct {
	const char *magic;
	size_t length;
	const char *remedy;
} foreign_formats[] = {
	{ "\xff\xfe", 2, UTF_16("") },
	{ "\xfe\xff", 2, UTF_16("") },
	{ "{\0\"\0", 4, UTF_16("LE") },
	{ "\0{\0\"", 4, UTF_16("BE") },
	{ "\x28\xb5\x2f\xfd", 4, "compressed with zstd; unpack it first" },
	{ "\3757zXZ", 5, "compressed with xz; unpack it first" },
	{ "BZh", 3, "compressed with bzip2; unpack it first" },
	{ "PK\3\4", 4, "a zip archive; unpack it first" },
};

int recording_open(const char *path, struct problem *why, struct recording_reader **ret)
{
	CLEANUP(recording_closep) struct recording_reader *reader = xcalloc(1, sizeof(*reader));
	struct stat file;
	int r;

	reader->path = escape_leniently(path ?: "standard input");

	r = path && stat(path, &file) == 0 && S_ISDIR(file.st_mode) ?
		    -EISDIR :
		    lines_open(path, RECORDING_MAX_LINE_MIB * BIT(20), false, &reader->lines);
	if (r < 0)
		return problem_set(why, r, "cannot read %s: %s", reader->path, strerror(-r));
	lines_expect_cuts(reader->lines, "{\"");

	*ret = TAKE_PTR(reader);
	return 0;
}

void recording_close(struct recording_reader *reader)
{
	if (!reader)
		return;
	lines_close(reader->lines);
	backfill_done(&reader->backfill);
	arena_done(&reader->arena);
	free(reader->path);
	free(reader);
}

static int check_format(const struct lines_text *first, struct problem *why)
{
	for (size_t i = 0; i < ARRAY_SIZE(foreign_formats); i++)
		if (first->length >= foreign_formats[i].length &&
		    memcmp(first->text, foreign_formats[i].magic, foreign_formats[i].length) == 0)
			return problem_set(why, -EMEDIUMTYPE, "the file is %s",
					   foreign_formats[i].remedy);
	return 0;
}

static int check_version(const char *version, struct problem *why)
{
	uint64_t number;

	if (!json_to_u64(version, &number) || number < 1)
		return problem_set(why, -EPROTONOSUPPORT,
				   RECORDING_KEY
				   " is no version number, such as " STRINGIFY(RECORDING_VERSION));
	if (number > RECORDING_VERSION)
		return problem_set(why, -EPROTONOSUPPORT,
				   "the recording has format version %" PRIu64
				   ", and this cgperf reads up to %d; use a newer cgperf",
				   number, RECORDING_VERSION);
	return 0;
}

static int check_sizes(const Cgperf__V1__Snapshot *snapshot, struct problem *why)
{
	for (size_t i = 0; i <= snapshot->n_containers; i++) {
		const Cgperf__V1__Container *container =
			i < snapshot->n_containers ? snapshot->containers[i] : snapshot->host;

		if (container &&
		    (container->n_counters > MAX_EVENTS || container->n_labels > MAX_LABELS))
			return problem_set(why, -EBADMSG,
					   "a container has more than %d counters or %d labels",
					   MAX_EVENTS, MAX_LABELS);
	}
	return 0;
}

static int cut_short(struct problem *why)
{
	return problem_set(why, -ENODATA, "the recording was cut short here");
}

/* Recognizes the remains of a gzip member, and the zeros that a power failure leaves. */
static bool is_remnant(const struct lines_text *line)
{
	return line->length == 0 || streq(line->text, "\x1f") ||
	       line->text[line->length - 1] == '\0';
}

/* Returns 1, a snapshot and perhaps a warning in why; or 0 for a header, a comment or a blank. */
static int read_line(const struct lines_text *line, struct arena *arena, struct problem *why,
		     ProtobufCMessage **ret)
{
	/* A byte-order mark may start any line, since files may have been joined. */
	const char *text = skip_prefix(line->text, UTF_8_BOM) ?: line->text;
	const char *object = text + strspn(text, " \t\r"), *version;
	int r;

	if (line->unfinished && is_remnant(line))
		return cut_short(why);
	if (object == line->text + line->length || json_is_comment(object))
		return 0;

	r = strlen(line->text) < line->length ?
		    problem_set(why, -EBADMSG, "not a JSON object") :
		    json_to_message(text, &cgperf__v1__snapshot__descriptor, arena, why, ret);
	if (r == -ENODATA && line->unfinished)
		return cut_short(why);
	if (r == -EBADMSG || r == -ENODATA)
		return problem_set(why, -EBADMSG, "%s; a recording has one snapshot on each line%s",
				   why->text,
				   *object == '[' ? ", so split an array with jq -c '.[]'" : "");

	if (r == 0 && ((Cgperf__V1__Snapshot *)*ret)->has_time_ns)
		return 1;

	/* Since unknown fields are ignored, any object at all would pass for an empty snapshot. */
	if (json_member(object, "time_ns") || json_member(object, "monotonic_ns"))
		return r == 0 ? 1 : -EBADMSG;
	version = json_member(object, RECORDING_KEY);
	if (version)
		return check_version(version, why);
	return problem_set(why, -EBADMSG, "not a snapshot: it has no time_ns%s%s",
			   r == 0 && why->text[0] ? ", and " : "", r == 0 ? why->text : "");
}

/* Reads a line as read_line() does, even if it is cut short and the next file's header follows. */
static int read_joined_line(const struct lines_text *line, struct arena *arena, struct problem *why,
			    ProtobufCMessage **ret)
{
	int r = read_line(line, arena, why, ret);
	char *header = r == -EBADMSG && line->length > 0 ?
			       memmem(line->text + 1, line->length - 1, HEADER_START,
				      strlen(HEADER_START)) :
			       NULL;
	size_t length;

	if (!header)
		return r;
	length = header - line->text;
	r = read_line(&(struct lines_text){ header, line->length - length, line->unfinished },
		      arena, why, ret);
	if (r < 0)
		return r;
	*header = why->text[0] = '\0';
	return read_line(&(struct lines_text){ line->text, length, true }, arena, why, ret);
}

static int read_next(struct recording_reader *reader, struct problem *why, ProtobufCMessage **ret)
{
	struct lines_text line;
	int r;

	do {
		reader->line_number++;
		r = lines_next(reader->lines, &line);
		if (r == -EMSGSIZE)
			return problem_set(why, r, "the line is longer than %d MiB",
					   RECORDING_MAX_LINE_MIB);
		if (r == -EILSEQ)
			return problem_set(why, lines_skip_damage(reader->lines) ? -EBADMSG : r,
					   "the gzip data is damaged, here or before");
		if (r <= 0)
			return problem_set(why, r, "%s", strerror(-r));

		/* The empty line that marks a cut is none of the file's, and may tell nothing new.
		 */
		if (TAKE(reader->is_after_cut, false) && line.unfinished && line.length == 0) {
			reader->line_number--;
			r = 0;
			continue;
		}

		r = reader->line_number == 1 ? check_format(&line, why) : 0;
		arena_done(&reader->arena);
		r = r ?: read_joined_line(&line, &reader->arena, why, ret);
		reader->is_after_cut = r == -ENODATA;
	} while (r == 0);
	return r;
}

int recording_next_snapshot(struct recording_reader *reader, struct problem *why,
			    Cgperf__V1__Snapshot **ret)
{
	ProtobufCMessage *message = NULL;
	struct problem cause = {};
	int r = reader->finished ? 0 : read_next(reader, &cause, &message);

	if (r > 0)
		r = check_sizes((Cgperf__V1__Snapshot *)message, &cause) ?: 1;
	reader->finished = r <= 0 && r != -EBADMSG && r != -ENODATA;

	why->text[0] = '\0';
	if (r < 0 || (r > 0 && cause.text[0] && !TAKE(reader->has_warned, true)))
		problem_format(why, "%s:%" PRIu64 ": %s", reader->path, reader->line_number,
			       cause.text);
	if (r > 0) {
		*ret = (Cgperf__V1__Snapshot *)message;
		backfill_snapshot(&reader->backfill, *ret, &reader->arena);
	}
	return r;
}

void recording_set_name(struct recording_reader *reader, const char *name)
{
	free(TAKE(reader->path, xstrdup(name)));
}

const char *recording_name(const struct recording_reader *reader)
{
	return reader->path;
}

uint64_t recording_line(const struct recording_reader *reader)
{
	return reader->line_number;
}

double recording_progress(const struct recording_reader *reader)
{
	return lines_progress(reader->lines);
}
