lib_LTLIBRARIES = client/lib/libcgperf.la
include_HEADERS = client/lib/cgperf.h
pkgconfig_DATA = client/lib/libcgperf.pc
bin_PROGRAMS = cgperf
EXTRA_DIST += client/lib/libcgperf.map

client_lib_libcgperf_la_SOURCES = \
	client/lib/connection.c \
	client/lib/internal.h \
	client/lib/query.c \
	client/lib/record.c \
	client/lib/reply.c \
	client/lib/stream.c client/lib/stream.h
client_lib_libcgperf_la_LIBADD = \
	proto/libmesos.la proto/libjson.la proto/libproto.la common/libcommon.la
client_lib_libcgperf_la_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 -no-undefined \
	-Wl,--version-script=$(srcdir)/client/lib/libcgperf.map
EXTRA_client_lib_libcgperf_la_DEPENDENCIES = client/lib/libcgperf.map

cgperf_SOURCES = \
	client/cli/cli.c client/cli/cli.h \
	client/cli/doctor.c \
	client/cli/grid.c client/cli/grid.h \
	client/cli/main.c \
	client/cli/stat.c \
	client/cli/stat_table.c client/cli/stat_table.h \
	client/cli/status.c \
	client/cli/words.c client/cli/words.h
cgperf_LDADD = client/lib/libcgperf.la kernel/libcgroups.la kernel/libcounters.la common/libcommon.la
cgperf_LDFLAGS = $(AM_LDFLAGS) $(PIE_LDFLAGS)
if ENABLE_STATIC
# With libtool, this links only the project's own libraries statically, so that ./cgperf is the
# program itself and no wrapper script.
cgperf_LDFLAGS += -static
endif
