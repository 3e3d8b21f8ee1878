/* SPDX-License-Identifier: MIT */
#pragma once

#include <malloc.h>
#include <protobuf-c/protobuf-c.h>
#include <setjmp.h>
#include <stdarg.h>

#include "lib/cgroup/mounts.h"
#include "lib/perf/events.h"
#include "lib/util/clock.h"

/* Needs setjmp.h and stdarg.h before it. */
#include <cmocka.h>

#define MS NS_PER_MS
#define SECOND NS_PER_S

/* A container's id, as most runtimes make them. */
#define ID "3f9a0b1c2d3e4f5061728394a5b6c7d8e9f00112233445566778899aabbccdde"

/* Names the function that stands in for `symbol` in a program linked with --wrap=symbol. */
#define WRAPS(symbol) __asm__("__wrap_" #symbol)
#define REAL(symbol) __asm__("__real_" #symbol)

/* An assertion with a message. abort() is not reached, but tells analysers that the test ends. */
#define expect(condition, ...)                 \
	do {                                   \
		if (!(condition)) {            \
			fail_msg(__VA_ARGS__); \
			abort();               \
		}                              \
	} while (0)

#define assert_ok(call) expect_int(#call, call, 0)

/* In these, `what` names the case. Texts may be NULL. */
void expect_int(const char *what, int64_t got, int64_t want);
void expect_text(const char *what, const char *got, const char *want);
void expect_contains(const char *text, const char *part);
/* `want` has single quotes in place of double ones. */
void expect_json(const char *what, const ProtobufCMessage *message, const char *want);

/* A test that runs in an empty temporary folder of its own. */
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)
int scratch_enter(void **state);
int scratch_leave(void **state);

/* Text that can be returned by value and used as textf(...).text. */
struct text {
	char text[1024];
};

PRINTF(1) struct text textf(const char *format, ...);

/* Adds a word to a list that is separated by spaces. */
void text_add(struct text *list, const char *word);

/* These make the folders above as well. */
void make_folder(const char *path);
void write_file(const char *path, const char *content);

void remove_tree(const char *path);
uint64_t inode_of(const char *path);
size_t open_descriptors(void);

/* Skips the test unless a folder here has a link for each subfolder, as a cgroup has. */
void need_link_counts(void);

/* Hierarchies in folders of the current one. Each has the folder's name, or NULL if not mounted. */
struct mounts fake_mounts(const char *const folders[CONTROLLER_COUNT]);

/* Splits at any of the separators. */
struct strv split(const char *text, const char *separators);

/* The default events of a CPU that is not in the table. */
#define GENERIC_EVENTS \
	"cycles,instructions,cache-references,cache-misses,context-switches,page-faults"

/* Encodes a list for the machine whose /proc and /sys are in the current folder, if any. */
struct event_list events_of(const char *names);

/* Null unless a sanitizer has replaced the allocator. */
size_t sanitizer_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes")
	__attribute__((weak));

static inline size_t heap_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return sanitizer_bytes ? sanitizer_bytes() : heap.uordblks + heap.hblkhd;
}
