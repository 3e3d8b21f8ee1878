/* SPDX-License-Identifier: MIT */
/* Takes over the terminal and restores it, reads its keys and signals, and draws text on it. */
#pragma once

#include <curses.h>
#include <signal.h>

#include "lib/util/util.h"

enum terminal_style {
	TERMINAL_PLAIN,
	TERMINAL_STRONG,
	TERMINAL_FAINT,
	TERMINAL_BAR,	     /* titles, and the line above a pane */
	TERMINAL_SORTED_BAR, /* the title that the rows are sorted by */
	TERMINAL_SELECTED,
	TERMINAL_HISTORY,
	TERMINAL_WARNING,
	TERMINAL_N_STYLES,
};

struct terminal {
	SCREEN *screen;
	int signal_fd;
	sigset_t old_mask;
	bool has_unicode; /* in the user's own locale */
	attr_t styles[TERMINAL_N_STYLES];
	int fatal_signal; /* that asked top to end */
};

/* Checks that input and output are a terminal. Reports a failure, and returns an exit status. */
int terminal_check(void);

/* Starts curses and catches signals. Reports a failure, and returns an exit status. */
int terminal_open(struct terminal *terminal);
/* Restores the terminal. After a fatal signal, the process then dies of that. */
void terminal_close(struct terminal *terminal);

enum terminal_event {
	TERMINAL_WOKEN,	 /* the descriptor, or the time */
	TERMINAL_INPUT,	 /* a key, or a new size */
	TERMINAL_CLOSED, /* a fatal signal, or the terminal is gone */
};

/* Sleeps until the user does something, fd is readable unless it is -1, or a monotonic time. */
enum terminal_event terminal_wait(struct terminal *terminal, int fd, uint64_t due_ns);

/* Gives the next character or TERMINAL_FUNCTION_KEY() that has been typed, if any. */
bool terminal_read_key(long *ret);

/* Tells one of curses's KEY_ codes apart from the character of the same number. */
#define TERMINAL_FUNCTION_KEY(code) (-(long)(code))

/*
 * Draws UTF-8 text, as far as the screen goes, with "?" for what the terminal cannot show.
 * Returns the column after it.
 */
int terminal_put(const struct terminal *terminal, int y, int x, enum terminal_style style,
		 const char *text);

/* Fills a line with blanks. */
void terminal_fill(const struct terminal *terminal, int y, enum terminal_style style);
