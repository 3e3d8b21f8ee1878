bin_PROGRAMS = cgperf
cgperf_SOURCES = client/cgperf/main.c
cgperf_LDADD = $(COMMAND_LIBS)
cgperf_LDFLAGS = $(AM_LDFLAGS) $(PIE_LDFLAGS)

# All but main(), so that tests can link it.
noinst_LIBRARIES += client/cgperf/libcommand.a
client_cgperf_libcommand_a_SOURCES = \
	client/cgperf/analyze.c \
	client/cgperf/check.c \
	client/cgperf/diff.c \
	client/cgperf/doctor.c \
	client/cgperf/incidents.c \
	client/cgperf/overwrite.c client/cgperf/overwrite.h \
	client/cgperf/probe.c \
	client/cgperf/profile.c \
	client/cgperf/stat.c \
	client/cgperf/status.c \
	client/cgperf/top.c \
	client/cgperf/watch.c \
	client/cgperf/why.c

COMMAND_LIBS = client/cgperf/libcommand.a $(LIB_LOOKUP) $(LIB_PROFILER) $(LIB_DETECTOR) \
	$(LIB_ARCHIVE) proto/libjson_parse.a \
	client/libcgperf/libclient.la $(NCURSES_LIBS) $(SODIUM_LIBS)

include client/cgperf/analysis/Makefile.inc
include client/cgperf/archive/Makefile.inc
include client/cgperf/common/Makefile.inc
include client/cgperf/doctor/Makefile.inc
include client/cgperf/probe/Makefile.inc
include client/cgperf/recording/Makefile.inc
include client/cgperf/top/Makefile.inc
include client/cgperf/why/Makefile.inc
