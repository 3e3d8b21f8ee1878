/* SPDX-License-Identifier: MIT */
/* awkward CGROUP.PROCS: joins the cgroup, and spins under names that trip readers up. */
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

/* (anonymous namespace)::Cursor::operator->() and operator+(Sum, Sum), as C++ mangles them. */
static void arrow(void) __asm__("_ZN12_GLOBAL__N_16CursorptEv");
static void plus(void) __asm__("_Zpl3SumS_");

static void plus(void)
{
	for (volatile int i = 0; i < 100000; i++)
		continue;
}

static void arrow(void)
{
	plus();
}

int main(int argc, char **argv)
{
	FILE *procs = fopen(argv[1], "w");

	if (!procs || fputs("0", procs) < 0 || fclose(procs) != 0)
		return 1;
	prctl(PR_SET_NAME, "#1 2.5: a;\033[m\n");
	puts("ready");
	fflush(stdout);

	alarm(120);
	for (;;)
		arrow();
}
