/* SPDX-License-Identifier: MIT */
/* Tests the search of the runtimes' files, and the thread that runs it. */
#include <event2/event.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "daemon/discovery/naming.h"
#include "daemon/discovery/runtime_json.h"
#include "tests/unit/support.h"

#define UUID "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9"
#define POD "/kubepods/pod" UUID
#define ROOT "h[o]st*{a,b}"
#define LINKS ROOT "/var/log/containers"
#define OWN_LOG "/var/log/pods/n_p_" UUID "/c/0.log"
#define DOCKER ROOT "/var/lib/docker/containers/" ID "/config.v2.json"
#define PODMAN_FOLDER ROOT "/var/lib/containers/storage/overlay-containers"
#define PODMAN PODMAN_FOLDER "/containers.json"

static const struct name_lookup_roots roots = { ROOT };
static atomic_uint loads;
static sem_t *gate; /* if set, a file takes until it opens */

int real_load(const struct host_user *user, const char *path, size_t max_bytes,
	      struct json_object **ret) REAL(runtime_json_load);
int counted_load(const struct host_user *user, const char *path, size_t max_bytes,
		 struct json_object **ret) WRAPS(runtime_json_load);
int counted_load(const struct host_user *user, const char *path, size_t max_bytes,
		 struct json_object **ret)
{
	loads++;
	if (gate)
		sem_wait(gate);
	return real_load(user, path, max_bytes, ret);
}

/* If set, this runs before each watch is added, and says whether it may be. */
static bool (*before_watch)(void);

int real_add_watch(int fd, const char *path, uint32_t mask) REAL(inotify_add_watch);
int fake_add_watch(int fd, const char *path, uint32_t mask) WRAPS(inotify_add_watch);
int fake_add_watch(int fd, const char *path, uint32_t mask)
{
	return !before_watch || before_watch() ? real_add_watch(fd, path, mask) : -1;
}

static struct recognition recognise(const char *cgroup)
{
	struct recognition recognition;

	assert_true(recognition_from_cgroup(cgroup, NULL, &recognition));
	return recognition;
}

static struct name_lookup lookup_of(const char *cgroup)
{
	struct recognition recognition = recognise(cgroup);
	struct name_lookup lookup;

	assert_true(name_lookup_init(&lookup, &recognition, NULL));
	return lookup;
}

/* Returns the name that one more pass finds, or "". */
static struct text search(struct name_lookup *lookup)
{
	name_lookup_search(&roots, lookup);

	CLEANUP(freep) struct names *found = TAKE_PTR(lookup->found);
	return textf("%s", names_get(found, NAMES_NAME) ?: "");
}

static void test_documents_of_the_wrong_shape_name_nothing(void **state)
{
	static const char *const cases[] = {
		"",
		"null",
		"7",
		"{\"Name\": \"/web\"",
		"{\"Name\": 7, \"Config\": []}",
		"{\"Name\": \"/\"}",
		"{\"Name\": \"/web\\u0000site\"}",
		"{\"Config\": {\"Name\": \"/web\"}}",
		"[null, 7, [], {\"id\": 7}, {\"id\": \"" ID "\"}]",
		"[{\"id\": \"" ID "\", \"names\": \"web\"}]",
		"[{\"id\": \"" ID "\", \"names\": [], \"metadata\": \"{\"}]",
		"[{\"id\": \"" ID "\", \"names\": [null]}]",
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct name_lookup docker = lookup_of("/docker/" ID),
				   podman = lookup_of("/libpod-" ID);

		write_file(DOCKER, cases[i]);
		write_file(PODMAN, cases[i]);
		loads = 0;
		expect_text(cases[i], search(&docker).text, "");
		expect_text(cases[i], search(&podman).text, "");
		assert_int_equal(loads, 2);
	}
}

static void write_repeated(const char *start, const char *part, int n, const char *end)
{
	CLEANUP(freep) char *text = malloc(strlen(start) + n * strlen(part) + strlen(end) + 1);
	char *out = stpcpy(text, start);

	while (n-- > 0)
		out = stpcpy(out, part);
	stpcpy(out, end);
	write_file(DOCKER, text);
}

static void test_the_tree_is_bounded(void **state)
{
	static const struct {
		const char *start, *part, *end;
		int error;
		const char *left;
	} cases[] = {
		{ "{\"a\":[", "{},", "{}],\"b\":1}", 0, "{\"a\":[{}],\"b\":1}" },
		{ "{\"a\":[\"],\",", "\"\\\"]\",", "[1,2]],\"b\":[3]}", 0,
		  "{\"a\":[\"],\"],\"b\":[3]}" },
		{ "{\"a\":[", "1,", "1", -EBADMSG },
		{ "{\"a\":[", "1,", "\"\\", -EBADMSG },
		{ "[", "{},", "{}]", -EFBIG },
		{ "{", "\"\":0,", "\"\":0}", -EFBIG },
		{ "{'\"':[", "{},", "{}]}", -EBADMSG },
		{ "[/*\"*/", "{},", "{}]", -EBADMSG },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(json_object_putp) struct json_object *document = NULL;

		write_repeated(cases[i].start, cases[i].part, 100000, cases[i].end);
		assert_int_equal(runtime_json_load(NULL, DOCKER, 1 << 20, &document),
				 cases[i].error);
		if (document)
			assert_string_equal(json_object_to_json_string_ext(document, 0),
					    cases[i].left);
	}
}

static void test_a_file_is_parsed_again_only_once_it_changes(void **state)
{
	CLEANUP(name_lookup_done) struct name_lookup lookup = lookup_of("/docker/" ID);

	loads = 0;
	write_file(DOCKER, "{\"Name\": \"/we");
	assert_string_equal(search(&lookup).text, "");
	assert_string_equal(search(&lookup).text, "");
	write_file(DOCKER, "{\"Name\": \"/web\"}");
	assert_string_equal(search(&lookup).text, "web");
	assert_string_equal(search(&lookup).text, "");
	assert_int_equal(loads, 2);
}

static void test_a_list_is_parsed_once_for_all(void **state)
{
	static struct name_lookup lookups[100];
	CLEANUP(json_object_putp) struct json_object *list = json_object_new_array();

	for (size_t i = 0; i < ARRAY_SIZE(lookups); i++) {
		struct text entry = textf("{\"id\": \"%064zx\", \"names\": [\"n%zu\"]}", i, i);

		json_object_array_add(list, json_tokener_parse(entry.text));
		lookups[i] = lookup_of(textf("/libpod-%064zx", i).text);
		lookups[i].next = i + 1 < ARRAY_SIZE(lookups) ? &lookups[i + 1] : NULL;
	}
	write_file(PODMAN, json_object_to_json_string(list));

	loads = 0;
	name_lookup_search(&roots, lookups);
	for (size_t i = 0; i < ARRAY_SIZE(lookups); i++) {
		expect_text("name", names_get(lookups[i].found, NAMES_NAME), textf("n%zu", i).text);
		free(TAKE_PTR(lookups[i].found));
	}
	name_lookup_search(&roots, lookups);
	assert_int_equal(loads, 1);
	for (size_t i = 0; i < ARRAY_SIZE(lookups); i++)
		name_lookup_done(&lookups[i]);
}

/* Each entry's metadata, which a tenant may write to, poses as an entry for the container ID. */
static void write_list(const char *path, size_t first, size_t n)
{
	CLEANUP(json_object_putp) struct json_object *list = json_object_new_array();

	for (size_t i = first; i < first + n; i++) {
		struct json_object *entry = json_tokener_parse(
			textf("{\"id\": \"%064zx\", \"names\": [\"n%zu\"]}", i, i).text);

		json_object_object_add(
			entry, "metadata",
			json_object_new_string("{\"id\":\"" ID "\",\"names\":[\"forged\"]}]"));
		json_object_array_add(list, entry);
	}
	write_file(path, json_object_to_json_string_ext(list, JSON_C_TO_STRING_PLAIN));
}

static void test_the_newest_of_a_list_is_named_from_its_end(void **state)
{
	static const struct {
		size_t number;
		unsigned min_loads, max_loads; /* of whole lists */
	} cases[] = { { 999 }, { 990 }, { 1999 }, { 0, 1, 2 }, { 1500, 1, 2 } };
	struct name_lookup absent = lookup_of("/libpod-" ID);

	write_list(PODMAN, 0, 1000);
	write_list(PODMAN_FOLDER "/volatile-containers.json", 1000, 1000);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(name_lookup_done)
		struct name_lookup lookup =
			lookup_of(textf("/libpod-%064zx", cases[i].number).text);

		loads = 0;
		assert_string_equal(search(&lookup).text, textf("n%zu", cases[i].number).text);
		assert_string_equal(search(&lookup).text, "");
		assert_in_range(loads, cases[i].min_loads, cases[i].max_loads);
	}
	assert_string_equal(search(&absent).text, "");
}

static void test_log_links(void **state)
{
	static const struct {
		const char *target, *end;
		int pod_length;
		bool names_it;
	} cases[] = {
		{ OWN_LOG, "_n_c-" ID ".log", 3, true },
		{ OWN_LOG, "_n_c-3f9a0b1c.log", 238, true },
		{ "elsewhere", "_n_c-3f9a0b1c.log", 238 },
		{ "elsewhere", "_n_c-" ID ".l", 184, true },
		{ "/var/log/pods/n_p_another-uid/c/0.log", "_n_c-3f9a0b1c.log", 238 },
		{ OWN_LOG, "_n_c-3f9a0b1c.log", 237 }, /* not cut */
		{ OWN_LOG, "_n_c-3f9a0b1d.log", 238 },
		{ OWN_LOG, "_n_c-3f.log", 244 },
		{ "elsewhere", "_n_c-" ID ".log.gz", 3 },
		{ "elsewhere", "_c-" ID ".log", 3 },
		{ "elsewhere", "__c-" ID ".log", 3 },
		{ "elsewhere", "_n_" ID ".log", 3 },
	};

	make_folder(LINKS);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct text pod = textf("p%0*d", cases[i].pod_length - 1, 0);
		struct text link = textf(LINKS "/%s%s", pod.text, cases[i].end);
		struct name_lookup lookup = lookup_of(POD "/" ID);

		assert_ok(symlink(cases[i].target, link.text));
		expect_text(link.text, search(&lookup).text,
			    cases[i].names_it ? textf("n/%s/c", pod.text).text : "");
		assert_ok(unlink(link.text));
	}
}

static void test_a_cut_link_names_nothing_outside_a_pod(void **state)
{
	struct name_lookup lookup = lookup_of("/docker/" ID);

	make_folder(LINKS);
	assert_ok(symlink("/var/log/pods/n_p_/c/0.log",
			  textf(LINKS "/%0238d_n_c-3f9a0b1c.log", 0).text));
	assert_string_equal(search(&lookup).text, "");
}

static void test_without_a_work_folder_there_is_no_mesos(void **state)
{
	struct name_lookup lookup = lookup_of("/mesos/" UUID);

	make_folder(ROOT "/slaves/a/frameworks/f/executors/e/runs/" UUID);
	assert_string_equal(search(&lookup).text, "");
	name_lookup_search(&(struct name_lookup_roots){ ROOT, "/" }, &lookup);
	expect_text("name", names_get(lookup.found, NAMES_NAME), "e");
	assert_int_equal(lookup.sources, 0);
	free(lookup.found);
}

/* A loop that names containers. */
struct naming_rig {
	struct event_base *base;
	struct container_table table;
	struct naming *naming;
};

static void rig_init(struct naming_rig *rig)
{
	*rig = (struct naming_rig){ event_base_new() };
	assert_ok(naming_new(rig->base, &rig->table, &roots, &rig->naming));
}

static void rig_done(struct naming_rig *rig)
{
	naming_free(rig->naming);
	gate = NULL;
	before_watch = NULL;
	container_table_done(&rig->table);
	event_base_free(rig->base);
}

static struct container *start_naming(struct naming_rig *rig, const char *cgroup)
{
	struct recognition recognition = recognise(cgroup);
	struct container_identity identity = { cgroup, &recognition };
	struct container *container = container_new(&identity, &(struct container_data_type){});

	naming_start(rig->naming, container, &identity);
	assert_non_null(container->name_query);
	return container;
}

static void test_a_file_that_hangs_holds_up_only_names(void **state)
{
	CLEANUP(container_unrefp) struct container *web = NULL;
	CLEANUP(container_unrefp) struct container *other = NULL;
	struct naming_rig rig;
	sem_t closed;

	write_file(DOCKER, "{\"Name\": \"/web\"}");
	assert_ok(sem_init(&closed, 0, 0));
	gate = &closed;
	rig_init(&rig);
	web = start_naming(&rig, "/docker/" ID);
	assert_ok(event_base_loop(rig.base, EVLOOP_NONBLOCK));

	other = start_naming(&rig, "/libpod-" ID);
	naming_stop(web);
	assert_ok(event_base_loop(rig.base, EVLOOP_NONBLOCK));
	assert_null(container_name(web));
	assert_non_null(web->name_query);

	assert_ok(sem_post(&closed));
	while (web->name_query)
		assert_ok(event_base_loop(rig.base, EVLOOP_ONCE));
	rig_done(&rig);
	assert_string_equal(container_name(web), "web");
	assert_null(container_name(other));
	assert_int_equal(web->references, 1);
	assert_int_equal(other->references, 1);
}

static void test_the_youngest_is_answered_before_the_next_file_is_read(void **state)
{
	CLEANUP(container_unrefp) struct container *old = NULL;
	CLEANUP(container_unrefp) struct container *young = NULL;
	struct naming_rig rig;
	sem_t one_file;

	write_file(DOCKER, "{\"Name\": \"/old\"}");
	write_file(textf(ROOT "/var/lib/docker/containers/%064d/config.v2.json", 0).text,
		   "{\"Name\": \"/young\"}");
	assert_ok(sem_init(&one_file, 0, 1));
	gate = &one_file;
	rig_init(&rig);
	old = start_naming(&rig, "/docker/" ID);
	young = start_naming(&rig, textf("/docker/%064d", 0).text);

	while (!container_name(young) && !container_name(old))
		assert_ok(event_base_loop(rig.base, EVLOOP_ONCE));
	assert_null(container_name(old));
	assert_string_equal(container_name(young), "young");

	assert_ok(sem_post(&one_file));
	rig_done(&rig);
	assert_string_equal(container_name(old), "old");
	assert_int_equal(old->references, 1);
	assert_int_equal(young->references, 1);
}

static bool rename_just_before(void)
{
	write_file(DOCKER, "{\"Name\": \"/website\"}");
	return true;
}

static bool refuse(void)
{
	return !rename_just_before();
}

static void test_a_rename_that_no_watch_sees_is_polled_for(void **state)
{
	static bool (*const cases[])(void) = { rename_just_before, refuse };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(container_unrefp) struct container *web = NULL;
		uint64_t deadline_ns = monotonic_ns() + 60 * SECOND;
		struct naming_rig rig;

		write_file(DOCKER, "{\"Name\": \"/web\"}");
		before_watch = cases[i];
		rig_init(&rig);
		web = start_naming(&rig, "/docker/" ID);
		while (!streq(container_name(web) ?: "", "website") &&
		       monotonic_ns() < deadline_ns) {
			event_base_loopexit(rig.base, &(struct timeval){ .tv_usec = 10000 });
			assert_ok(event_base_dispatch(rig.base));
		}
		rig_done(&rig);
		assert_string_equal(container_name(web), "website");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_documents_of_the_wrong_shape_name_nothing),
		scratch_test(test_the_tree_is_bounded),
		scratch_test(test_a_file_is_parsed_again_only_once_it_changes),
		scratch_test(test_a_list_is_parsed_once_for_all),
		scratch_test(test_the_newest_of_a_list_is_named_from_its_end),
		scratch_test(test_log_links),
		scratch_test(test_a_cut_link_names_nothing_outside_a_pod),
		scratch_test(test_without_a_work_folder_there_is_no_mesos),
		scratch_test(test_a_file_that_hangs_holds_up_only_names),
		scratch_test(test_the_youngest_is_answered_before_the_next_file_is_read),
		scratch_test(test_a_rename_that_no_watch_sees_is_polled_for),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
