daemon_libdaemon_a_SOURCES += \
	daemon/state/fd_store.c daemon/state/fd_store.h \
	daemon/state/state_file.c daemon/state/state_file.h
