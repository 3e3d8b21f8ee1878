cgperf_SOURCES += client/cli/top.c
cgperf_LDADD += $(NCURSES_LIBS)
