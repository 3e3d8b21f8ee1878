noinst_LTLIBRARIES += lib/util/libutil.la
lib_util_libutil_la_SOURCES = \
	lib/util/alloc.c lib/util/alloc.h \
	lib/util/arena.c lib/util/arena.h \
	lib/util/clock.h \
	lib/util/escape.c lib/util/escape.h \
	lib/util/event_name.c lib/util/event_name.h \
	lib/util/file.c lib/util/file.h \
	lib/util/hash.h \
	lib/util/json.h \
	lib/util/parse.c lib/util/parse.h \
	lib/util/prefetch.h \
	lib/util/problem.c lib/util/problem.h \
	lib/util/selector.c lib/util/selector.h \
	lib/util/strv.c lib/util/strv.h \
	lib/util/suggestion.c lib/util/suggestion.h \
	lib/util/tenant_quota.c lib/util/tenant_quota.h \
	lib/util/util.h

# Apart, so that only the two services need libevent and libsystemd.
noinst_LIBRARIES += lib/util/libservice.a
lib_util_libservice_a_SOURCES = \
	lib/util/acceptor.c lib/util/acceptor.h \
	lib/util/connection_list.c lib/util/connection_list.h \
	lib/util/http_server.c lib/util/http_server.h \
	lib/util/io_job.c lib/util/io_job.h \
	lib/util/log.c lib/util/log.h \
	lib/util/loop.c lib/util/loop.h

UTIL_LIBS = lib/util/libutil.la
SERVICE_LIBS = lib/util/libservice.a $(EVENT_LIBS) $(SYSTEMD_LIBS)
