noinst_LIBRARIES += client/liblookup.a
client_liblookup_a_SOURCES = \
	client/lookup.c client/lookup.h

LIB_LOOKUP = client/liblookup.a

include client/libcgperf/Makefile.inc
include client/cgperf/Makefile.inc
include client/cgperf-profiled/Makefile.inc
include client/cgperf-events/Makefile.inc
