/* SPDX-License-Identifier: MIT */
/*
 * Runs the demangler in a child process that a timer can end. A name of 200 bytes can expand to
 * terabytes of text, and the demangler cannot be told to stop.
 */
#include "lib/profiler/symbols.h"

#include <fcntl.h>
#include <libiberty/demangle.h>
#include <signal.h>
#include <sys/wait.h>

#include "lib/profiler/plt.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* Real names take microseconds. */
#define CPU_NS_PER_NAME (50 * NS_PER_MS)
/* After this many names have timed out, the rest of the binary's names stay mangled. */
#define MAX_CHILDREN 4

/* C++ and Rust's legacy scheme share the first prefix. The second is Rust's v0. */
static bool is_mangled(const struct symbols_query *query)
{
	return query->name && (skip_prefix(query->name, "_Z") || skip_prefix(query->name, "_R"));
}

static void write_name(const char *name, int fd)
{
	const char *stub = strstr(name, PLT_SUFFIX);
	CLEANUP(freep) char *symbol = xstrndup(name, stub ? (size_t)(stub - name) : SIZE_MAX);
	/* Rust comes first, since its legacy names are valid as C++ too. A stub is spelled as in
	 * perf. */
	CLEANUP(freep)
	char *plain =
		rust_demangle(symbol, DMGL_NO_OPTS) ?:
			cplus_demangle_v3(symbol, DMGL_NO_RECURSE_LIMIT | (stub ? 0 : DMGL_PARAMS));

	dprintf(fd, "%.*s%s%c", SYMBOLS_MAX_NAME_BYTES, plain ?: "",
		plain && stub ? PLT_SUFFIX : "", '\0');
}

/* Writes a string, which may be empty, for each mangled name. */
static void write_names(const struct symbols_query *queries, size_t n, int fd)
{
	const struct itimerval limit = { .it_value = timeval_of(CPU_NS_PER_NAME) };

	for (size_t i = 0; i < n; i++) {
		if (!is_mangled(&queries[i]))
			continue;
		setitimer(ITIMER_PROF, &limit, NULL);
		write_name(queries[i].name, fd);
	}
}

/* Reads the child's results, and returns how many queries it got through. */
static size_t collect(const struct symbols_query *queries, size_t n, FILE *answers, char **ret)
{
	for (size_t i = 0; i < n; i++) {
		CLEANUP(freep) char *answer = NULL;
		ssize_t length;

		if (!is_mangled(&queries[i]))
			continue;
		length = getdelim(&answer, &(size_t){ 0 }, '\0', answers);
		if (length <= 0 || answer[length - 1] != '\0')
			return i;
		if (*answer)
			ret[i] = TAKE_PTR(answer);
	}
	return n;
}

static size_t demangle_in_child(const struct symbols_query *queries, size_t n, char **ret)
{
	size_t done;
	FILE *answers;
	int ends[2];
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return n;
	child = fork();
	if (child == 0) {
		close(ends[0]);
		signal(SIGPROF, SIG_DFL);
		write_names(queries, n, ends[1]);
		_exit(EXIT_SUCCESS);
	}
	close(ends[1]);

	answers = ALLOC_CHECK(fdopen(ends[0], "r"));
	done = collect(queries, n, answers, ret);
	fclose(answers);
	if (child > 0)
		waitpid(child, NULL, 0);
	return done;
}

void symbols_demangle(const struct symbols_query *queries, size_t n, char **ret)
{
	for (size_t i = 0, children = 0; i < n && children < MAX_CHILDREN; i++) {
		if (!is_mangled(&queries[i]))
			continue;
		children++;
		i += demangle_in_child(queries + i, n - i, ret + i);

		/* Skip the other addresses in the function whose name ended the child. */
		while (i + 1 < n && queries[i].name && queries[i + 1].name &&
		       streq(queries[i + 1].name, queries[i].name))
			i++;
	}
}
