client_cgperf_libcommand_a_SOURCES += \
	client/cgperf/top/detail.c \
	client/cgperf/top/keys.c \
	client/cgperf/top/listing.c client/cgperf/top/listing.h \
	client/cgperf/top/live.c \
	client/cgperf/top/model.c client/cgperf/top/model.h \
	client/cgperf/top/past.c \
	client/cgperf/top/replay.c \
	client/cgperf/top/replay_timeline.c client/cgperf/top/replay_timeline.h \
	client/cgperf/top/screen.c client/cgperf/top/screen.h \
	client/cgperf/top/source.h \
	client/cgperf/top/table.c client/cgperf/top/table.h \
	client/cgperf/top/terminal.c client/cgperf/top/terminal.h \
	client/cgperf/top/usage_fields.c client/cgperf/top/usage_fields.h \
	client/cgperf/top/view.c client/cgperf/top/view.h
