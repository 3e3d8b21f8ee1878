/* SPDX-License-Identifier: MIT */
/*
 * An allocator that fails when the panel says so, for the daemon and all its libraries. Each new
 * point that fails is written to standard error, in offsets for addr2line.
 */
#include <execinfo.h>
#include <grp.h>
#include <json-c/json.h>
#include <pthread.h>
#include <signal.h>
#include <unwind.h>

#include "lib/util/util.h"
#include "tests/faults/panel.h"

#define MAX_FRAMES 48

/* AddressSanitizer's function if it is there, so that it still finds leaks; else glibc's. */
#define DECLARE_REAL(name)                                                                  \
	__typeof__(name) asan_##name __asm__("__interceptor_" #name) __attribute__((weak)); \
	__typeof__(name) libc_##name __asm__("__libc_" #name)
#define REAL(name) (asan_##name ?: libc_##name)

DECLARE_REAL(malloc);
DECLARE_REAL(calloc);
DECLARE_REAL(realloc);

struct stack {
	void *frames[MAX_FRAMES];
	int n;
	uint64_t hash;
	uintptr_t callee; /* of the frame that comes next */
	bool is_spared;
};

static bool must_not_fail(uintptr_t caller, uintptr_t callee)
{
	/* AddressSanitizer asks where each new thread's stack is. */
	if (caller == (uintptr_t)pthread_getattr_np)
		return true;
	/* Before version 0.17, json-c does not check its copy of a key, and crashes. */
	return caller == (uintptr_t)json_tokener_parse_ex && callee == (uintptr_t)strdup &&
	       json_c_version_num() < 17 << 8;
}

/* Of an address, only its place in the page and in the function are the same in every run. */
static _Unwind_Reason_Code add_frame(struct _Unwind_Context *frame, void *context)
{
	uintptr_t address = _Unwind_GetIP(frame), function = _Unwind_GetRegionStart(frame);
	struct stack *stack = context;

	if (!address || stack->n == MAX_FRAMES)
		return _URC_END_OF_STACK;
	stack->frames[stack->n++] = (void *)address; /* NOLINT(performance-no-int-to-ptr) */
	stack->hash += (address - function) << 12 | (address & 0xfff);
	stack->hash = (stack->hash ^ stack->hash >> 29) * UINT64_C(0x9e3779b97f4a7c15);
	stack->is_spared |= must_not_fail(function, TAKE(stack->callee, function));
	return _URC_NO_REASON;
}

static _Atomic uint64_t *place_of(uint64_t hash)
{
	size_t i = (hash >> 32) % MAX_POINTS;

	while (panel->points[i] && panel->points[i] != hash)
		i = (i + 1) % MAX_POINTS;
	return &panel->points[i];
}

/* Of threads that come to a new point together, one fails. */
static bool fails_here(int64_t fate)
{
	struct stack stack = {};

	_Unwind_Backtrace(add_frame, &stack);
	if (stack.is_spared || fate == FAIL_ALL)
		return !stack.is_spared;
	if (*place_of(stack.hash) ||
	    !atomic_compare_exchange_strong(&panel->fate, &fate,
					    fate == FAIL_ONCE ? SPARE : FAIL_ALL))
		return false;

	*place_of(stack.hash) = stack.hash;
	panel->n_points++;
	backtrace_symbols_fd(stack.frames, stack.n, STDERR_FILENO);
	return true;
}

static bool fails(void)
{
	int64_t fate = panel ? panel->fate : SPARE;

	if (panel && ++panel->allocations == panel->fatal_allocation)
		kill(getpid(), SIGKILL);
	if (fate == SPARE || !fails_here(fate))
		return false;
	errno = ENOMEM;
	return true;
}

/* Both lose some bytes of their own when an allocation fails. */
STANDS_IN const char *libraries_leaks(void) __asm__("__lsan_default_suppressions");

const char *libraries_leaks(void)
{
	return "leak:cgroup_init\nleak:libjson-c.so\n";
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
STANDS_IN void *malloc(size_t size)
{
	return fails() ? NULL : REAL(malloc)(size);
}

STANDS_IN void *calloc(size_t n, size_t size)
{
	return fails() ? NULL : REAL(calloc)(n, size);
}

STANDS_IN void *realloc(void *memory, size_t size)
{
	return size && fails() ? NULL : REAL(realloc)(memory, size);
}

/* glibc's name service crashes or aborts where an allocation fails, so it is left out. */
STANDS_IN struct group *getgrnam(const char *name)
{
	return NULL;
}

/* AddressSanitizer's own versions of the rest would not come through the above. */

STANDS_IN void *reallocarray(void *memory, size_t n, size_t size)
{
	return __builtin_mul_overflow(n, size, &size) ? NULL : realloc(memory, size);
}

STANDS_IN char *strndup(const char *text, size_t limit)
{
	size_t length = strnlen(text, limit);
	char *copy = calloc(1, length + 1);

	return copy ? memcpy(copy, text, length) : NULL;
}

STANDS_IN char *strdup(const char *text)
{
	size_t size = strlen(text) + 1;
	char *copy = malloc(size);

	return copy ? memcpy(copy, text, size) : NULL;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
