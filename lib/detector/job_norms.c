/* SPDX-License-Identifier: MIT */
/*
 * The table of job norms, and its stored form. Each job has the mean, deviation and age of each
 * norm, in millionths so that no locale matters, and then its name. A line may follow with its
 * tenant, and one with the age of its phases, and each level with its longest time in seconds.
 * Version 1 lacks such lines. The last line has the CRC-32 of the text of the others.
 *
 *	cgperfd-norms 2
 *	measure cycles/instructions
 *	cpu_model Neoverse-N1
 *	job 182321 31000 1800000000 10400 10000 1800000000 shop/web
 *	tenant /user.slice/user-1000.slice
 *	phases 3600 7 45 8 30
 *	end 1234567890
 */
#include "lib/detector/job_norms.h"

#include <inttypes.h>
#include <math.h>
#include <zlib.h>

#include "lib/util/hash.h"
#include "lib/util/parse.h"

#define MAGIC "cgperfd-norms "
#define FORMAT_VERSION 2
#define MILLION 1e6

/* Nothing that the detector saves comes near these, so a file that passes one is damaged. */
#define MAX_MEAN 50
#define MAX_DEVIATION 200
#define MAX_AGE_S 86400
#define MAX_NAME_BYTES 1024
#define MAX_TEXT_BYTES \
	((size_t)JOB_NORMS_MAX_JOBS * (2 * MAX_NAME_BYTES + 256 + 10 * PHASES_LEVELS))

struct job_norms_entry {
	UT_hash_handle hh;
	struct job_norms_entry *prev, *next;
	struct tenant_quota_entry quota;
	char *tenant; /* or NULL */
	struct baseline norms[N_JOB_HARMS];
	struct phases phases;
	char name[];
};

static void set_tenant(struct job_norms *jobs, struct job_norms_entry *job, const char *tenant)
{
	jobs->n_of_tenants += (tenant != NULL) - (job->tenant != NULL);
	free(TAKE(job->tenant, tenant ? xstrdup(tenant) : NULL));
	tenant_quota_remove(&jobs->tenants, &job->quota);
	tenant_quota_add(&jobs->tenants, &job->quota, tenant);
}

static void remove_job(struct job_norms *jobs, struct job_norms_entry *job)
{
	set_tenant(jobs, job, NULL);
	HASH_DEL(jobs->by_name, job);
	DL_DELETE(jobs->by_age, job);
	free(job);
}

void job_norms_done(struct job_norms *jobs)
{
	while (jobs->by_name)
		remove_job(jobs, jobs->by_name);
	free(jobs->measure);
	free(jobs->cpu_model);
	*jobs = (struct job_norms){ 0 };
}

static bool fits_a_line(const char *text)
{
	size_t length = text ? strcspn(text, "\r\n") : 0;

	return length && length <= MAX_NAME_BYTES && !text[length];
}

static bool conditions_differ(const struct job_norms *jobs, const char *measure,
			      const char *cpu_model)
{
	return (jobs->measure && measure && !measure_names_equal(jobs->measure, measure)) ||
	       (jobs->cpu_model && cpu_model && !streq(jobs->cpu_model, cpu_model));
}

void job_norms_set_conditions(struct job_norms *jobs, const char *measure, const char *cpu_model)
{
	bool differ;

	measure = fits_a_line(measure) ? measure : NULL;
	cpu_model = fits_a_line(cpu_model) ? cpu_model : NULL;
	differ = conditions_differ(jobs, measure, cpu_model);
	for (struct job_norms_entry *job = jobs->by_age; differ && job; job = job->next) {
		job->norms[HARM_EFFICIENCY] = (struct baseline){ 0 };
		job->phases = (struct phases){};
	}
	if (measure && (differ || !jobs->measure))
		free(TAKE(jobs->measure, xstrdup(measure)));
	if (cpu_model && (differ || !jobs->cpu_model))
		free(TAKE(jobs->cpu_model, xstrdup(cpu_model)));
}

bool job_norms_would_drop(const struct job_norms *older, const struct job_norms *newer)
{
	for (const struct job_norms_entry *job = older->by_age; job; job = job->next)
		if (job->norms[HARM_EFFICIENCY].age_s > 0)
			return conditions_differ(older, newer->measure, newer->cpu_model);
	return false;
}

static struct job_norms_entry *find(const struct job_norms *jobs, const char *name)
{
	struct job_norms_entry *job;

	HASH_FIND_STR(jobs->by_name, name, job);
	return job;
}

const struct baseline *job_norms_find(const struct job_norms *jobs, const char *name,
				      enum harm harm)
{
	const struct job_norms_entry *job = name && harm < N_JOB_HARMS ? find(jobs, name) : NULL;

	return job && job->norms[harm].age_s > 0 ? &job->norms[harm] : NULL;
}

struct phases *job_norms_phases(const struct job_norms *jobs, const char *name)
{
	struct job_norms_entry *job = name ? find(jobs, name) : NULL;

	return job ? &job->phases : NULL;
}

static void evict(struct job_norms *jobs, bool for_tenant)
{
	struct job_norms_entry *job = jobs->by_age;

	if (jobs->n_of_tenants + for_tenant > JOB_NORMS_TENANT_SHARE)
		job = CONTAINER_OF(tenant_quota_victim(&jobs->tenants, NULL),
				   struct job_norms_entry, quota);
	else
		while (job->quota.share)
			job = job->next;
	remove_job(jobs, job);
}

static struct job_norms_entry *add(struct job_norms *jobs, const char *name, const char *tenant)
{
	size_t length = strlen(name);
	struct job_norms_entry *job = xcalloc(1, sizeof(*job) + length + 1);

	if (HASH_COUNT(jobs->by_name) >= JOB_NORMS_MAX_JOBS)
		evict(jobs, tenant);
	memcpy(job->name, name, length + 1);
	HASH_ADD_KEYPTR(hh, jobs->by_name, job->name, length, job);
	DL_APPEND(jobs->by_age, job);
	set_tenant(jobs, job, tenant);
	return job;
}

void job_norms_learn(struct job_norms *jobs, const char *name, const char *tenant, enum harm harm,
		     const struct baseline *baseline, float seconds)
{
	struct job_norms_entry *job;
	struct baseline *norm;
	float share;

	if (harm >= N_JOB_HARMS || !fits_a_line(name))
		return;
	job = find(jobs, name) ?: add(jobs, name, tenant);
	if (tenant && !job->tenant) /* as in a file of version 1 */
		set_tenant(jobs, job, tenant);
	tenant_quota_touch(&job->quota);
	DL_DELETE(jobs->by_age, job);
	DL_APPEND(jobs->by_age, job);

	norm = &job->norms[harm];
	share = seconds / (seconds + norm->age_s / JOB_NORM_AGE_DIVISOR);
	norm->mean += share * (baseline->mean - norm->mean);
	norm->deviation += share * (baseline->deviation - norm->deviation);
	norm->age_s = fmaxf(norm->age_s, baseline->age_s);
}

static unsigned long add_to_checksum(unsigned long checksum, const char *line)
{
	return crc32(checksum, (const Bytef *)line, (uInt)strcspn(line, "\n"));
}

static void print_phases(const struct phases *phases, FILE *out)
{
	if (!phases->age_s &&
	    memcmp(phases->longest_s, (struct phases){}.longest_s, sizeof(phases->longest_s)) == 0)
		return;
	fprintf(out, "phases %ld", lroundf(phases->age_s));
	for (size_t level = 0; level < PHASES_LEVELS; level++)
		if (phases->longest_s[level])
			fprintf(out, " %zu %u", level, phases->longest_s[level]);
	fputc('\n', out);
}

char *job_norms_save(const struct job_norms *jobs, const char *measure)
{
	unsigned long checksum = 0;
	size_t size;
	char *text;
	FILE *out = ALLOC_CHECK(open_memstream(&text, &size));

	fprintf(out, MAGIC "%d\nmeasure %s\n", FORMAT_VERSION, jobs->measure ?: measure);
	if (jobs->cpu_model)
		fprintf(out, "cpu_model %s\n", jobs->cpu_model);
	for (const struct job_norms_entry *job = jobs->by_age; job; job = job->next) {
		fputs("job", out);
		for (const struct baseline *norm = job->norms; norm < job->norms + N_JOB_HARMS;
		     norm++)
			fprintf(out, " %lld %lld %lld", llround(norm->mean * MILLION),
				llround(norm->deviation * MILLION), llround(norm->age_s * MILLION));
		fprintf(out, " %s\n", job->name);
		if (job->tenant)
			fprintf(out, "tenant %s\n", fits_a_line(job->tenant) ? job->tenant : "?");
		print_phases(&job->phases, out);
	}
	fflush(out);
	for (const char *line = text; line; line = next_line(line))
		checksum = add_to_checksum(checksum, line);
	fprintf(out, "end %lu\n", checksum);
	if (ferror(out) || fclose(out) != 0)
		alloc_fail();
	return text;
}

/* Takes the next word of a line, which has none left if it is NULL. */
static bool take_number(char **rest, double least, double most, int64_t *ret)
{
	char *word = strsep(rest, " "), *end = NULL;

	*ret = word ? strtoll(word, &end, 10) : 0;
	return end != word && !*end && (double)*ret >= least && (double)*ret <= most;
}

static bool parse_job(struct job_norms *jobs, char *cursor)
{
	struct baseline norms[N_JOB_HARMS];
	int64_t mean, deviation, age_s;

	for (size_t i = 0; i < N_JOB_HARMS; i++) {
		if (!take_number(&cursor, -MAX_MEAN * MILLION, MAX_MEAN * MILLION, &mean) ||
		    !take_number(&cursor, 0, MAX_DEVIATION * MILLION, &deviation) ||
		    !take_number(&cursor, 0, MAX_AGE_S * MILLION, &age_s) || (age_s && !deviation))
			return false;
		norms[i] = (struct baseline){ (float)((double)mean / MILLION),
					      (float)((double)deviation / MILLION),
					      (float)((double)age_s / MILLION) };
	}
	if (!fits_a_line(cursor) || find(jobs, cursor) ||
	    HASH_COUNT(jobs->by_name) >= JOB_NORMS_MAX_JOBS)
		return false;
	if (!jobs->measure)
		norms[HARM_EFFICIENCY] = (struct baseline){ 0 };
	memcpy(add(jobs, cursor, NULL)->norms, norms, sizeof(norms));
	return true;
}

/* They belong to the job of the line before. */
static bool parse_phases(struct job_norms *jobs, char *cursor)
{
	int64_t age_s, level, longest_s;
	struct phases phases = {};

	if (!jobs->by_age || !take_number(&cursor, 0, PHASE_FADING_S, &age_s))
		return false;
	phases.age_s = (float)age_s;
	while (cursor) {
		if (!take_number(&cursor, 0, PHASES_LEVELS - 1, &level) ||
		    !take_number(&cursor, 0, UINT16_MAX, &longest_s))
			return false;
		phases.longest_s[level] = longest_s;
	}
	if (jobs->measure)
		jobs->by_age->prev->phases = phases;
	return true;
}

static bool parse_keyed_number(const char *line, const char *key, uint64_t *ret)
{
	const char *cursor = skip_prefix(line, key);

	return cursor && parse_digits(&cursor, ret) >= 0 && !*cursor;
}

/* Skips the blank lines and carriage returns that an editor may add. Returns NULL at the end. */
static char *take_line(char **rest, size_t *line_number)
{
	for (char *line; ++*line_number, (line = strsep(rest, "\n"));)
		if (line[strspn(line, " \t\r")])
			return strsep(&line, "\r");
	return NULL;
}

static int parse(struct job_norms *jobs, char *text, struct problem *why)
{
	size_t line_number = 0;
	const char *header = take_line(&text, &line_number) ?: "";
	unsigned long checksum;
	uint64_t number;
	char *line;

	header = skip_prefix(header, "\xef\xbb\xbf") ?: header;
	if (!parse_keyed_number(header, MAGIC, &number) || !number)
		return problem_set(why, -EBADMSG, "it is not a file of learned norms");
	if (number > FORMAT_VERSION)
		return problem_set(why, -EPROTONOSUPPORT,
				   "it is of version %" PRIu64 ", and this program reads up to %d",
				   number, FORMAT_VERSION);
	checksum = add_to_checksum(0, header);
	while ((line = take_line(&text, &line_number)) &&
	       !parse_keyed_number(line, "end ", &number)) {
		checksum = add_to_checksum(checksum, line);

		const char *key = strsep(&line, " ");
		if (line && streq(key, "measure"))
			job_norms_set_conditions(jobs, line, NULL);
		else if (line && streq(key, "cpu_model"))
			job_norms_set_conditions(jobs, NULL, line);
		else if (line && streq(key, "tenant") && jobs->by_age)
			set_tenant(jobs, jobs->by_age->prev, line);
		else if (!line ||
			 !(streq(key, "job") ? parse_job(jobs, line) :
					       streq(key, "phases") && parse_phases(jobs, line)))
			return problem_set(why, -EBADMSG, "line %zu is damaged", line_number);
	}
	if (!line)
		return problem_set(why, -EBADMSG, "it is cut short");
	if (number != checksum)
		return problem_set(why, -EBADMSG, "its checksum is wrong");
	if (take_line(&text, &line_number))
		return problem_set(why, -EBADMSG, "it goes on after its end");
	return 0;
}

int job_norms_load(struct job_norms *jobs, const char *measure, const char *text, size_t size,
		   struct problem *why)
{
	CLEANUP(job_norms_done) struct job_norms loaded = { 0 };
	CLEANUP(freep) char *copy = NULL;
	int r;

	if (!size)
		return problem_set(why, -EBADMSG, "it is empty");
	if (size > MAX_TEXT_BYTES || memchr(text, '\0', size))
		return problem_set(why, -EBADMSG, "it is not a file of learned norms");
	copy = xstrndup(text, size);
	r = parse(&loaded, copy, why);
	if (r < 0)
		return r;
	job_norms_set_conditions(&loaded, measure, jobs->cpu_model);
	SWAP(*jobs, loaded);
	return 0;
}
