/* SPDX-License-Identifier: MIT */
/* Fuzzes what names a container: its cgroup's path, and the runtimes' documents and links. */
#include <fcntl.h>

#include "daemon/discovery/docker_labels.h"
#include "daemon/discovery/name_lookup.h"
#include "daemon/discovery/name_rules.h"
#include "lib/util/json.h"
#include "tests/fuzz/fuzz.h"

#define POD_UID "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9"
#define PODMAN_FOLDER "var/lib/containers/storage/overlay-containers"
#define EXECUTORS "mesos/slaves/s/frameworks/f/executors"

static struct recognition in_pod, in_podman, in_mesos;
static int links_fd, executors_fd;

static int open_new_folder(const char *name)
{
	make_folder(fuzz_path(name).text);
	return open(fuzz_path(name).text, O_PATH | O_CLOEXEC);
}

void fuzz_set_up(void)
{
	assert_true(recognition_from_cgroup("/kubepods/pod" POD_UID "/" ID, NULL, &in_pod));
	links_fd = open_new_folder("var/log/containers");

	assert_true(recognition_from_cgroup("/libpod_parent/libpod-" ID, NULL, &in_podman));
	make_folder(fuzz_path(PODMAN_FOLDER).text);
	assert_ok(symlink(fuzz_file((struct input){ (char[]){ "" } }),
			  fuzz_path(PODMAN_FOLDER "/containers.json").text));

	assert_true(recognition_from_cgroup("/mesos/" POD_UID, NULL, &in_mesos));
	executors_fd = open_new_folder(EXECUTORS);
	make_folder(fuzz_path(EXECUTORS "/e/runs/" POD_UID).text);
}

static void expect_printable_names(const struct names *names)
{
	for (enum names_field field = 0; field < NAMES_FIELD_COUNT; field++)
		expect_printable(names_get(names, field) ?: "");
}

static void check_builder(const struct names_builder *builder, bool is_named)
{
	CLEANUP(freep) struct names *names = names_new(builder);

	expect_printable_names(names);
	assert_true(!is_named || (names_get(names, NAMES_NAME) && names_get(names, NAMES_JOB)));
}

static void check_cgroup(struct input input)
{
	struct text host = fuzz_path("");
	CLEANUP(runtime_folders_done) struct runtime_folders folders = { host.text };
	struct recognition found;
	struct names_builder builder;

	if (input.text[0] != '/')
		return;
	assert_true(!recognition_is_made_by_containerd(input.text) || strchr(input.text, ':'));
	poison(found);
	if (!recognition_from_cgroup(input.text, &folders, &found)) {
		expect_untouched(found);
		return;
	}
	assert_true(found.runtime && found.id[0] && strstr(basename(input.text), found.id));
	assert_int_equal(!found.qos, !found.pod_uid[0]);
	name_rules_from_path(&found, &builder);
	check_builder(&builder, false);
}

static void check_document(struct input input)
{
	static runtime_json_reader *const readers[] = {
		runtime_json_read_cri, runtime_json_read_nerdctl,    runtime_json_read_crio,
		docker_labels_read,    runtime_json_read_docker_pod, runtime_json_read_podman,
	};
	CLEANUP(json_object_putp) struct json_object *document = NULL;
	struct text host = fuzz_path("");
	CLEANUP(runtime_folders_done) struct runtime_folders folders = { host.text };
	int r = runtime_json_load(NULL, fuzz_file(input), 4096, &document);

	assert_true(document ? r == 0 : r == -EBADMSG || r == -EFBIG);
	for (size_t i = 0; document && i < ARRAY_SIZE(readers); i++) {
		struct runtime_json_source source = { document, in_pod.runtime, &folders,
						      host.text };
		struct names_builder builder;

		name_rules_from_path(&in_pod, &builder);
		check_builder(&builder, readers[i](&source, &builder));
	}
}

/* As the name of a pod, and of a Mesos executor. A job is what is left of either. */
static void check_replica(struct input input)
{
	struct names_builder builder;

	name_rules_from_path(&in_pod, &builder);
	check_builder(&builder, name_rules_pod(&builder, "shop", input.text, "web"));
	assert_true(strlen(builder.values[NAMES_JOB]) <= strlen(builder.values[NAMES_NAME]));

	if (name_rules_mesos(&builder, "f", input.text))
		assert_non_null(skip_prefix(input.text, builder.values[NAMES_JOB] + strlen("f/")));
	check_builder(&builder, false);
}

/* Returns NULL if no file names it. */
static struct names *search_for(const struct recognition *container)
{
	struct text host = fuzz_path("");
	CLEANUP(name_lookup_done) struct name_lookup lookup = {};

	assert_true(name_lookup_init(&lookup, container, NULL));
	name_lookup_search(&(struct name_lookup_roots){ host.text, "mesos" }, &lookup);
	expect_printable_names(lookup.found);
	return lookup.found;
}

static void check_log_link(struct input input)
{
	CLEANUP(freep) struct names *names = NULL;

	if (strchr(input.text, '/') ||
	    symlinkat("/pods/shop_web_" POD_UID "/web/0.log", links_fd, input.text) < 0)
		return;
	names = search_for(&in_pod);
	assert_ok(unlinkat(links_fd, input.text, 0));
	assert_true(!names || strstr(input.text, textf("-%.6s", ID).text));
}

static void check_podman_list(struct input input)
{
	CLEANUP(freep) struct names *names = NULL;

	fuzz_file(input);
	names = search_for(&in_podman);

	/* JSON can spell the id with escapes. */
	assert_true(!names || strstr(input.text, ID) || strstr(input.text, "\\u"));
}

/* As the name of an executor's folder. */
static void check_sandbox(struct input input)
{
	CLEANUP(freep) struct names *names = NULL;

	if (strchr(input.text, '/') || renameat(executors_fd, "e", executors_fd, input.text) < 0)
		return;
	names = search_for(&in_mesos);
	assert_ok(renameat(executors_fd, input.text, executors_fd, "e"));
	assert_true(!names || streq(names_get(names, NAMES_LABEL_FRAMEWORK), "f"));
}

const struct parser fuzz_parsers[] = {
	{ 'c', check_cgroup },
	{ 'd', check_document },
	{ 'r', check_replica },
	{ 'l', check_log_link },
	{ 'p', check_podman_list },
	{ 's', check_sandbox },
	{},
};
