daemon_libdaemon_a_SOURCES += daemon/state/state_file.c daemon/state/state_file.h
