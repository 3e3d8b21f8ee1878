noinst_LTLIBRARIES += common/libcommon.la common/libhttp_pool.la common/liblog.la common/libloop.la

common_libcommon_la_SOURCES = \
	common/arena.c common/arena.h \
	common/clock.h \
	common/escape.c common/escape.h \
	common/file.c common/file.h \
	common/folder.h \
	common/hash.h \
	common/json.h \
	common/memstream.c common/memstream.h \
	common/nearest.c common/nearest.h \
	common/parse.c common/parse.h \
	common/prefetch.h \
	common/problem.c common/problem.h \
	common/strv.c common/strv.h \
	common/textfile.c common/textfile.h \
	common/util.h

# Apart, so that only the two services need libevent.
common_libhttp_pool_la_SOURCES = common/http_pool.c common/http_pool.h
common_libhttp_pool_la_LIBADD = $(EVENT_LIBS)
common_libloop_la_SOURCES = common/loop.c common/loop.h
common_libloop_la_LIBADD = $(EVENT_LIBS)

# Apart, so that only the daemon needs libsystemd.
common_liblog_la_SOURCES = common/log.c common/log.h
common_liblog_la_LIBADD = $(SYSTEMD_LIBS)

UNIT_TESTS += tests/unit/test_nearest
