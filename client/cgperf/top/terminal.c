/* SPDX-License-Identifier: MIT */
/* Wraps curses, and waits for keys, signals and the source in one poll(). */
#define NCURSES_WIDECHAR 1
#include "client/cgperf/top/terminal.h"

#include <langinfo.h>
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <wctype.h>

#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/shutdown.h"
#include "client/cgperf/common/text_layout.h"

/* How long a lone Esc waits for the rest of a key's sequence. */
#define ESCAPE_DELAY_MS 50

bool terminal_has_unicode(void)
{
	static locale_t users;

	users = users					   ?:
			newlocale(LC_CTYPE_MASK, "", NULL) ?:
			ALLOC_CHECK(newlocale(LC_CTYPE_MASK, "C", NULL));
	return MB_CUR_MAX > 1 && streq(nl_langinfo_l(CODESET, users), "UTF-8");
}

int terminal_open(struct terminal *terminal)
{
	/* Curses handles SIGTSTP itself. */
	terminal->signal_fd = shutdown_signal_fd(
		(int[]){ SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGCONT, SIGWINCH, 0 });
	if (terminal->signal_fd < 0)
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
	if (!*(getenv("NO_COLOR") ?: "") && has_colors() && start_color() == OK &&
	    use_default_colors() == OK)
		for (short colour = COLOR_RED; colour <= COLOR_CYAN; colour++)
			init_pair(colour, colour, -1);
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
	shutdown_block_only(0);
}

bool terminal_wait(struct terminal *terminal, int fd, uint64_t due_ns)
{
	struct pollfd fds[] = { { STDIN_FILENO, POLLIN },
				{ terminal->signal_fd, POLLIN },
				{ fd, POLLIN } };
	uint64_t left_ms = saturating_sub(due_ns, monotonic_ns()) / NS_PER_MS + 1;
	struct winsize size;

	poll(fds, ARRAY_SIZE(fds), (int)min_u64(left_ms, INT_MAX));

	/* SIGCONT counts as a new size too, since a stopped job is not told of one. */
	for (int number; fds[1].revents && (number = shutdown_next_signal(terminal->signal_fd));)
		if (number != SIGWINCH && number != SIGCONT)
			terminal->fatal_signal = number;
		else if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 &&
			 resize_term(size.ws_row, size.ws_col) == OK)
			clearok(curscr, true);
	terminal->is_over =
		terminal->fatal_signal || (fds[0].revents & (POLLHUP | POLLERR | POLLNVAL));
	return fds[0].revents || fds[1].revents;
}

long terminal_read_key(void)
{
	wint_t key;
	int kind = get_wch(&key);

	return kind == ERR ? 0 : kind == KEY_CODE_YES ? TERMINAL_FUNCTION_KEY(key) : (long)key;
}

int terminal_put(int y, int x, attr_t style, const char *text)
{
	attrset(style);
	while (*text) {
		const char *start = text;
		int width = (int)text_step(&text);
		wchar_t character;

		if (x + width > COLS || move(y, x) == ERR)
			return COLS;
		if (mbtowc(&character, start, text - start) > 0 && iswprint(character) &&
		    (character < 0x80 || terminal_has_unicode()))
			addnwstr(&character, 1);
		else
			addnstr("??", width);
		x += width;
	}
	return x;
}

void terminal_fill(int y, attr_t style)
{
	attrset(style);
	mvhline(y, 0, ' ', COLS);
}
