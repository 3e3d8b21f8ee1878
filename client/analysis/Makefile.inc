noinst_LTLIBRARIES += interference/libfleet.la

interference_libfleet_la_SOURCES = \
	interference/fleet.c interference/fleet.h \
	interference/sentence.c interference/sentence.h

UNIT_TESTS += tests/unit/test_fleet tests/unit/test_scan tests/unit/test_sentence
tests_unit_test_fleet_LDADD = interference/libfleet.la $(LDADD)
tests_unit_test_scan_LDADD = $(LDADD) $(RECORDING_LIBS)
tests_unit_test_sentence_LDADD = interference/libfleet.la $(LDADD) $(RECORDING_LIBS)
