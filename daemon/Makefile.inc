sbin_PROGRAMS += cgperfd
cgperfd_SOURCES = daemon/main.c
cgperfd_LDADD = $(DAEMON_LIBS)
cgperfd_LDFLAGS = $(AM_LDFLAGS) $(PIE_LDFLAGS)

# All but main(), so that tests can link it.
noinst_LIBRARIES += daemon/libdaemon.a
daemon_libdaemon_a_SOURCES = \
	daemon/config.c daemon/config.h \
	daemon/config_file.c \
	daemon/privileges.c \
	daemon/service.c daemon/service.h \
	daemon/settings.c daemon/settings.h

DAEMON_LIBS = daemon/libdaemon.a $(LIB_ARCHIVE) $(LIB_DETECTOR) \
	$(LIB_CGROUP) $(LIB_PERF) $(LIB_PROCFS) \
	$(PROTO_LIBS) $(SERVICE_LIBS) $(UTIL_LIBS) $(CAP_LIBS) $(INIH_LIBS) $(ZLIB_LIBS) -lpthread

include daemon/state/Makefile.inc
include daemon/discovery/Makefile.inc
include daemon/monitor/Makefile.inc
include daemon/detector/Makefile.inc
include daemon/archive/Makefile.inc
include daemon/server/http/Makefile.inc
include daemon/server/socket/Makefile.inc
