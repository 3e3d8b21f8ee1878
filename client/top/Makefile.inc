# All of top that needs no terminal, so that the unit tests can link it.
TOP_MODEL_FILES = \
	client/shared/columns.c client/shared/columns.h \
	client/top/detail.c client/top/detail.h \
	client/top/model.c client/top/model.h \
	client/top/sheet.c client/top/sheet.h \
	client/top/view.c client/top/view.h

# What those call.
TOP_SUPPORT_FILES = client/shared/cli.c client/shared/grid.c client/shared/words.c

cgperf_SOURCES += $(TOP_MODEL_FILES) \
	client/cli/top.c \
	client/shared/feed.c client/shared/feed.h \
	client/cli/incidents.c client/cli/incidents.h \
	client/top/chronicle.c client/top/chronicle.h \
	client/top/incidents.c client/top/incidents.h \
	client/top/keys.c client/top/keys.h \
	client/top/live.c \
	client/top/replay.c \
	client/top/screen.c client/top/screen.h \
	client/top/source.h \
	client/top/spool.c client/top/spool.h \
	client/top/table.c client/top/table.h \
	client/top/terminal.c client/top/terminal.h
cgperf_LDADD += interference/libinterference.la proto/libproto.la common/libcommon.la \
	$(NCURSES_LIBS) $(ZLIB_LIBS)
