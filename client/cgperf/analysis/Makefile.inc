client_cgperf_libcommand_a_SOURCES += \
	client/cgperf/analysis/analysis.c client/cgperf/analysis/analysis.h \
	client/cgperf/analysis/charts.c client/cgperf/analysis/charts.h \
	client/cgperf/analysis/svg.c
