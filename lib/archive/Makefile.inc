noinst_LIBRARIES += lib/archive/libarchive.a
lib_archive_libarchive_a_SOURCES = \
	lib/archive/decoder.c lib/archive/decoder.h \
	lib/archive/encoder.c lib/archive/encoder.h \
	lib/archive/row.c lib/archive/row.h \
	lib/archive/segment.c lib/archive/segment.h
nodist_lib_archive_libarchive_a_SOURCES = proto/archive.pb-c.c proto/archive.pb-c.h
BUILT_SOURCES += proto/archive.pb-c.c proto/archive.pb-c.h
EXTRA_DIST += proto/archive.proto

LIB_ARCHIVE = lib/archive/libarchive.a $(ZSTD_LIBS) $(ZLIB_LIBS) -lm
