client_cgperf_libcommand_a_SOURCES += \
	client/cgperf/archive/catalog.c client/cgperf/archive/catalog.h \
	client/cgperf/archive/moment.c client/cgperf/archive/moment.h \
	client/cgperf/archive/past_incidents.c client/cgperf/archive/past_incidents.h \
	client/cgperf/archive/playback.c client/cgperf/archive/playback.h \
	client/cgperf/archive/selectors.c client/cgperf/archive/selectors.h \
	client/cgperf/archive/span.c client/cgperf/archive/span.h \
	client/cgperf/archive/usage_growth.c client/cgperf/archive/usage_growth.h \
	client/cgperf/archive/window.c client/cgperf/archive/window.h
