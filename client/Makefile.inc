lib_LTLIBRARIES = client/lib/libcgperf.la
include_HEADERS = client/lib/cgperf.h
pkgconfig_DATA = client/lib/libcgperf.pc
bin_PROGRAMS = cgperf
EXTRA_DIST += client/lib/libcgperf.map

# The project's own programs link this, and not the shared library. They use the schema too, and
# protobuf-c tells messages by their descriptors' addresses, of which there must be one set.
noinst_LTLIBRARIES += client/lib/libclient.la
client_lib_libclient_la_SOURCES = \
	client/lib/connection.c \
	client/lib/internal.h \
	client/lib/query.c \
	client/lib/record.c \
	client/lib/reply.c \
	client/lib/stream.c client/lib/stream.h
client_lib_libclient_la_LIBADD = \
	proto/libmesos.la proto/libjson.la proto/libproto.la common/libcommon.la

client_lib_libcgperf_la_SOURCES =
client_lib_libcgperf_la_LIBADD = client/lib/libclient.la
client_lib_libcgperf_la_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 -no-undefined \
	-Wl,--version-script=$(srcdir)/client/lib/libcgperf.map
EXTRA_client_lib_libcgperf_la_DEPENDENCIES = client/lib/libcgperf.map

cgperf_SOURCES = \
	client/cli/doctor.c \
	client/cli/main.c \
	client/cli/stat.c \
	client/cli/stat_table.c client/cli/stat_table.h \
	client/cli/status.c \
	client/shared/cli.c client/shared/cli.h \
	client/shared/grid.c client/shared/grid.h \
	client/shared/scratch.c client/shared/scratch.h \
	client/shared/stop.c client/shared/stop.h \
	client/shared/words.c client/shared/words.h
cgperf_LDADD = client/lib/libclient.la kernel/libcgroups.la kernel/libcounters.la common/libcommon.la
cgperf_LDFLAGS = $(AM_LDFLAGS) $(PIE_LDFLAGS)
