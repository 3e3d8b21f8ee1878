sbin_PROGRAMS = cgperfd
noinst_LTLIBRARIES += daemon/libdaemon.la

cgperfd_SOURCES = daemon/main.c
cgperfd_LDADD = daemon/libdaemon.la
cgperfd_LDFLAGS = $(AM_LDFLAGS) $(PIE_LDFLAGS)

daemon_libdaemon_la_SOURCES = \
	daemon/config.c daemon/config.h \
	daemon/config_file.c daemon/config_file.h \
	daemon/descriptors.c daemon/descriptors.h \
	daemon/privileges.c daemon/privileges.h \
	daemon/service.c daemon/service.h \
	daemon/settings.c daemon/settings.h \
	daemon/http/address.c daemon/http/address.h \
	daemon/http/body.c daemon/http/body.h \
	daemon/http/health.c daemon/http/health.h \
	daemon/http/http.c daemon/http/http.h \
	daemon/http/prometheus.c daemon/http/prometheus.h \
	daemon/http/scraper.c daemon/http/scraper.h \
	daemon/monitor/batch.c daemon/monitor/batch.h \
	daemon/monitor/container.c daemon/monitor/container.h \
	daemon/monitor/cursor.c daemon/monitor/cursor.h \
	daemon/monitor/derive.c daemon/monitor/derive.h \
	daemon/monitor/discover.c daemon/monitor/discover.h \
	daemon/monitor/history.c daemon/monitor/history.h \
	daemon/monitor/measure.c daemon/monitor/measure.h \
	daemon/monitor/monitor.c daemon/monitor/monitor.h \
	daemon/monitor/naming.c daemon/monitor/naming.h \
	daemon/monitor/processes.c daemon/monitor/processes.h \
	daemon/monitor/select.c daemon/monitor/select.h \
	daemon/monitor/state.h \
	daemon/monitor/status.c daemon/monitor/status.h \
	daemon/monitor/table.c daemon/monitor/table.h \
	daemon/monitor/tick.c daemon/monitor/tick.h \
	daemon/monitor/timeline.c daemon/monitor/timeline.h \
	daemon/runtime/conventions.c daemon/runtime/conventions.h \
	daemon/runtime/documents.c daemon/runtime/documents.h \
	daemon/runtime/finder.c daemon/runtime/finder.h \
	daemon/runtime/layout.c daemon/runtime/layout.h \
	daemon/runtime/names.c daemon/runtime/names.h \
	daemon/runtime/sources.c daemon/runtime/sources.h \
	daemon/serve/acceptor.c daemon/serve/acceptor.h \
	daemon/serve/connection.c daemon/serve/connection.h \
	daemon/serve/encoder.c daemon/serve/encoder.h \
	daemon/serve/follower.c daemon/serve/follower.h \
	daemon/serve/job.c daemon/serve/job.h \
	daemon/serve/listener.c daemon/serve/listener.h \
	daemon/serve/server.c daemon/serve/server.h \
	daemon/serve/subscription.c daemon/serve/subscription.h
daemon_libdaemon_la_LIBADD = \
	interference/libinterference.la \
	kernel/libcgroups.la kernel/libcounters.la kernel/libprocess.la \
	proto/libmesos.la proto/libjson.la proto/libproto.la \
	common/libhttp_pool.la common/libloop.la common/liblog.la common/libcommon.la \
	$(CAP_LIBS) $(EVENT_LIBS) $(INIH_LIBS) $(JSON_LIBS) $(SYSTEMD_LIBS) $(ZLIB_LIBS) -lpthread

dist_doc_DATA += docs/security.md
