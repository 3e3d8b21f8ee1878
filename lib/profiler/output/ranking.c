/* SPDX-License-Identifier: MIT */
/* Sorts functions by their share of the samples, or by its change, and prints the first ones. */
#include "lib/profiler/output/ranking.h"

#include <inttypes.h>
#include <math.h>
#include <wchar.h>

/* A shorter name says too little, so in a narrow terminal the line wraps instead. */
#define MIN_NAME_WIDTH 16
/* Less than this would be printed as no change. */
#define MIN_CHANGE 0.00005

struct ranking_row {
	const struct calltree_function *function;
	double change; /* of its own share; with one profile, that share */
};

static int compare_ranks(const void *first, const void *second)
{
	const struct ranking_row *a = first, *b = second;

	if (fabs(a->change) != fabs(b->change))
		return fabs(a->change) < fabs(b->change) ? 1 : -1;
	if (a->change != b->change)
		return a->change < b->change ? 1 : -1;
	return strcmp(a->function->name, b->function->name);
}

static double change_of(const struct calltree *tree, const uint64_t weight[CALLTREE_N_SIDES])
{
	return calltree_share(tree, weight, CALLTREE_AFTER) -
	       calltree_share(tree, weight, CALLTREE_BEFORE);
}

/* Returns the functions that changed, by falling size of change. The caller frees the array. */
static struct ranking_row *rank_functions(const struct calltree *tree, size_t *ret_n)
{
	struct ranking_row *ranks = xcalloc(tree->n_functions + 1, sizeof(*ranks));
	size_t n = 0;

	for (struct intern_entry *entry = tree->functions; entry; entry = entry->hh.next) {
		const struct calltree_function *function = entry->value;

		ranks[n] =
			(struct ranking_row){ function, change_of(tree, function->weights.self) };
		n += fabs(ranks[n].change) >= MIN_CHANGE;
	}
	qsort(ranks, n, sizeof(*ranks), compare_ranks);
	*ret_n = n;
	return ranks;
}

/* Returns how many bytes of the text fit into `room` columns. */
static size_t bytes_that_fit(const char *text, size_t room)
{
	size_t length = strlen(text), n = 0;

	while (n < length) {
		wchar_t character;
		ssize_t step = (ssize_t)mbrtowc(&character, text + n, length - n, &(mbstate_t){});
		size_t columns = step > 0 && wcwidth(character) >= 0 ? wcwidth(character) : 1;

		if (columns > room)
			break;
		room -= columns;
		n += step > 0 ? step : 1;
	}
	return n;
}

/* Finishes a row with a name. A long one loses its end, which in C++ is the arguments. */
static void print_name(const struct calltree_function *function, size_t used, size_t width,
		       FILE *stream)
{
	const char *name = function->name, *mark = function->kernel ? PROFILE_KERNEL_MARK : "";
	size_t room = max_u64(saturating_sub(width, used + strlen(mark)), MIN_NAME_WIDTH);

	if (width == 0 || !name[bytes_that_fit(name, room)])
		fprintf(stream, "%s%s\n", name, mark);
	else
		fprintf(stream, "%.*s…%s\n", (int)bytes_that_fit(name, room - 1), name, mark);
}

void ranking_print_hottest(const struct profile *profile, size_t max_rows, size_t width,
			   FILE *stream)
{
	CLEANUP(calltree_done) struct calltree tree = {};
	CLEANUP(freep) struct ranking_row *ranks = NULL;
	size_t n;

	calltree_of_profile(&tree, profile);
	ranks = rank_functions(&tree, &n);

	if (n > 0)
		fprintf(stream, "%7s  %7s  %11s  FUNCTION\n", "SELF", "TOTAL",
			profile_event_is_time(profile->event) ? "SAMPLES" : "EVENTS");
	for (size_t i = 0; i < min_u64(n, max_rows); i++) {
		const struct calltree_weights *weights = &ranks[i].function->weights;
		int used =
			fprintf(stream, "%6.2f%%  %6.2f%%  %11" PRIu64 "  ", 100 * ranks[i].change,
				100 * calltree_share(&tree, weights->total, CALLTREE_AFTER),
				weights->self[CALLTREE_AFTER]);

		print_name(ranks[i].function, used, width, stream);
	}
}

/* A function that is on no stack of one side has a dash there. */
static int print_share(const struct calltree *tree, const struct calltree_weights *weights,
		       enum calltree_side side, FILE *stream)
{
	if (weights->total[side] == 0)
		return fprintf(stream, "%7s  ", "-");
	return fprintf(stream, "%6.2f%%  ", 100 * calltree_share(tree, weights->self, side));
}

void ranking_print_changes(const struct calltree *tree, size_t max_rows, size_t width, FILE *stream)
{
	size_t n;
	CLEANUP(freep) struct ranking_row *ranks = rank_functions(tree, &n);

	if (n == 0)
		fputs("No function's own share of the samples has changed.\n", stream);
	else
		fprintf(stream, "%7s  %7s  %7s  %12s  FUNCTION\n", "BEFORE", "AFTER", "CHANGE",
			"WITH CALLEES");
	for (size_t i = 0; i < min_u64(n, max_rows); i++) {
		const struct calltree_weights *weights = &ranks[i].function->weights;
		int used = print_share(tree, weights, CALLTREE_BEFORE, stream);

		used += print_share(tree, weights, CALLTREE_AFTER, stream);
		used += fprintf(stream, "%+7.2f  %+12.2f  ", 100 * ranks[i].change,
				100 * change_of(tree, weights->total));
		print_name(ranks[i].function, used, width, stream);
	}
}
