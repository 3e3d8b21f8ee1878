noinst_LTLIBRARIES += interference/libfleet.la

interference_libfleet_la_SOURCES = \
	interference/fleet.c interference/fleet.h \
	interference/sentence.c interference/sentence.h

cgperf_SOURCES += client/cli/analyze.c \
	client/analysis/analysis.c client/analysis/analysis.h \
	client/analysis/charts.c client/analysis/charts.h \
	client/analysis/progress.c client/analysis/progress.h \
	client/analysis/samples.c client/analysis/samples.h \
	client/analysis/svg.c client/analysis/svg.h
cgperf_LDADD += interference/libinterference.la interference/libfleet.la proto/libjson.la \
	proto/libproto.la common/libcommon.la -lm

check_PROGRAMS += tests/bench/interference_load
tests_bench_interference_load_LDADD = -lpthread

UNIT_TESTS += tests/unit/test_fleet tests/unit/test_jobs tests/unit/test_scan tests/unit/test_sentence
tests_unit_test_fleet_LDADD = interference/libfleet.la $(LDADD)
tests_unit_test_scan_LDADD = $(LDADD) $(RECORDING_LIBS)
tests_unit_test_sentence_LDADD = interference/libfleet.la $(LDADD) $(RECORDING_LIBS)

dist_doc_DATA += docs/scheduler.md
