/* SPDX-License-Identifier: MIT */
#include "daemon/discovery/conventions.h"

#include <ctype.h>

#define DIGITS "0123456789"

/* What Kubernetes generates has no vowels, nor their lookalikes, so that it spells no word. */
#define GENERATED "bcdfghjklmnpqrstvwxz2456789"
#define RANDOM_LENGTH 5
#define MAX_GENERATED_NAME 63

/* Turns systemd's \xNN into the byte, but not into a slash, which is for other kinds of name. */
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

static void name_as_is(const char *id, struct draft *draft)
{
	draft_set(draft, NAMES_NAME, id);
	draft_set(draft, NAMES_JOB, id);
}

/* The instances of getty@.service share it as their job. */
static void name_service(const char *id, struct draft *draft)
{
	char unit[NAME_MAX + 1], *at;

	decode_unit(id, unit);
	name_as_is(unit, draft);
	at = strchr(unit, '@');
	if (at) {
		memcpy(at + 1, ".service", sizeof(".service"));
		draft_set(draft, NAMES_JOB, unit);
	}
}

/* libvirt's are called qemu-N-NAME, with another N at each start. */
static void name_machine(const char *id, struct draft *draft)
{
	char machine[NAME_MAX + 1];
	const char *number;
	size_t digits;

	decode_unit(id, machine);
	name_as_is(machine, draft);
	number = skip_prefix(machine, "qemu-");
	digits = number ? strspn(number, DIGITS) : 0;
	if (digits > 0 && number[digits] == '-')
		snprintf(draft->values[NAMES_JOB], sizeof(draft->values[0]), "qemu%s",
			 number + digits);
}

/* ALLOCATION.TASK, of which Nomad itself shows the first eight digits. */
static void name_nomad_task(const char *id, struct draft *draft)
{
	char task[NAME_MAX + 1];

	decode_unit(id + UUID_LENGTH + 1, task);
	snprintf(draft->values[NAMES_NAME], sizeof(draft->values[0]), "%s-%.8s", task, id);
	draft_set(draft, NAMES_JOB, task);
}

static void name_slurm_job(const char *id, struct draft *draft)
{
	char name[sizeof("job_") + NAME_MAX];

	snprintf(name, sizeof(name), "job_%s", id);
	name_as_is(name, draft);
}

void draft_from_path(const struct recognition *recognition, struct draft *ret)
{
	static const struct {
		const char *runtime;
		void (*name)(const char *id, struct draft *draft);
	} rules[] = {
		{ "systemd", name_service }, { "lxc", name_as_is },
		{ "machine", name_machine }, { "nomad", name_nomad_task },
		{ "slurm", name_slurm_job },
	};

	for (size_t i = 0; i < NAME_FIELD_COUNT; i++)
		draft_set(ret, i, NULL);
	draft_set(ret, LABEL_POD_UID, recognition->pod_uid);
	draft_set(ret, LABEL_QOS, recognition->qos);
	draft_task(ret, recognition->namespace, recognition->id);

	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (streq(rules[i].runtime, recognition->runtime))
			rules[i].name(recognition->id, ret);
}

static bool is_part(const char *text)
{
	return text && text[0] && !strchr(text, '/');
}

bool draft_plain(struct draft *draft, const char *name)
{
	if (!is_part(name))
		return false;
	name_as_is(name, draft);
	return true;
}

bool draft_task(struct draft *draft, const char *namespace, const char *name)
{
	if (!is_part(namespace) || !is_part(name))
		return false;
	draft_join(draft, NAMES_NAME, namespace, name, NULL);
	draft_join(draft, NAMES_JOB, namespace, name, NULL);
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
 * Leaves the name of what made the pod:
 *
 *   NAME-HASH-RANDOM      Deployment     NAME-RANDOM         DaemonSet, Job
 *   NAME-MINUTES-RANDOM   CronJob        NAME-INDEX-RANDOM   indexed Job
 *   NAME-ORDINAL          StatefulSet
 */
static void cut_replica(char *pod)
{
	size_t stem = MAX_GENERATED_NAME - RANDOM_LENGTH;

	if (cut_word(pod, GENERATED, RANDOM_LENGTH, RANDOM_LENGTH)) {
		if (!cut_word(pod, DIGITS, 1, 10))
			cut_word(pod, GENERATED, 6, 10);
		else
			cut_word(pod, DIGITS, 8, 10); /* a CronJob's Job may be indexed too */
	} else if (strlen(pod) == MAX_GENERATED_NAME &&
		   strspn(pod + stem, GENERATED) == RANDOM_LENGTH) {
		/* A long name is cut to make room, and the random part follows at once. */
		pod[stem] = '\0';
		cut_word(pod, GENERATED DIGITS, 1, 10);
	} else {
		cut_word(pod, DIGITS, 1, 10);
	}
}

bool draft_pod(struct draft *draft, const char *namespace, const char *pod, const char *container)
{
	char owner[NAME_PART_MAX + 1];

	if (!is_part(namespace) || !is_part(pod) || !is_part(container))
		return false;

	snprintf(owner, sizeof(owner), "%s", pod);
	cut_replica(owner);
	draft_join(draft, NAMES_NAME, namespace, pod, container);
	draft_join(draft, NAMES_JOB, namespace, owner, container);
	draft_set(draft, LABEL_NAMESPACE, namespace);
	draft_set(draft, LABEL_POD, pod);
	draft_set(draft, LABEL_CONTAINER, container);
	return true;
}

/* Marathon calls a task APP.UUID or APP.instance-UUID._app.1, and Aurora ends one in -N-UUID. */
static void cut_instance(char *executor)
{
	for (char *c = executor + 1; *c; c++) {
		const char *rest = skip_prefix(c, ".instance-") ?: c + 1;
		bool after_number = *c == '-';

		if (!strchr(".-_", *c) || !starts_with_uuid(rest, '-'))
			continue;
		*c = '\0';
		if (after_number)
			cut_word(executor, DIGITS, 1, 10);
		return;
	}
}

bool draft_executor(struct draft *draft, const char *framework, const char *executor)
{
	char app[NAME_PART_MAX + 1];

	if (!is_part(framework) || !is_part(executor))
		return false;

	snprintf(app, sizeof(app), "%s", executor);
	cut_instance(app);
	draft_set(draft, NAMES_NAME, executor);
	draft_join(draft, NAMES_JOB, framework, app, NULL);
	draft_set(draft, LABEL_FRAMEWORK, framework);
	draft_set(draft, LABEL_EXECUTOR, executor);
	return true;
}

bool draft_compose(struct draft *draft, const char *project, const char *service)
{
	if (!is_part(project) || !is_part(service))
		return false;
	draft_join(draft, NAMES_JOB, project, service, NULL);
	draft_set(draft, LABEL_COMPOSE_PROJECT, project);
	draft_set(draft, LABEL_COMPOSE_SERVICE, service);
	return true;
}

bool draft_ecs(struct draft *draft, const char *family, const char *container)
{
	if (!is_part(family) || !is_part(container))
		return false;
	draft_join(draft, NAMES_JOB, family, container, NULL);
	draft_set(draft, LABEL_CONTAINER, container);
	return true;
}
