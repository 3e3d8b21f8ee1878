/* SPDX-License-Identifier: MIT */
/*
 * Victims and neighbours: interference_load serve|thrash|spin
 *
 *   serve   follows pointers through a quarter of the L2 cache, with one page fault a round
 *   thrash  writes through the next 8 of its 128 MiB, which empties the caches
 *   spin    computes, and touches no memory
 *
 * It does nothing until standard input has a line, and ends with that input. Each line gives the
 * microseconds that it sleeps after each unit of work; a negative number stops the work.
 */
#include <err.h>
#include <pthread.h>
#include <sys/mman.h>

#include "lib/util/clock.h"
#include "lib/util/util.h"

#define CACHE_LINE 64
#define USUAL_L2_BYTES BIT(20)
#define THRASHED_LINES (128 * BIT(20) / CACHE_LINE)
#define PIECE_LINES (THRASHED_LINES / 16)
/* A time, since a count of iterations that is harmless on one CPU model hurts on another. */
#define SPIN_NS 120000

struct line {
	_Alignas(CACHE_LINE) volatile size_t next;
};

struct load {
	const struct role *role;
	struct line *lines;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	long pause_us;
};

static void *map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	return memory;
}

static void serve(struct line *lines, struct line *page)
{
	for (size_t at = lines[0].next; at != 0;)
		at = lines[at].next;
	page->next = 1;
	madvise(page, sizeof(*page), MADV_DONTNEED);
}

static void thrash(struct line *lines, struct line *page)
{
	struct line *piece = lines + page->next;

	for (size_t i = 0; i < PIECE_LINES; i++)
		piece[i].next++;
	page->next = (page->next + PIECE_LINES) % THRASHED_LINES;
}

static void spin(struct line *lines, struct line *page)
{
	uint64_t end_ns = monotonic_ns() + SPIN_NS;

	while (monotonic_ns() < end_ns)
		continue;
}

/* Small enough to stay in the cache whatever runs on the core's other thread. */
static size_t served_lines(void)
{
	long bytes = 0;

#ifdef _SC_LEVEL2_CACHE_SIZE
	bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
	return (bytes > 0 ? (size_t)bytes : USUAL_L2_BYTES) / 4 / CACHE_LINE;
}

static const struct role {
	const char *name;
	void (*work)(struct line *lines, struct line *page);
	size_t n_lines; /* 0 for served_lines() */
} roles[] = {
	{ "serve", serve, 0 },
	{ "thrash", thrash, THRASHED_LINES },
	{ "spin", spin, 1 },
};

/* Puts each line after a random earlier one: one ring, in an order that no prefetcher guesses. */
static struct line *make_ring(size_t n)
{
	struct line *lines = map(n * sizeof(*lines));

	for (size_t i = 1; i < n; i++) {
		struct line *before = &lines[random() % i];

		lines[i].next = before->next;
		before->next = i;
	}
	return lines;
}

static void *run_thread(void *context)
{
	struct line *page = map(sizeof(*page));
	struct load *load = context;

	for (;;) {
		long pause_us;

		pthread_mutex_lock(&load->lock);
		while ((pause_us = load->pause_us) < 0)
			pthread_cond_wait(&load->changed, &load->lock);
		pthread_mutex_unlock(&load->lock);

		load->role->work(load->lines, page);
		if (pause_us > 0)
			usleep(pause_us);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static struct load load = { .lock = PTHREAD_MUTEX_INITIALIZER,
				    .changed = PTHREAD_COND_INITIALIZER,
				    .pause_us = -1 };
	pthread_t thread;
	char line[32];

	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(roles); i++)
		if (streq(argv[1], roles[i].name))
			load.role = &roles[i];
	if (!load.role)
		errx(2, "usage: interference_load serve|thrash|spin");

	load.lines = make_ring(load.role->n_lines ?: served_lines());
	if (pthread_create(&thread, NULL, run_thread, &load) != 0)
		errx(1, "cannot start a thread");
	dprintf(STDOUT_FILENO, "ready\n");

	while (fgets(line, sizeof(line), stdin)) {
		pthread_mutex_lock(&load.lock);
		load.pause_us = strtol(line, NULL, 10);
		pthread_cond_broadcast(&load.changed);
		pthread_mutex_unlock(&load.lock);
	}
	return 0;
}
