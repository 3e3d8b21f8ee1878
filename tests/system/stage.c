/* SPDX-License-Identifier: MIT */
/*
 * Linked into a copy of the daemon, between it and the detector. At each evaluation:
 *
 *   $STAGE_RECORDING  gets the snapshot that the detector is given
 *   $STAGE_SCRIPT     if that file exists, is removed, and its lines are reported as incidents
 *
 * What is meant for the journal goes to standard error, a field to a line.
 */
#include <err.h>
#include <sys/uio.h>

#include "client/cgperf/recording/writer.h"
#include "lib/detector/detector.h"
#include "proto/json_parse.h"

void real_new(const struct detector_options *options,
	      struct detector **ret) __asm__("__real_detector_new");
void staged_new(const struct detector_options *options,
		struct detector **ret) __asm__("__wrap_detector_new");
int real_begin(struct detector *detector,
	       const Cgperf__V1__Snapshot *snapshot) __asm__("__real_detector_begin");
int staged_begin(struct detector *detector,
		 const Cgperf__V1__Snapshot *snapshot) __asm__("__wrap_detector_begin");
int staged_journal(const struct iovec *fields, int n) __asm__("__wrap_sd_journal_sendv");

static struct detector_options daemon_options;
static struct recording_writer *recording;

void staged_new(const struct detector_options *options, struct detector **ret)
{
	daemon_options = *options;
	real_new(options, ret);
}

static void report(const char *line)
{
	CLEANUP(arena_done) struct arena arena = {};
	ProtobufCMessage *incident;
	struct problem why = {};

	if (json_to_message(line, &cgperf__v1__incident__descriptor, &arena, &why, &incident) < 0)
		errx(1, "the script is wrong: %s", why.text);
	daemon_options.on_incident((const Cgperf__V1__Incident *)incident, daemon_options.context);
}

static void run_script(const char *path)
{
	CLEANUP(fclosep) FILE *script = fopen(path, "re");
	CLEANUP(freep) char *line = NULL;
	size_t size = 0;

	if (!script)
		return;
	unlink(path);
	while (getline(&line, &size, script) > 0)
		report(line);
}

static void record(const char *path, const Cgperf__V1__Snapshot *snapshot)
{
	if ((!recording && recording_create(path, 0, &recording) < 0) ||
	    recording_write(recording, snapshot) < 0)
		errx(1, "cannot write %s", path);
}

int staged_begin(struct detector *detector, const Cgperf__V1__Snapshot *snapshot)
{
	const char *script = getenv("STAGE_SCRIPT"), *path = getenv("STAGE_RECORDING");
	int r = real_begin(detector, snapshot);

	if (script)
		run_script(script);
	if (path && r == 0)
		record(path, snapshot);
	return r;
}

int staged_journal(const struct iovec *fields, int n)
{
	for (int i = 0; i < n; i++)
		fprintf(stderr, "%.*s\n", (int)fields[i].iov_len, (const char *)fields[i].iov_base);
	fputc('\n', stderr);
	return 0;
}
