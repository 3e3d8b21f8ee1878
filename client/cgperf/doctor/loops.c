/* SPDX-License-Identifier: MIT */
/* Runs the known loops. Their cores are in assembly, so that no compiler can change the counts. */
#include "client/cgperf/doctor/loops.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/util/clock.h"
#include "lib/util/prefetch.h"

/* A round is this many additions, and two instructions that repeat it. */
#define ROUND_ADDITIONS 62
#define ROUND_INSTRUCTIONS (ROUND_ADDITIONS + 2)

/* Each step takes about a millisecond, beside which the reading of the clocks is nothing. */
#define STEP_ROUNDS 50000
#define STEP_LOADS 32768
#define STEP_FAULTS 500
#define STEP_TURNS 10

/* A turn is long beside the few thousand instructions that the kernel takes for a switch. */
#define TURN_ROUNDS 4000
#define PARTNER_TURN_ROUNDS (3 * TURN_ROUNDS)

/* Prefetchers stay within 4 KiB, so each flushed line has that much to itself. */
#define FLUSHED_LINES 1024
#define FLUSHED_STRIDE (4096 + CACHE_LINE_BYTES)
#define FLUSHED_BYTES ((size_t)FLUSHED_LINES * FLUSHED_STRIDE)

/* Some CPUs add a constant without executing anything, so the sum is added to itself. */
#if defined(__x86_64__)
#define HAS_ASSEMBLY true
#define ADD "add %1, %1"
#define REPEAT "dec %0; jnz 1b"
#define FLUSH "clflush (%0)"
#define FENCE "mfence; lfence"
#elif defined(__aarch64__)
#define HAS_ASSEMBLY true
#define ADD "add %1, %1, %1"
#define REPEAT "subs %0, %0, #1; b.ne 1b"
#define FLUSH "dc civac, %0"
#define FENCE "dsb sy; isb"
#else
#define HAS_ASSEMBLY false
#define ADD ""
#define REPEAT ""
#define FLUSH ""
#define FENCE ""
#endif

static void add(unsigned long rounds, struct loop_work *work)
{
	unsigned long sum = 1;

	work->units[UNIT_ADDITION] += rounds * ROUND_ADDITIONS;
	work->units[UNIT_INSTRUCTION] += rounds * ROUND_INSTRUCTIONS;
	if (rounds > 0)
		__asm__ volatile("1:\n.rept " STRINGIFY(ROUND_ADDITIONS) "\n" ADD "\n.endr\n" REPEAT
				 : "+r"(rounds), "+r"(sum)
				 :
				 : "cc");
}

/* A sanitizer would load its own memory for each of these loads. */
static __attribute__((no_sanitize("address"))) void *follow(void *line, size_t loads,
							    struct loop_work *work)
{
	work->units[UNIT_LOAD] += loads;
	work->load_ns -= clock_ns(CLOCK_THREAD_CPUTIME_ID);
	while (loads-- > 0)
		line = *(void *volatile *)line;
	work->load_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID);
	return line;
}

static void step_additions(struct loops *loops, struct loop_work *work)
{
	add(STEP_ROUNDS, work);
}

static void step_cached(struct loops *loops, struct loop_work *work)
{
	loops->cached = follow(loops->cached, STEP_LOADS, work);
}

static void step_flushed(struct loops *loops, struct loop_work *work)
{
	for (size_t done = 0; done < STEP_LOADS / 8; done += FLUSHED_LINES) {
		for (size_t at = 0; at < FLUSHED_BYTES; at += FLUSHED_STRIDE)
			__asm__ volatile(FLUSH : : "r"(loops->memory + at) : "memory");
		__asm__ volatile(FENCE : : : "memory");
		loops->flushed = follow(loops->flushed, FLUSHED_LINES, work);
	}
}

static void step_faults(struct loops *loops, struct loop_work *work)
{
	size_t bytes = sysconf(_SC_PAGESIZE);
	char *page = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (int i = 0; page != MAP_FAILED && i < STEP_FAULTS; i++) {
		*(volatile char *)page = 1;
		madvise(page, bytes, MADV_DONTNEED);
		work->units[UNIT_FAULT]++;
	}
	if (page != MAP_FAILED)
		munmap(page, bytes);
}

static void give_turn(const struct loops *loops, unsigned long rounds)
{
	if (send(loops->partner_fd, &rounds, sizeof(rounds), MSG_NOSIGNAL) > 0)
		recv(loops->partner_fd, &rounds, sizeof(rounds), 0);
}

static __attribute__((noreturn)) void run_partner(int fd)
{
	struct loop_work work = {};

	for (unsigned long rounds; recv(fd, &rounds, sizeof(rounds), 0) > 0;) {
		add(rounds, &work);
		send(fd, &rounds, sizeof(rounds), MSG_NOSIGNAL);
	}
	_exit(EXIT_SUCCESS);
}

static void step_turns(struct loops *loops, struct loop_work *work)
{
	for (int i = 0; i < STEP_TURNS; i++) {
		add(TURN_ROUNDS, work);
		give_turn(loops, PARTNER_TURN_ROUNDS);
	}
}

static void step_switches(struct loops *loops, struct loop_work *work)
{
	for (int i = 0; i < LOOP_SWITCHES_PER_STEP; i++)
		give_turn(loops, 0);
}

static const struct {
	void (*step)(struct loops *loops, struct loop_work *work);
	bool is_portable;
} kinds[LOOP_COUNT] = {
	[LOOP_ADDITIONS] = { step_additions }, [LOOP_CACHED] = { step_cached, true },
	[LOOP_FLUSHED] = { step_flushed },     [LOOP_FAULTS] = { step_faults, true },
	[LOOP_TURNS] = { step_turns },	       [LOOP_SWITCHES] = { step_switches, true },
};

bool loops_have(enum loop_kind kind)
{
	return HAS_ASSEMBLY || kinds[kind].is_portable;
}

static uint64_t count_switches(void)
{
	struct rusage usage = {};

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

struct loop_work loops_run(struct loops *loops, enum loop_kind kind, uint64_t cpu_ns,
			   uint64_t wall_ns)
{
	uint64_t switches = count_switches(), began_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t deadline_ns = monotonic_ns() + wall_ns;
	struct loop_work work = { .fastest_step_ns = UINT64_MAX };

	do {
		uint64_t before_ns = work.units[UNIT_NS];

		kinds[kind].step(loops, &work);
		work.units[UNIT_NS] = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns;
		work.fastest_step_ns =
			min_u64(work.fastest_step_ns, work.units[UNIT_NS] - before_ns);
	} while (work.units[UNIT_NS] < cpu_ns && monotonic_ns() < deadline_ns);

	work.units[UNIT_SWITCH] = count_switches() - switches;
	return work;
}

/* Links lines into one cycle in a random order, by Sattolo's shuffle, and returns the first. */
static void *make_chain(char *memory, size_t lines, size_t stride)
{
	for (size_t i = 0; i < lines; i++)
		*(void **)(memory + i * stride) = memory + i * stride;
	for (size_t i = lines - 1; i > 0; i--) {
		void **other = (void **)(memory + random() % i * stride);

		SWAP(*(void **)(memory + i * stride), *other);
	}
	return memory;
}

int loops_init(struct loops *loops, size_t cached_bytes)
{
	size_t bytes = FLUSHED_BYTES + cached_bytes;
	char *memory;
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) < 0)
		return last_error();
	loops->partner_fd = fds[0];
	loops->partner = fork();
	if (loops->partner == 0) {
		close(fds[0]);
		run_partner(fds[1]);
	}
	close(fds[1]);
	if (loops->partner < 0)
		return last_error();

	memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return last_error();
	/* Huge pages spare the loads a walk of the page tables, which could miss the caches too. */
	madvise(memory, bytes, MADV_HUGEPAGE);
	loops->memory = memory;
	loops->bytes = bytes;
	loops->flushed = make_chain(memory, FLUSHED_LINES, FLUSHED_STRIDE);
	loops->cached = make_chain(memory + FLUSHED_BYTES, cached_bytes / CACHE_LINE_BYTES,
				   CACHE_LINE_BYTES);
	return 0;
}

void loops_done(struct loops *loops)
{
	if (loops->memory)
		munmap(loops->memory, loops->bytes);
	if (loops->partner)
		close(loops->partner_fd);
	if (loops->partner > 0)
		waitpid(loops->partner, NULL, 0);
}
