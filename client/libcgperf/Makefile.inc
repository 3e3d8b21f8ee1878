lib_LTLIBRARIES = client/libcgperf/libcgperf.la
include_HEADERS = client/libcgperf/cgperf.h
pkgconfig_DATA = client/libcgperf/libcgperf.pc
EXTRA_DIST += client/libcgperf/libcgperf.map

LIBCGPERF_FILES = \
	client/libcgperf/connection.c \
	client/libcgperf/internal.h \
	client/libcgperf/ledger.c client/libcgperf/ledger.h \
	client/libcgperf/query.c \
	client/libcgperf/record.c \
	client/libcgperf/reply.c
LIBCGPERF_PROTO = proto/libmesos.la proto/libjson.la proto/libproto.la

# The project's own programs link this, and not the shared library. They use the schema too, and
# protobuf-c tells messages by their descriptors' addresses, of which there must be one set.
noinst_LTLIBRARIES += client/libcgperf/libclient.la
client_libcgperf_libclient_la_SOURCES = $(LIBCGPERF_FILES)
client_libcgperf_libclient_la_LIBADD = proto/libpack.la $(LIBCGPERF_PROTO) $(UTIL_LIBS)

# The shared library takes only two files of lib/util, since most others abort without memory.
client_libcgperf_libcgperf_la_SOURCES = $(LIBCGPERF_FILES) lib/util/event_name.c lib/util/problem.c
client_libcgperf_libcgperf_la_LIBADD = $(LIBCGPERF_PROTO)
client_libcgperf_libcgperf_la_LDFLAGS = $(AM_LDFLAGS) -version-info 1:0:1 -no-undefined \
	-Wl,--version-script=$(srcdir)/client/libcgperf/libcgperf.map
EXTRA_client_libcgperf_libcgperf_la_DEPENDENCIES = client/libcgperf/libcgperf.map
