/* SPDX-License-Identifier: MIT */
/* Prints what the daemon's own objects hold, where no program shows all of it. */
#include <err.h>

#include "daemon/server/http/prometheus.h"
#include "daemon/settings.h"
#include "lib/detector/job_norms.h"
#include "lib/util/arena.h"
#include "lib/util/file.h"
#include "proto/mesos.pb-c.h"

#define MEASURE "cycles/instructions"
#define MEMBER(type, message, offset) ((type *)((char *)(message) + (offset)))
#define TYPE(name) [PROTOBUF_C_TYPE_##name] = #name

static void print_field(const ProtobufCMessageDescriptor *type,
			const ProtobufCFieldDescriptor *field)
{
	static const char *const labels[] = { [PROTOBUF_C_LABEL_REQUIRED] = "required",
					      [PROTOBUF_C_LABEL_OPTIONAL] = "optional",
					      [PROTOBUF_C_LABEL_REPEATED] = "repeated",
					      [PROTOBUF_C_LABEL_NONE] = "implicit" };
	static const char *const scalars[] = {
		TYPE(INT32),	TYPE(SINT32), TYPE(SFIXED32), TYPE(INT64),  TYPE(SINT64),
		TYPE(SFIXED64), TYPE(UINT32), TYPE(FIXED32),  TYPE(UINT64), TYPE(FIXED64),
		TYPE(FLOAT),	TYPE(DOUBLE), TYPE(BOOL),     TYPE(STRING), TYPE(BYTES),
	};
	const char *kind;

	if (field->type == PROTOBUF_C_TYPE_MESSAGE)
		kind = ((const ProtobufCMessageDescriptor *)field->descriptor)->name;
	else if (field->type == PROTOBUF_C_TYPE_ENUM)
		kind = ((const ProtobufCEnumDescriptor *)field->descriptor)->name;
	else
		kind = scalars[field->type];
	printf("%s.%s = %u %s %s%s\n", type->name, field->name, field->id,
	       field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF ? "oneof" : labels[field->label], kind,
	       field->flags & PROTOBUF_C_FIELD_FLAG_PACKED ? " packed" : "");
}

/* Prints a message and all that it refers to. An enum is printed for each field that has it. */
static void print_message(const ProtobufCMessageDescriptor *type, struct strv *seen)
{
	if (strv_contains(seen, type->name))
		return;
	strv_add(seen, type->name);

	for (size_t i = 0; i < type->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &type->fields[i];
		const ProtobufCEnumDescriptor *choices = field->descriptor;

		print_field(type, field);
		if (field->type == PROTOBUF_C_TYPE_MESSAGE)
			print_message(field->descriptor, seen);
		for (size_t j = 0; field->type == PROTOBUF_C_TYPE_ENUM && j < choices->n_values;
		     j++)
			printf("%s.%s = %d\n", choices->name, choices->values[j].name,
			       choices->values[j].value);
	}
}

static void print_schemas(char **arguments)
{
	CLEANUP(strv_done) struct strv seen = {};

	print_message(&cgperf__v1__request__descriptor, &seen);
	print_message(&cgperf__v1__response__descriptor, &seen);
	print_message(&cgperf__mesos__container__descriptor, &seen);
	print_message(&cgperf__mesos__entry__descriptor, &seen);
}

static void print_settings(char **arguments)
{
	for (const struct setting *setting = settings; setting < settings + settings_count;
	     setting++) {
		puts(setting->name);
		if (setting->traits & SETTING_REPEATS)
			printf("%s may repeat\n", setting->name);
	}
}

static void *filled(struct arena *arena, const ProtobufCMessageDescriptor *type);

static void fill_value(struct arena *arena, const ProtobufCFieldDescriptor *field, void *ret)
{
	switch (field->type) {
	case PROTOBUF_C_TYPE_MESSAGE:
		*(void **)ret = filled(arena, field->descriptor);
		break;
	case PROTOBUF_C_TYPE_STRING:
		*(const char **)ret = field->name;
		break;
	case PROTOBUF_C_TYPE_ENUM:
		*(int *)ret = ((const ProtobufCEnumDescriptor *)field->descriptor)->values[0].value;
		break;
	case PROTOBUF_C_TYPE_BOOL:
		*(protobuf_c_boolean *)ret = true;
		break;
	case PROTOBUF_C_TYPE_DOUBLE:
		*(double *)ret = field->id + 0.5;
		break;
	case PROTOBUF_C_TYPE_UINT64:
		*(uint64_t *)ret = BIT(60) + field->id;
		break;
	default:
		errx(EXIT_FAILURE, "teach fill_value() the type of %s", field->name);
	}
}

/* Makes a message in which every field has one value. */
static void *filled(struct arena *arena, const ProtobufCMessageDescriptor *type)
{
	void *message = arena_alloc(arena, 1, type->sizeof_message);

	protobuf_c_message_init(type, message);
	for (size_t i = 0; i < type->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &type->fields[i];
		void *value = MEMBER(void, message, field->offset);

		if (field->label == PROTOBUF_C_LABEL_REPEATED) {
			*MEMBER(size_t, message, field->quantifier_offset) = 1;
			value = *MEMBER(void *, message, field->offset) =
				arena_alloc(arena, 1, sizeof(uint64_t));
		} else if (field->quantifier_offset) {
			*MEMBER(protobuf_c_boolean, message, field->quantifier_offset) = true;
		}
		fill_value(arena, field, value);
	}
	return message;
}

/* A total that has an id is a neighbour's. */
static void add_total_of_a_cause(struct arena *arena, Cgperf__V1__Runqueue *runqueue)
{
	Cgperf__V1__Share **totals = arena_alloc(arena, 2, sizeof(void *));

	totals[0] = filled(arena, &cgperf__v1__share__descriptor);
	totals[0]->id = NULL;
	totals[1] = runqueue->totals[0];
	runqueue->totals = totals;
	runqueue->n_totals = 2;
}

/* Prints the metrics of a host on which everything is measured, and everything goes wrong. */
static void print_metrics(char **arguments)
{
	CLEANUP(arena_done) struct arena arena = {};
	CLEANUP(incident_log_done) struct incident_log incident_log = {};
	Cgperf__V1__Snapshot *snapshot = filled(&arena, &cgperf__v1__snapshot__descriptor);
	Cgperf__V1__Container *host = snapshot->host;
	Cgperf__V1__Status *status = filled(&arena, &cgperf__v1__status__descriptor);
	struct job_totals_row job = { .work.counts = { 1 }, .job = "job" };
	struct prometheus_cursor cursor = {};

	host->id = host->name = host->job = host->runtime = host->parent = host->cgroup = NULL;
	host->n_labels = 0;
	add_total_of_a_cause(&arena, host->runqueue);
	add_total_of_a_cause(&arena, snapshot->containers[0]->runqueue);
	incident_log_add(&incident_log, filled(&arena, &cgperf__v1__incident__descriptor));

	prometheus_write_status(status, 0, stdout);
	status->runqueue_reason = NULL;
	prometheus_write_jobs(&job, status, stdout);
	prometheus_write_incidents(&incident_log, stdout);
	while (!prometheus_write_snapshot(snapshot, &cursor, stdout))
		continue;
}

static void print_saved_state(char **arguments)
{
	CLEANUP(freep) char *text = job_norms_save(&(struct job_norms){}, MEASURE);

	fputs(text, stdout);
}

/* Prints a state file's CPU model, and then a line for each job that is named. */
static void print_loaded_state(char **arguments)
{
	CLEANUP(file_text_done) struct file_text file = {};
	CLEANUP(job_norms_done) struct job_norms jobs = {};
	struct problem why;

	if (!arguments[0] || file_read(AT_FDCWD, arguments[0], &file) < 0)
		errx(EXIT_FAILURE, "name a file that can be read");
	if (job_norms_load(&jobs, MEASURE, file.text, strlen(file.text), &why) < 0)
		errx(EXIT_FAILURE, "%s", why.text);

	puts(jobs.cpu_model ?: "");
	for (char **job = arguments + 1; *job; job++) {
		for (enum harm harm = 0; harm < N_HARMS; harm++) {
			const struct baseline *norm = job_norms_find(&jobs, *job, harm);

			if (norm)
				printf("%g %g %g;", norm->mean, norm->deviation, norm->age_s);
			else
				fputs("none;", stdout);
		}
		putchar('\n');
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*print)(char **arguments);
	} subjects[] = {
		{ "schemas", print_schemas },		{ "settings", print_settings },
		{ "metrics", print_metrics },		{ "saved-state", print_saved_state },
		{ "loaded-state", print_loaded_state },
	};

	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(subjects); i++)
		if (streq(argv[1], subjects[i].name)) {
			subjects[i].print(argv + 2);
			return EXIT_SUCCESS;
		}
	errx(2, "name schemas, settings, metrics, saved-state, or loaded-state FILE JOB...");
}
