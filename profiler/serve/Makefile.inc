sbin_PROGRAMS += cgperf-profiled

cgperf_profiled_SOURCES = \
	profiler/serve/main.c \
	profiler/serve/order.c profiler/serve/order.h \
	profiler/serve/server.c profiler/serve/server.h \
	profiler/serve/worker.c profiler/serve/worker.h
cgperf_profiled_LDADD = $(PROFILER_LIBS) client/lib/libclient.la \
	common/libhttp_pool.la common/liblog.la $(EVENT_LIBS)
cgperf_profiled_LDFLAGS = $(cgperf_LDFLAGS)

nodist_systemdunit_DATA += systemd/cgperf-profiled.service
dist_systemdunit_DATA += systemd/cgperf-profiled.socket
dist_sysusers_DATA += systemd/sysusers.d/cgperf-profiled.conf
nodist_man_MANS = man/cgperf-profiled.8

EXTRA_DIST += man/cgperf-profiled.8.in systemd/cgperf-profiled.service.in
CLEANFILES += man/cgperf-profiled.8 systemd/cgperf-profiled.service

man/cgperf-profiled.8 systemd/cgperf-profiled.service: %: $(srcdir)/%.in Makefile
	$(SUBSTITUTE)
