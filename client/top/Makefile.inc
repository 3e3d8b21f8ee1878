cgperf_SOURCES += client/cli/columns.c client/cli/columns.h client/cli/top.c
cgperf_LDADD += $(NCURSES_LIBS)
