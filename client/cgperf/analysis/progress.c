/* SPDX-License-Identifier: MIT */
/* Times and prints the reports of progress. */
#include "client/cgperf/analysis/progress.h"

#include "lib/util/clock.h"

/* A terminal shows progress once a wait is noticeable. A log gets few enough lines to read. */
#define FIRST_NS NS_PER_S
#define TERMINAL_PERIOD_NS (200 * NS_PER_MS)
#define LOG_PERIOD_NS (10 * NS_PER_S)

#define ERASE_LINE "\r\033[K"

void progress_init(struct progress *progress)
{
	*progress = (struct progress){
		.on_terminal = isatty(STDERR_FILENO) && !streq(getenv("TERM") ?: "dumb", "dumb"),
	};
	progress->due_ns = monotonic_ns() + (progress->on_terminal ? FIRST_NS : LOG_PERIOD_NS);
}

bool progress_is_due(const struct progress *progress)
{
	return monotonic_ns() >= progress->due_ns;
}

void progress_show(struct progress *progress, uint64_t n_snapshots, double share)
{
	char percent[16] = "";

	if (share >= 0)
		snprintf(percent, sizeof(percent), " (%.0f%%)", 100 * share);
	fprintf(stderr, "%scgperf: analysed %ju snapshots%s%s", progress->shown ? ERASE_LINE : "",
		(uintmax_t)n_snapshots, percent, progress->on_terminal ? "" : "\n");

	progress->shown = progress->on_terminal;
	progress->due_ns =
		monotonic_ns() + (progress->on_terminal ? TERMINAL_PERIOD_NS : LOG_PERIOD_NS);
}

void progress_clear(struct progress *progress)
{
	if (TAKE(progress->shown, false))
		fputs(ERASE_LINE, stderr);
}
