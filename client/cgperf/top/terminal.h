/* SPDX-License-Identifier: MIT */
/* Takes over the terminal and restores it, reads its keys and signals, and draws text on it. */
#pragma once

#include <curses.h>

#include "lib/util/util.h"

/* Curses ignores the colour pairs unless terminal_open() has turned colours on. */
#define TERMINAL_BAR (A_REVERSE | COLOR_PAIR(COLOR_CYAN))
#define TERMINAL_SORTED_BAR (A_REVERSE | A_BOLD | COLOR_PAIR(COLOR_YELLOW))
#define TERMINAL_HISTORY COLOR_PAIR(COLOR_GREEN)
#define TERMINAL_WARNING (A_BOLD | COLOR_PAIR(COLOR_RED))

struct terminal {
	SCREEN *screen;
	int signal_fd;
	int fatal_signal; /* that asked top to end */
	bool is_over;	  /* after such a signal, or once the terminal is gone */
};

/* Starts curses and catches signals. Reports a failure, and returns an exit status. */
int terminal_open(struct terminal *terminal);
/* Restores the terminal. After a fatal signal, the process then dies of that. */
void terminal_close(struct terminal *terminal);

/*
 * Sleeps until fd is readable, unless it is -1, or until a monotonic time. Returns true, and
 * sooner, for a key, a new size or a signal.
 */
bool terminal_wait(struct terminal *terminal, int fd, uint64_t due_ns);

/* Tells whether the user's own locale is UTF-8. The program's always is, for the sake of widths. */
bool terminal_has_unicode(void);

/* Returns the next character or TERMINAL_FUNCTION_KEY() that has been typed, or 0. */
long terminal_read_key(void);

/* Tells one of curses's KEY_ codes apart from the character of the same number. */
#define TERMINAL_FUNCTION_KEY(code) (-(long)(code))

/*
 * Draws UTF-8 text, as far as the screen goes, with "?" for what the terminal cannot show.
 * Returns the column after it.
 */
int terminal_put(int y, int x, attr_t style, const char *text);

/* Fills a line with blanks. */
void terminal_fill(int y, attr_t style);
