daemon_libdaemon_la_SOURCES += daemon/monitor/processes.c daemon/monitor/processes.h
