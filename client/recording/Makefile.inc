noinst_LTLIBRARIES += client/recording/librecording.la

client_recording_librecording_la_SOURCES = \
	client/recording/anonymize.c client/recording/anonymize.h \
	client/recording/format.h \
	client/recording/lines.c client/recording/lines.h \
	client/recording/reader.c client/recording/reader.h \
	client/recording/reply.c client/recording/reply.h \
	client/recording/scan.c client/recording/scan.h \
	client/recording/siphash.c client/recording/siphash.h \
	client/recording/writer.c client/recording/writer.h \
	proto/json_parse.c proto/json_parse.h
client_recording_librecording_la_LIBADD = $(JSON_LIBS) $(ZLIB_LIBS)

# A shared libcgperf hides its own copy of the last two.
RECORDING_LIBS = client/recording/librecording.la client/lib/libclient.la \
	proto/libproto.la common/libcommon.la

cgperf_SOURCES += client/cli/watch.c
cgperf_LDADD += $(RECORDING_LIBS)

EXTRA_DIST += tests/recordings
