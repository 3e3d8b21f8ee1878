noinst_LTLIBRARIES += proto/libproto.la proto/libjson.la proto/libmesos.la
dist_pkgdata_DATA = proto/cgperf.proto
BUILT_SOURCES += proto/cgperf.pb-c.c proto/cgperf.pb-c.h

proto_libproto_la_SOURCES = proto/compact.h proto/compact_decoder.c proto/compact_decoder.h \
	proto/frame.c proto/frame.h proto/ratios.c proto/ratios.h \
	proto/reflect.c proto/reflect.h proto/schema.h
nodist_proto_libproto_la_SOURCES = proto/cgperf.pb-c.c proto/cgperf.pb-c.h
proto_libproto_la_LIBADD = $(PROTOBUF_LIBS)

proto_libjson_la_SOURCES = proto/json.c proto/json.h
proto_libjson_la_LIBADD = $(JSON_LIBS)

# These abort when memory runs out, so libcgperf must not link them.
noinst_LIBRARIES += proto/libjson_parse.a
proto_libjson_parse_a_SOURCES = proto/json_parse.c proto/json_parse.h
noinst_LTLIBRARIES += proto/libpack.la
proto_libpack_la_SOURCES = proto/pack.c proto/pack.h \
	proto/compact_encoder.c proto/compact_encoder.h
nodist_proto_libpack_la_SOURCES = proto/state.pb-c.c proto/state.pb-c.h
BUILT_SOURCES += proto/state.pb-c.c proto/state.pb-c.h
EXTRA_DIST += proto/state.proto

proto_libmesos_la_SOURCES = proto/mesos.c proto/mesos.h
nodist_proto_libmesos_la_SOURCES = proto/mesos.pb-c.c proto/mesos.pb-c.h
BUILT_SOURCES += proto/mesos.pb-c.c proto/mesos.pb-c.h
EXTRA_DIST += proto/mesos.proto

proto/%.pb-c.c proto/%.pb-c.h: $(srcdir)/proto/%.proto
	$(AM_V_GEN)$(MKDIR_P) proto && $(PROTOC_C) --proto_path=$(srcdir)/proto --c_out=proto $<

PROTO_LIBS = proto/libjson_parse.a proto/libpack.la \
	proto/libmesos.la proto/libjson.la proto/libproto.la
