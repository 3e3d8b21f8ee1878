/* SPDX-License-Identifier: MIT */
/*
 * Asks the kernel for just the names that are wanted, through BPF, which needs Linux 5.13. The
 * fallback is to read all of /proc/kallsyms, which costs more than the rest of a short profile.
 */
#include "lib/profiler/symbols.h"

#include "lib/util/alloc.h"

#ifdef ENABLE_BPF
#include <bpf/bpf.h>

#include "lib/profiler/kernel_symbols.skel.h"

DEFINE_CLEANUP(struct kernel_symbols_bpf *, kernel_symbols_bpf__destroy)

static bool find_with_bpf(struct symbols_query *queries, size_t n)
{
	CLEANUP(kernel_symbols_bpf__destroyp) struct kernel_symbols_bpf *bpf = NULL;

	libbpf_set_print(NULL);
	bpf = kernel_symbols_bpf__open_and_load();
	if (!bpf)
		return false;

	for (size_t i = 0; i < n; i++) {
		LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &queries[i].address,
			    .ctx_size_in = sizeof(queries[i].address));
		const char *name = bpf->bss->name;

		if (bpf_prog_test_run_opts(bpf_program__fd(bpf->progs.print_name), &run) < 0 ||
		    (int)run.retval <= 0)
			return false;

		/* The kernel appends " [module]", and prints the address if it has no name. */
		if (!skip_prefix(name, "0x"))
			queries[i].name = xstrndup(name, strcspn(name, " "));
	}
	return true;
}
#endif

void symbols_from_kernel(struct symbols_query *queries, size_t n)
{
	CLEANUP(fclosep) FILE *kallsyms = NULL;

#ifdef ENABLE_BPF
	if (find_with_bpf(queries, n))
		return;
#endif
	kallsyms = fopen("/proc/kallsyms", "re");
	if (kallsyms)
		symbols_from_kallsyms(kallsyms, queries, n);
}
