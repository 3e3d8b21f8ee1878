noinst_LTLIBRARIES += interference/libinterference.la

interference_libinterference_la_SOURCES = \
	interference/board.c interference/board.h \
	interference/detector.c interference/detector.h \
	interference/dossier.c interference/dossier.h \
	interference/fleet.c interference/fleet.h \
	interference/gauge.c interference/gauge.h \
	interference/incident.c interference/incident.h \
	interference/inquiry.c interference/inquiry.h \
	interference/intake.c interference/intake.h \
	interference/jobs.c interference/jobs.h \
	interference/meter.c interference/meter.h \
	interference/roster.c interference/roster.h \
	interference/sentence.c interference/sentence.h \
	interference/track.c interference/track.h \
	interference/verdict.c interference/verdict.h \
	interference/watch.c interference/watch.h
interference_libinterference_la_LIBADD = $(ZLIB_LIBS) -lm

EXTRA_DIST += tests/interference

UNIT_TESTS += tests/unit/test_detector tests/unit/test_detector_memory \
	tests/unit/test_detector_norms tests/unit/test_fleet tests/unit/test_jobs \
	tests/unit/test_sentence
FAKE_HOST_FILES = tests/unit/fake_host.c tests/unit/fake_host.h
tests_unit_test_detector_SOURCES = tests/unit/test_detector.c $(FAKE_HOST_FILES)
tests_unit_test_detector_memory_SOURCES = tests/unit/test_detector_memory.c $(FAKE_HOST_FILES)
tests_unit_test_detector_memory_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=calloc,--wrap=strdup
tests_unit_test_detector_norms_SOURCES = tests/unit/test_detector_norms.c $(FAKE_HOST_FILES)
tests_unit_test_sentence_LDADD = $(LDADD) $(RECORDING_LIBS)

dist_doc_DATA += docs/interference.md docs/scheduler.md
