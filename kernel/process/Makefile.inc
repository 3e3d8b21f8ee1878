noinst_LTLIBRARIES += kernel/libprocess.la

kernel_libprocess_la_SOURCES = \
	kernel/process/census.c kernel/process/census.h \
	kernel/process/forest.c kernel/process/forest.h \
	kernel/process/procfs.c kernel/process/procfs.h \
	kernel/process/walk.c kernel/process/walk.h

daemon_libdaemon_la_SOURCES += daemon/monitor/processes.c daemon/monitor/processes.h
daemon_libdaemon_la_LIBADD += kernel/libprocess.la
