client_cgperf_libcommand_a_SOURCES += \
	client/cgperf/common/cli.c client/cgperf/common/cli.h \
	client/cgperf/common/columns.c client/cgperf/common/columns.h \
	client/cgperf/common/feed.c client/cgperf/common/feed.h \
	client/cgperf/common/grid.c client/cgperf/common/grid.h \
	client/cgperf/common/scratch.c client/cgperf/common/scratch.h \
	client/cgperf/common/stop.c client/cgperf/common/stop.h \
	client/cgperf/common/words.c client/cgperf/common/words.h
