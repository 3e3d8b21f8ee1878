/* SPDX-License-Identifier: MIT */
/*
 * A program whose profile is known. Its arguments are steps, done in order. MS is CPU time.
 *
 *   split MS     three quarters in shop::checkout, and one in shop::audit, under 20 KiB of stack
 *   huge MS      under 100 KiB of stack
 *   hollow MS    under a frame with a page that is not in memory
 *   absurd MS    under a frame whose rules name register 234,881,024
 *   recurse MS   under 1,500 small frames
 *   clock MS     in the vDSO
 *   read MS      in the kernel
 *   yield MS     in switches to whoever else wants the CPU
 *   handler MS   in a signal handler
 *   jit MS       under code that it makes, and lists in /tmp/perf-PID.map
 *   plugin MS    in libplugin.so, which is this file again, and is loaded only now
 *   thread MS    in a new thread, called "helper"
 *   child MS     in a new process
 *   faults N     take N page faults in shop::touch
 *   exec PATH    go on in another copy of the program
 *   fork N       have a child do the next N words, and go on after them
 *   join DIR     move into a cgroup
 *   say WORD     print a line
 *   wait -       sleep until a line, or the end, of standard input
 */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define FOR_MS(ms) for (double end = cpu_ms() + (ms); cpu_ms() < end;)

static double cpu_ms()
{
	timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

namespace shop
{
FRAME void spin(long rounds)
{
	unsigned long value = 1;

	while (rounds--) {
		value *= value;
		asm volatile("" : "+r"(value));
	}
}

FRAME void burn(long ms)
{
	FOR_MS(ms) spin(200000);
}

template <int bytes> FRAME void descend(int depth, void (*work)(long), long amount)
{
	volatile char locals[bytes];

	for (int i = 0; i < bytes; i += 4096)
		locals[i] = 0;
	depth > 0 ? descend<bytes>(depth - 1, work, amount) : work(amount);
	locals[0] = !locals[0];
}

FRAME void checkout(long rounds)
{
	spin(3 * rounds);
}

FRAME void audit(long rounds)
{
	descend<256>(75, spin, rounds);
}

FRAME void touch(long n)
{
	char *page = (char *)mmap(0, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	while (n--) {
		*(volatile char *)page = 1;
		madvise(page, 1, MADV_DONTNEED);
	}
}
} // namespace shop

extern "C" FRAME void in_plugin(long ms)
{
	shop::burn(ms);
}

static FRAME void in_hollow_frame(long ms)
{
	char locals[40000];
	char *page = locals + 20000 - (unsigned long)(locals + 20000) % getpagesize();

	madvise(page, 1, MADV_DONTNEED);
	shop::burn(ms);
}

static FRAME void in_absurd_frame(long ms)
{
	asm volatile(".cfi_escape 0x07, 0x80, 0x80, 0x80, 0x70");
	shop::burn(ms);
}

static FRAME void in_child(long ms)
{
	shop::burn(ms);
}

static FRAME void *in_thread(void *ms)
{
	pthread_setname_np(pthread_self(), "helper");
	shop::burn((long)ms);
	return nullptr;
}

static FRAME void in_handler(int, siginfo_t *info, void *)
{
	shop::burn(info->si_value.sival_int);
}

/* The rounds vary, so that the sampling clock cannot fall into step with them. */
static FRAME void split(long ms)
{
	FOR_MS(ms)
	{
		long rounds = 100000 + random() % 100000;

		shop::checkout(rounds);
		shop::audit(rounds);
	}
}

static FRAME void read_clock(long ms)
{
	timespec now;

	FOR_MS(ms) for (int i = 0; i < 10000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
}

static FRAME void read_zeros(long ms)
{
	static char block[1 << 20];
	int fd = open("/dev/zero", O_RDONLY);

	FOR_MS(ms) if (read(fd, block, sizeof(block)) < 0) err(1, "read");
}

static FRAME void raise_signal(long ms)
{
	struct sigaction action = {};

	action.sa_sigaction = in_handler;
	action.sa_flags = SA_SIGINFO;
	sigaction(SIGUSR2, &action, nullptr);
	pthread_sigqueue(pthread_self(), SIGUSR2, sigval{ (int)ms });
}

/* The code sets up a frame, and calls its second argument with its first. */
static FRAME void run_made_code(long ms)
{
#ifdef __aarch64__
	const unsigned code[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0 };
#else
	const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3 };
#endif
	char *page = (char *)mmap(0, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];

	memcpy(page, code, sizeof(code));
	__builtin___clear_cache(page, page + sizeof(code));
	mprotect(page, 1, PROT_READ | PROT_EXEC);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	dprintf(open(path, O_WRONLY | O_CREAT | O_EXCL | O_NONBLOCK, 0600),
		"%lx %zx Script:total cart.js\n", (long)page, sizeof(code));
	((void (*)(long, void (*)(long)))page)(ms, shop::burn);
}

static FRAME void run_plugin(long ms)
{
	void *plugin = dlopen("libplugin.so", RTLD_NOW);

	if (!plugin)
		errx(1, "%s", dlerror());
	((void (*)(long))dlsym(plugin, "in_plugin"))(ms);
	dlclose(plugin);
}

static FRAME void run_thread(long ms)
{
	pthread_t thread;

	pthread_create(&thread, nullptr, in_thread, (void *)ms);
	pthread_join(thread, nullptr);
}

static FRAME void run_child(long ms)
{
	pid_t child = fork();

	if (child == 0) {
		in_child(ms);
		_exit(0);
	}
	waitpid(child, nullptr, 0);
}

static void join(const char *dir)
{
	if (write(openat(open(dir, O_PATH), "cgroup.procs", O_WRONLY), "0", 1) != 1)
		err(1, "join %s", dir);
}

static constexpr struct {
	const char *name;
	void (*run)(long);
} works[] = {
	{ "split", split },
	{ "huge", [](long ms) { shop::descend<10240>(9, shop::burn, ms); } },
	{ "hollow", in_hollow_frame },
	{ "absurd", in_absurd_frame },
	{ "recurse", [](long ms) { shop::descend<1>(1500, shop::burn, ms); } },
	{ "clock", read_clock },
	{ "read", read_zeros },
	{ "yield",
	  [](long ms) {
		  FOR_MS(ms)
		  sched_yield();
	  } },
	{ "handler", raise_signal },
	{ "jit", run_made_code },
	{ "plugin", run_plugin },
	{ "thread", run_thread },
	{ "child", run_child },
	{ "faults", shop::touch },
};

int main(int argc, char **argv)
{
	for (int i = 1; i + 1 < argc; i += 2) {
		const char *step = argv[i], *word = argv[i + 1];
		long number = strtol(word, nullptr, 10);
		char c;

		for (const auto &work : works)
			if (!strcmp(step, work.name))
				work.run(number);
		if (!strcmp(step, "exec") && execv(word, argv + i + 1) < 0)
			err(1, "exec %s", word);
		if (!strcmp(step, "fork"))
			fork() == 0 ? argc = i + 2 + number : i += number;
		if (!strcmp(step, "join"))
			join(word);
		if (!strcmp(step, "say"))
			dprintf(STDOUT_FILENO, "%s\n", word);
		while (!strcmp(step, "wait") && read(STDIN_FILENO, &c, 1) == 1 && c != '\n')
			continue;
	}
	while (wait(nullptr) > 0)
		continue;
}
