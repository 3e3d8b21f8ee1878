/* SPDX-License-Identifier: MIT */
/* Profiles as folded stacks, stacks and pprof. */
#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/load.h"
#include "lib/profiler/output/pairing.h"
#include "tests/fuzz/fuzz.h"

static FILE *nowhere;

void fuzz_set_up(void)
{
	nowhere = fopen("/dev/null", "we");
	assert_non_null(nowhere);
}

static void check_sums(const struct calltree_node *node)
{
	uint64_t sum = node->weights.self[CALLTREE_AFTER];

	for (const struct calltree_node *child = node->children; child; child = child->next)
		assert_false(
			__builtin_add_overflow(sum, child->weights.total[CALLTREE_AFTER], &sum));
	assert_int_equal(sum, node->weights.total[CALLTREE_AFTER]);
}

static void leave_mangled(char **names, size_t n)
{
}

static void check_file(struct input input)
{
	CLEANUP(calltree_done) struct calltree tree = {}, merged = {};
	const char *path = fuzz_file(input);
	struct profile_metadata metadata;
	struct problem why = {};
	int r;

	poison(metadata);
	r = profile_load(path, &tree, CALLTREE_AFTER, &why, &metadata);
	if (r < 0) {
		expect_refusal(r, &why);
		expect_untouched(metadata);
		return;
	}
	for (size_t i = 0; i < metadata.n_events; i++)
		expect_printable(metadata.events[i].name);
	assert_ok(profile_load(path, &tree, CALLTREE_BEFORE, &why, &metadata));
	calltree_finish(&tree);
	for (const struct calltree_node *node = &tree.root; (node = calltree_next(node));) {
		assert_true(node->function->name[0]);
		expect_printable(node->function->name);
		assert_int_equal(node->weights.total[CALLTREE_BEFORE],
				 node->weights.total[CALLTREE_AFTER]);
		check_sums(node);
	}
	assert_ok(pairing_merge(
		(struct pairing_input[]){ { &tree, &tree.root }, { &tree, &tree.root } },
		leave_mangled, &merged));
	for (const struct calltree_node *node = &merged.root; node; node = calltree_next(node))
		assert_int_equal(node->weights.total[CALLTREE_BEFORE],
				 node->weights.total[CALLTREE_AFTER]);
	svg_write_changes(&merged, (const char *[]){ "before", "after" }, nowhere);
}

/* Loaded into the other side of the profile's own tree, a file must weigh the same everywhere. */
static void check_written(const struct profile *profile,
			  void (*write)(const struct profile *profile, FILE *stream))
{
	CLEANUP(calltree_done) struct calltree tree = {};
	CLEANUP(freep) char *text = NULL;
	struct profile_metadata metadata;
	struct problem why;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	write(profile, stream);
	assert_ok(fclose(stream));
	calltree_of_profile(&tree, profile);
	expect(profile_load(fuzz_file((struct input){ text, size }), &tree, CALLTREE_BEFORE, &why,
			    &metadata) == 0,
	       "%s: %s", why.text, text);
	for (const struct calltree_node *node = &tree.root; (node = calltree_next(node));)
		expect(node->weights.self[CALLTREE_BEFORE] == node->weights.self[CALLTREE_AFTER],
		       "\"%s\" differs in: %s", node->function->name, text);
}

/* The names of a thread, a binary and its functions, with a NUL after each. */
static void check_names(struct input input)
{
	CLEANUP(profile_done) struct profile profile = { .event = "cpu-clock" };
	struct profile_sample sample = { .period = 1, .pid = 7, .tid = 8, .thread = input.text };
	const char *end = input.text + input.size, *binary = strchr(input.text, '\0') + 1;
	const struct profile_frame *frames[4];
	size_t n = 0;

	for (const char *name = binary; name < end && n < ARRAY_SIZE(frames); n++) {
		name = strchr(name, '\0') + 1;
		if (name < end && streq(name, PROFILE_UNKNOWN_FUNCTION))
			return;
		frames[n] = profile_add_frame(
			&profile,
			&(struct profile_frame){ .function = name < end ? name : NULL,
						 .binary = binary,
						 .address = n,
						 .kernel = profile_binary_is_kernel(binary) });
	}
	sample.stack = profile_add_stack(&profile, frames, n);
	profile_add_sample(&profile, &sample);
	check_written(&profile, folded_write);
	check_written(&profile, stacks_write);
	check_written(&profile, pprof_write);
}

const struct parser fuzz_parsers[] = { { 'f', check_file }, { 'n', check_names }, {} };
