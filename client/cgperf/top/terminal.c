/* SPDX-License-Identifier: MIT */
/* Wraps curses, and waits for keys, signals and the source in one poll(). */
#define NCURSES_WIDECHAR 1
#include "client/cgperf/top/terminal.h"

#include <langinfo.h>
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <wctype.h>

#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/grid.h"

/* How long a lone Esc waits for the rest of a key's sequence. */
#define ESCAPE_DELAY_MS 50

int terminal_check(void)
{
	if (!isatty(STDOUT_FILENO) || !isatty(STDIN_FILENO))
		return cli_fail("top needs a terminal, and its %s is none; try cgperf watch",
				isatty(STDOUT_FILENO) ? "input" : "output");
	return EXIT_SUCCESS;
}

/* The program's own locale is UTF-8 whatever the user's, for the sake of widths. */
static bool user_has_unicode(void)
{
	locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
	bool is_utf8 = locale && streq(nl_langinfo_l(CODESET, locale), "UTF-8");

	if (locale)
		freelocale(locale);
	return is_utf8 && MB_CUR_MAX > 1;
}

static void choose_styles(struct terminal *terminal)
{
	static const struct {
		attr_t plain, coloured;
		short colour;
	} attributes[TERMINAL_N_STYLES] = {
		[TERMINAL_STRONG] = { A_BOLD },
		[TERMINAL_FAINT] = { A_DIM },
		[TERMINAL_BAR] = { A_REVERSE, A_REVERSE, COLOR_CYAN },
		[TERMINAL_SORTED_BAR] = { A_REVERSE | A_BOLD, A_REVERSE, COLOR_YELLOW },
		[TERMINAL_SELECTED] = { A_REVERSE },
		[TERMINAL_HISTORY] = { A_NORMAL, A_NORMAL, COLOR_GREEN },
		[TERMINAL_WARNING] = { A_BOLD, A_BOLD, COLOR_RED },
	};
	bool in_colour = !*(getenv("NO_COLOR") ?: "") && has_colors() && start_color() == OK &&
			 use_default_colors() == OK;

	for (enum terminal_style i = 0; i < TERMINAL_N_STYLES; i++)
		terminal->styles[i] = in_colour && attributes[i].colour &&
						      init_pair(i, attributes[i].colour, -1) == OK ?
					      attributes[i].coloured | COLOR_PAIR(i) :
					      attributes[i].plain;
}

/* Curses handles SIGTSTP itself. A signal that was ignored, as by nohup, stays so. */
static int catch_signals(struct terminal *terminal)
{
	static const int numbers[] = { SIGHUP,	SIGINT,	 SIGQUIT, SIGTERM, SIGUSR1,
				       SIGUSR2, SIGALRM, SIGCONT, SIGWINCH };
	struct sigaction action;
	sigset_t signals;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&signals, numbers[i]);

	terminal->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (terminal->signal_fd < 0)
		return last_error();
	sigprocmask(SIG_BLOCK, &signals, &terminal->old_mask);
	return 0;
}

int terminal_open(struct terminal *terminal)
{
	*terminal = (struct terminal){ .has_unicode = user_has_unicode() };
	if (catch_signals(terminal) < 0)
		return cli_fail("cannot catch signals: %m");

	terminal->screen = newterm(NULL, stdout, stdin);
	if (!terminal->screen || !tigetstr("cup")) {
		terminal_close(terminal);
		return cli_fail("top cannot draw on a terminal of type \"%s\"; set TERM",
				getenv("TERM") ?: "");
	}

	cbreak();
	noecho();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	choose_styles(terminal);
	return EXIT_SUCCESS;
}

void terminal_close(struct terminal *terminal)
{
	if (terminal->screen) {
		endwin();
		delscreen(TAKE_PTR(terminal->screen));
	}
	closep(&terminal->signal_fd);

	if (terminal->fatal_signal) {
		signal(terminal->fatal_signal, SIG_DFL);
		raise(terminal->fatal_signal);
	}
	sigprocmask(SIG_SETMASK, &terminal->old_mask, NULL);
}

/* SIGCONT counts as a new size too, since a stopped job is not told of one. */
static void take_signals(struct terminal *terminal)
{
	struct signalfd_siginfo info;
	struct winsize size;

	while (read(terminal->signal_fd, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo != SIGWINCH && info.ssi_signo != SIGCONT)
			terminal->fatal_signal = (int)info.ssi_signo;
		else if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 &&
			 resize_term(size.ws_row, size.ws_col) == OK)
			clearok(curscr, true);
	}
}

enum terminal_event terminal_wait(struct terminal *terminal, int fd, uint64_t due_ns)
{
	struct pollfd fds[] = { { STDIN_FILENO, POLLIN },
				{ terminal->signal_fd, POLLIN },
				{ fd, POLLIN } };
	uint64_t left_ms = saturating_sub(due_ns, monotonic_ns()) / NS_PER_MS + 1;

	poll(fds, ARRAY_SIZE(fds), (int)min_u64(left_ms, INT_MAX));
	if (fds[1].revents)
		take_signals(terminal);
	if (terminal->fatal_signal || (fds[0].revents & (POLLHUP | POLLERR | POLLNVAL)))
		return TERMINAL_CLOSED;
	return fds[0].revents || fds[1].revents ? TERMINAL_INPUT : TERMINAL_WOKEN;
}

bool terminal_read_key(long *ret)
{
	wint_t key;
	int kind = get_wch(&key);

	if (kind != ERR)
		*ret = kind == KEY_CODE_YES ? TERMINAL_FUNCTION_KEY(key) : (long)key;
	return kind != ERR;
}

int terminal_put(const struct terminal *terminal, int y, int x, enum terminal_style style,
		 const char *text)
{
	attrset(terminal->styles[style]);
	while (*text) {
		const char *start = text;
		int width = (int)grid_step(&text);
		wchar_t character;

		if (x + width > COLS || move(y, x) == ERR)
			return COLS;
		if (mbtowc(&character, start, text - start) > 0 && iswprint(character) &&
		    (terminal->has_unicode || character < 0x80))
			addnwstr(&character, 1);
		else
			addnstr("??", width);
		x += width;
	}
	return x;
}

void terminal_fill(const struct terminal *terminal, int y, enum terminal_style style)
{
	attrset(terminal->styles[style]);
	mvhline(y, 0, ' ', COLS);
}
