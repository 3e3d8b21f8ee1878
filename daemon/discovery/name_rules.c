/* SPDX-License-Identifier: MIT */
/* Derives names and jobs from unit names, pod names, executor ids and the like. */
#include "daemon/discovery/name_rules.h"

#include <ctype.h>
#include <fnmatch.h>

#define DIGITS "0123456789"

/* Kubernetes generates suffixes from these characters, so that they spell no word. */
#define GENERATED "bcdfghjklmnpqrstvwxz2456789"
#define RANDOM_LENGTH 5
#define MAX_GENERATED_NAME 63

/* Template hashes, indexes and a CronJob's minutes are 32-bit numbers, of up to ten digits. */
#define MAX_DIGITS 10
#define MIN_HASH_DIGITS 6
#define MIN_MINUTES_DIGITS 8

/* A longer number at the end of a name is more likely a port or a year. */
#define MAX_REPLICA_DIGITS 3

/* Decodes systemd's \xNN, but never into a slash, which marks other kinds of name. */
static void decode_unit(const char *text, char out[static NAME_MAX + 1])
{
	while (*text) {
		const char *hex = skip_prefix(text, "\\x");
		long byte = 0;

		if (hex && isxdigit((unsigned char)hex[0]) && isxdigit((unsigned char)hex[1]))
			byte = strtol((char[]){ hex[0], hex[1], '\0' }, NULL, 16);
		if (byte == '/')
			byte = 0;
		*out++ = (char)(byte ?: *text);
		text = byte ? hex + 2 : text + 1;
	}
	*out = '\0';
}

static void name_as_is(const char *id, struct names_builder *builder)
{
	names_builder_set(builder, NAMES_NAME, id);
	names_builder_set(builder, NAMES_JOB, id);
}

/* The instances of getty@.service share it as their job. */
static void name_service(const char *id, struct names_builder *builder)
{
	char unit[NAME_MAX + 1], *at;

	decode_unit(id, unit);
	name_as_is(unit, builder);
	at = strchr(unit, '@');
	if (at) {
		memcpy(at + 1, ".service", sizeof(".service"));
		names_builder_set(builder, NAMES_JOB, unit);
	}
}

/* The machines of libvirt are called qemu-N-NAME, with another N at each start. */
static void name_machine(const char *id, struct names_builder *builder)
{
	char machine[NAME_MAX + 1];
	const char *number;
	size_t digits;

	decode_unit(id, machine);
	name_as_is(machine, builder);
	number = skip_prefix(machine, "qemu-");
	digits = number ? strspn(number, DIGITS) : 0;
	if (digits > 0 && number[digits] == '-')
		snprintf(builder->values[NAMES_JOB], sizeof(builder->values[0]), "qemu%s",
			 number + digits);
}

/* The id is ALLOCATION.TASK. Nomad itself shows the first eight digits of an allocation. */
static void name_nomad_task(const char *id, struct names_builder *builder)
{
	char task[NAME_MAX + 1];

	decode_unit(id + RECOGNITION_UUID_LENGTH + 1, task);
	snprintf(builder->values[NAMES_NAME], sizeof(builder->values[0]), "%s-%.8s", task, id);
	names_builder_set(builder, NAMES_JOB, task);
}

/* The id is a number, or since Slurm 26.05 a SLUID, which begins with a letter. */
static void name_slurm_job(const char *id, struct names_builder *builder)
{
	char name[sizeof("job_") + NAME_MAX];

	snprintf(name, sizeof(name), "%s%s", isdigit((unsigned char)id[0]) ? "job_" : "", id);
	name_as_is(name, builder);
}

void name_rules_from_path(const struct recognition *recognition, struct names_builder *ret)
{
	static const struct {
		const char *runtime;
		void (*name)(const char *id, struct names_builder *builder);
	} rules[] = {
		{ "systemd", name_service }, { "lxc", name_as_is },
		{ "machine", name_machine }, { "nomad", name_nomad_task },
		{ "slurm", name_slurm_job },
	};

	for (size_t i = 0; i < NAMES_FIELD_COUNT; i++)
		names_builder_set(ret, i, NULL);
	names_builder_set(ret, NAMES_LABEL_POD_UID, recognition->pod_uid);
	names_builder_set(ret, NAMES_LABEL_QOS, recognition->qos);
	name_rules_task(ret, recognition->namespace, recognition->id);

	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (streq(rules[i].runtime, recognition->runtime))
			rules[i].name(recognition->id, ret);
}

static bool is_valid_part(const char *text)
{
	return text && text[0] && !strchr(text, '/');
}

bool name_rules_plain(struct names_builder *builder, const char *name)
{
	if (!is_valid_part(name))
		return false;
	name_as_is(name, builder);
	return true;
}

bool name_rules_task(struct names_builder *builder, const char *namespace, const char *name)
{
	if (!is_valid_part(namespace) || !is_valid_part(name))
		return false;
	names_builder_join(builder, NAMES_NAME, namespace, name, NULL);
	names_builder_join(builder, NAMES_JOB, namespace, name, NULL);
	return true;
}

/* Cuts off a hyphen and a last word, if that is made of these characters and has such a length. */
static bool cut_word(char *name, const char *characters, size_t shortest, size_t longest)
{
	char *hyphen = strrchr(name, '-');
	size_t length;

	if (!hyphen || hyphen == name)
		return false;
	length = strspn(hyphen + 1, characters);
	if (hyphen[1 + length] || length < shortest || length > longest)
		return false;
	*hyphen = '\0';
	return true;
}

/*
 * Cuts a pod's name down to that of its controller:
 *
 *   NAME-HASH-RANDOM      Deployment     NAME-RANDOM         DaemonSet, Job
 *   NAME-MINUTES-RANDOM   CronJob        NAME-INDEX-RANDOM   indexed Job
 *   NAME-ORDINAL          StatefulSet
 */
static void cut_pod_suffix(char *pod)
{
	size_t stem = MAX_GENERATED_NAME - RANDOM_LENGTH;

	if (cut_word(pod, GENERATED, RANDOM_LENGTH, RANDOM_LENGTH)) {
		if (cut_word(pod, DIGITS, 1, MAX_DIGITS)) /* An indexed CronJob has two numbers. */
			cut_word(pod, DIGITS, MIN_MINUTES_DIGITS, MAX_DIGITS);
		else
			cut_word(pod, GENERATED, MIN_HASH_DIGITS, MAX_DIGITS);
	} else if (strlen(pod) == MAX_GENERATED_NAME &&
		   strspn(pod + stem, GENERATED) == RANDOM_LENGTH) {
		/* A long name is cut to make room, and the random part follows at once. */
		pod[stem] = '\0';
		cut_word(pod, GENERATED DIGITS, 1, MAX_DIGITS);
	} else {
		cut_word(pod, DIGITS, 1, MAX_DIGITS);
	}
}

bool name_rules_pod(struct names_builder *builder, const char *namespace, const char *pod,
		    const char *container)
{
	char owner[NAMES_MAX_PART_BYTES + 1];

	if (!is_valid_part(namespace) || !is_valid_part(pod) || !is_valid_part(container))
		return false;

	snprintf(owner, sizeof(owner), "%s", pod);
	cut_pod_suffix(owner);
	names_builder_join(builder, NAMES_NAME, namespace, pod, container);
	names_builder_join(builder, NAMES_JOB, namespace, owner, container);
	names_builder_set(builder, NAMES_LABEL_NAMESPACE, namespace);
	names_builder_set(builder, NAMES_LABEL_POD, pod);
	names_builder_set(builder, NAMES_LABEL_CONTAINER, container);
	return true;
}

/* Marathon calls a task APP.UUID or APP.instance-UUID._app.1, and Aurora ends one in -N-UUID. */
static void cut_executor_suffix(char *executor)
{
	for (char *c = executor + 1; *c; c++) {
		const char *rest = skip_prefix(c, ".instance-") ?: c + 1;
		bool after_number = *c == '-';

		if (!strchr(".-_", *c) ||
		    fnmatch(RECOGNITION_UUID("-") "?([!0-9a-f]*)", rest, FNM_EXTMATCH) != 0)
			continue;
		*c = '\0';
		if (after_number)
			cut_word(executor, DIGITS, 1, MAX_DIGITS);
		return;
	}
}

bool name_rules_mesos(struct names_builder *builder, const char *framework, const char *executor)
{
	char app[NAMES_MAX_PART_BYTES + 1];

	if (!is_valid_part(framework) || !is_valid_part(executor))
		return false;

	snprintf(app, sizeof(app), "%s", executor);
	cut_executor_suffix(app);
	names_builder_set(builder, NAMES_NAME, executor);
	names_builder_join(builder, NAMES_JOB, framework, app, NULL);
	names_builder_set(builder, NAMES_LABEL_FRAMEWORK, framework);
	names_builder_set(builder, NAMES_LABEL_EXECUTOR, executor);
	return true;
}

bool name_rules_compose(struct names_builder *builder, const char *project, const char *service)
{
	if (!is_valid_part(project) || !is_valid_part(service))
		return false;
	names_builder_join(builder, NAMES_JOB, project, service, NULL);
	names_builder_set(builder, NAMES_LABEL_COMPOSE_PROJECT, project);
	names_builder_set(builder, NAMES_LABEL_COMPOSE_SERVICE, service);
	return true;
}

bool name_rules_ecs(struct names_builder *builder, const char *family, const char *container)
{
	if (!is_valid_part(family) || !is_valid_part(container))
		return false;
	names_builder_join(builder, NAMES_JOB, family, container, NULL);
	names_builder_set(builder, NAMES_LABEL_CONTAINER, container);
	return true;
}

bool name_rules_swarm(struct names_builder *builder, const char *service, const char *unused)
{
	if (!is_valid_part(service))
		return false;
	names_builder_set(builder, NAMES_JOB, service);
	return true;
}

/* Cuts off one of these separators and a given end, unless that would leave nothing. */
static bool cut_end(char *name, const char *separators, const char *end)
{
	size_t length = saturating_sub(strlen(name), strlen(end) + 1);

	if (!end[0] || length == 0 || !strchr(separators, name[length]) ||
	    !streq(name + length + 1, end))
		return false;
	name[length] = '\0';
	return true;
}

void name_rules_replica(struct names_builder *builder)
{
	char *name = basename(builder->values[NAMES_JOB]), *end = name + strlen(name);
	size_t digits = 0;

	for (; end > name && isdigit((unsigned char)end[-1]); end--)
		digits++;
	if (digits == 0 || digits > MAX_REPLICA_DIGITS || *end == '0' || end-- == name)
		return;

	/* The same separator stands between the project and the service. */
	if (strchr("-_", *end) && strchr(name, *end) < end)
		*end = '\0';
}

/* Nomad calls a Docker container TASK-ALLOCATION. */
bool name_rules_nomad(struct names_builder *builder, const char *allocation, const char *unused)
{
	return cut_end(builder->values[NAMES_JOB], "-", allocation ?: "");
}

struct names *name_rules_mark_as_owners(const struct names_builder *builder,
					const struct container_owner *owner, const char *user_name)
{
	char job[sizeof(builder->values[NAMES_JOB])],
		slice[sizeof("/user.slice/user-4294967295.slice")];
	struct names_builder marked = {};

	/* A template's instances are replicas. Quadlet calls them systemd-NAME_INSTANCE. */
	memcpy(job, builder->values[NAMES_NAME], sizeof(job));
	if (!skip_prefix(job, builder->values[NAMES_JOB]) || !cut_end(job, "-_.", owner->instance))
		memcpy(job, builder->values[NAMES_JOB], sizeof(job));

	names_builder_join(&marked, NAMES_NAME, owner->service[0] ? owner->service : user_name, "",
			   builder->values[NAMES_NAME]);
	snprintf(slice, sizeof(slice), "/user.slice/user-%u.slice", owner->uid);
	if (owner->service[0])
		names_builder_set(&marked, NAMES_JOB, job);
	else
		names_builder_join(&marked, NAMES_JOB, slice, "", job);
	return names_new(&marked);
}
