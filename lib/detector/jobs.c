/* SPDX-License-Identifier: MIT */
#include "lib/detector/jobs.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>
#include <zlib.h>

#include "lib/util/hash.h"
#include "lib/util/memstream.h"
#include "lib/util/parse.h"
#include "lib/util/textfile.h"

/*
 * The saved form. Each job has the mean, deviation and age of each norm, in millionths so that
 * no locale matters, and then its name. The last line has the CRC-32 of the text of the others.
 *
 *	cgperfd-norms 1
 *	measure cycles/instructions
 *	cpu_model Neoverse-N1
 *	job 182321 31000 1800000000 10400 10000 1800000000 shop/web
 *	end 1234567890
 */
#define MAGIC "cgperfd-norms "
#define FORMAT_VERSION 1
#define MILLION 1e6

#define MAX_NAME_BYTES 1024
#define MAX_TEXT_BYTES ((size_t)MAX_JOBS * (MAX_NAME_BYTES + 256))

struct job {
	UT_hash_handle hh;
	struct job *prev, *next;
	struct norm norms[N_HARMS];
	char name[];
};

void jobs_done(struct jobs *jobs)
{
	struct job *job, *next;

	HASH_CLEAR(hh, jobs->by_name);
	for (enum named_by by = 0; by < N_NAMERS; by++)
		DL_FOREACH_SAFE (jobs->by_age[by], job, next)
			free(job);
	free(jobs->cpu_model);
	*jobs = (struct jobs){ 0 };
}

static bool fits_a_line(const char *text)
{
	size_t length = strcspn(text, "\r\n");

	return length && length <= MAX_NAME_BYTES && !text[length];
}

int jobs_set_cpu_model(struct jobs *jobs, const char *cpu_model)
{
	struct job *job;
	char *copy;

	if (!cpu_model || !fits_a_line(cpu_model) ||
	    (jobs->cpu_model && streq(jobs->cpu_model, cpu_model)))
		return 0;
	copy = strdup(cpu_model);
	if (!copy)
		return -ENOMEM;
	for (enum named_by by = 0; jobs->cpu_model && by < N_NAMERS; by++)
		DL_FOREACH (jobs->by_age[by], job)
			job->norms[HARM_EFFICIENCY] = (struct norm){ 0 };
	free(TAKE(jobs->cpu_model, copy));
	return 0;
}

static struct job *find(const struct jobs *jobs, const char *name)
{
	struct job *job;

	HASH_FIND_STR(jobs->by_name, name, job);
	return job;
}

const struct norm *jobs_find(const struct jobs *jobs, const char *name, enum harm harm)
{
	const struct job *job = name ? find(jobs, name) : NULL;

	return job && job->norms[harm].age_s > 0 ? &job->norms[harm] : NULL;
}

/* A nested container's job has its parent's and "//" in front, and a user's is a path. */
static enum named_by namer_of(const char *name)
{
	return strstr(name, "//") || strstr(name, "/user.slice/") ? NAMED_BY_TENANT : NAMED_BY_HOST;
}

static void forget_one(struct jobs *jobs)
{
	enum named_by by =
		jobs->n_tenants_jobs > TENANTS_SHARE_OF_JOBS ? NAMED_BY_TENANT : NAMED_BY_HOST;
	struct job *oldest = jobs->by_age[by];

	HASH_DEL(jobs->by_name, oldest);
	DL_DELETE(jobs->by_age[by], oldest);
	jobs->n_tenants_jobs -= by == NAMED_BY_TENANT;
	free(oldest);
}

/* Finds or adds a job, and makes it the last to be forgotten. NULL if out of memory. */
static struct job *touch(struct jobs *jobs, const char *name)
{
	struct job *job = find(jobs, name);
	enum named_by by = namer_of(name);
	size_t length = strlen(name);

	if (job) {
		DL_DELETE(jobs->by_age[by], job);
		DL_APPEND(jobs->by_age[by], job);
		return job;
	}
	job = calloc(1, sizeof(*job) + length + 1);
	if (!job)
		return NULL;
	memcpy(job->name, name, length + 1);
	HASH_ADD_KEYPTR(hh, jobs->by_name, job->name, length, job);
	if (!HASH_ADDED(job->hh)) {
		free(job);
		return NULL;
	}
	DL_APPEND(jobs->by_age[by], job);
	jobs->n_tenants_jobs += by == NAMED_BY_TENANT;
	if (HASH_COUNT(jobs->by_name) > MAX_JOBS)
		forget_one(jobs);
	return job;
}

int jobs_learn(struct jobs *jobs, const char *name, enum harm harm, const struct norm *norm,
	       float seconds)
{
	struct norm *shared;
	struct job *job;
	float share;

	if (!name || !fits_a_line(name))
		return 0;
	job = touch(jobs, name);
	if (!job)
		return -ENOMEM;

	/* The containers' norms are steady already: this only averages over replicas. */
	shared = &job->norms[harm];
	share = seconds / (seconds + shared->age_s / 16);
	shared->mean += share * (norm->mean - shared->mean);
	shared->deviation += share * (norm->deviation - shared->deviation);
	shared->age_s = fmaxf(shared->age_s, norm->age_s);
	return 0;
}

static unsigned long add_to_checksum(unsigned long checksum, const char *line)
{
	return crc32(checksum, (const Bytef *)line, (uInt)strcspn(line, "\n"));
}

static void save_job(const struct job *job, FILE *out)
{
	fputs("job", out);
	for (const struct norm *norm = job->norms; norm < job->norms + N_HARMS; norm++)
		fprintf(out, " %lld %lld %lld", llround(norm->mean * MILLION),
			llround(norm->deviation * MILLION), llround(norm->age_s * MILLION));
	fprintf(out, " %s\n", job->name);
}

int jobs_save(const struct jobs *jobs, const char *measure, char **ret)
{
	CLEANUP(memstream_done) struct memstream stream = {};
	FILE *out = memstream_open(&stream);
	unsigned long checksum = 0;
	const struct job *job;

	if (!out)
		return -ENOMEM;

	fprintf(out, MAGIC "%d\nmeasure %s\n", FORMAT_VERSION, measure);
	if (jobs->cpu_model)
		fprintf(out, "cpu_model %s\n", jobs->cpu_model);
	for (enum named_by by = 0; by < N_NAMERS; by++)
		DL_FOREACH (jobs->by_age[by], job)
			save_job(job, out);
	if (fflush(out) != 0 || ferror(out))
		return -ENOMEM;

	for (const char *line = stream.text; line; line = next_line(line))
		checksum = add_to_checksum(checksum, line);
	fprintf(out, "end %lu\n", checksum);
	return memstream_take(&stream, ret);
}

bool jobs_would_drop(const char *older, const char *newer, unsigned long *ret_tag)
{
	static const char *const keys[] = { "\nmeasure ", "\ncpu_model " };
	unsigned long tag = 0;
	bool differs = false;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const char *was = strstr(older, keys[i]), *is = strstr(newer, keys[i]);
		size_t n;

		if (!was)
			continue;
		n = 1 + strcspn(was + 1, "\r\n");
		differs |= is && (strncasecmp(was, is, n) != 0 || is[n] != '\n');
		tag = add_to_checksum(tag, was + 1);
	}
	*ret_tag = tag;
	return differs && strstr(older, "\njob ");
}

static bool parse_millionths(const char **cursor, double least, double most, float *ret)
{
	bool negative = **cursor == '-';
	uint64_t digits;
	double value;

	*cursor += negative;
	if (parse_digits(cursor, &digits) < 0 || *(*cursor)++ != ' ')
		return false;
	value = (negative ? -1 : 1) * (double)digits / MILLION;
	*ret = (float)value;
	return value >= least && value <= most;
}

static int parse_job(struct jobs *jobs, const char *cursor, bool same_measure)
{
	struct norm norms[N_HARMS];
	struct job *job;

	for (struct norm *norm = norms; norm < norms + N_HARMS; norm++)
		if (!parse_millionths(&cursor, -50, 50, &norm->mean) ||
		    !parse_millionths(&cursor, 0, 200, &norm->deviation) ||
		    !parse_millionths(&cursor, 0, 86400, &norm->age_s) ||
		    (norm->age_s > 0 && norm->deviation <= 0))
			return -EBADMSG;
	if (!fits_a_line(cursor) || find(jobs, cursor) || HASH_COUNT(jobs->by_name) >= MAX_JOBS)
		return -EBADMSG;
	job = touch(jobs, cursor);
	if (!job)
		return -ENOMEM;
	if (!same_measure)
		norms[HARM_EFFICIENCY] = (struct norm){ 0 };
	memcpy(job->norms, norms, sizeof(norms));
	return 0;
}

static bool parse_keyed_number(const char *line, const char *key, uint64_t *ret)
{
	const char *cursor = skip_prefix(line, key);

	return cursor && parse_digits(&cursor, ret) >= 0 && !*cursor;
}

/* Spaces at the end of a line may be a name's, but these belong to nothing. */
static const char *next_filled_line(struct textfile *file)
{
	const char *line;

	while ((line = textfile_next(file)) && !line[strspn(line, " \t")])
		continue;
	return line;
}

static int parse(struct jobs *jobs, const char *measure, struct textfile *file, struct problem *why)
{
	const char *line = next_filled_line(file), *rest;
	bool same_measure = false;
	unsigned long checksum;
	uint64_t number;

	if (!line || !parse_keyed_number(line, MAGIC, &number) || !number)
		return problem_set(why, -EBADMSG, "it is not a file of learned norms");
	if (number > FORMAT_VERSION)
		return problem_set(why, -EPROTONOSUPPORT,
				   "it is of version %" PRIu64 ", and this program reads up to %d",
				   number, FORMAT_VERSION);
	checksum = add_to_checksum(0, line);
	while ((line = next_filled_line(file))) {
		int r = 0;

		if (parse_keyed_number(line, "end ", &number)) {
			if (number != checksum)
				return problem_set(why, -EBADMSG, "its checksum is wrong");
			if (next_filled_line(file))
				return problem_set(why, -EBADMSG, "it goes on after its end");
			return 0;
		}
		checksum = add_to_checksum(checksum, line);
		if (skip_prefix(line, "measure "))
			same_measure = strcasecmp(strchr(line, ' ') + 1, measure) == 0;
		else if (skip_prefix(line, "cpu_model "))
			r = jobs_set_cpu_model(jobs, strchr(line, ' ') + 1);
		else
			r = (rest = skip_prefix(line, "job ")) ?
				    parse_job(jobs, rest, same_measure) :
				    -EBADMSG;
		if (r < 0)
			return r == -ENOMEM ? r :
					      problem_set(why, r, "line %zu is damaged",
							  file->line_number);
	}
	return problem_set(why, -EBADMSG, "it is cut short");
}

int jobs_load(struct jobs *jobs, const char *measure, const char *text, size_t size,
	      struct problem *why)
{
	CLEANUP(textfile_done) struct textfile file = {};
	CLEANUP(jobs_done) struct jobs loaded = { 0 };
	int r;

	if (!size)
		return problem_set(why, -EBADMSG, "it is empty");
	if (size > MAX_TEXT_BYTES)
		return problem_set(why, -EBADMSG, "it is larger than any file of learned norms");
	r = textfile_load(&file, text, size, why);
	if (r == -EBADMSG)
		return problem_set(why, r, "line %zu is not UTF-8 text", file.line_number);
	r = r ?: parse(&loaded, measure, &file, why);
	if (r == -ENOMEM)
		return problem_set(why, r, "out of memory");
	if (r < 0)
		return r;
	SWAP(*jobs, loaded);
	return 0;
}
