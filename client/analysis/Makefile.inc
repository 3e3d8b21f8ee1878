cgperf_SOURCES += client/cli/analyze.c \
	client/analysis/analysis.c client/analysis/analysis.h \
	client/analysis/charts.c client/analysis/charts.h \
	client/analysis/progress.c client/analysis/progress.h \
	client/analysis/samples.c client/analysis/samples.h \
	client/analysis/svg.c client/analysis/svg.h
cgperf_LDADD += interference/libinterference.la proto/libjson.la proto/libproto.la \
	common/libcommon.la -lm

UNIT_TESTS += tests/unit/test_scan
tests_unit_test_scan_LDADD = $(LDADD) $(RECORDING_LIBS)
