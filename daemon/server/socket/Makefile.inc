daemon_libdaemon_a_SOURCES += \
	daemon/server/socket/client.c daemon/server/socket/client.h \
	daemon/server/socket/connection.c daemon/server/socket/connection.h \
	daemon/server/socket/encoder.c daemon/server/socket/encoder.h \
	daemon/server/socket/follower.c daemon/server/socket/follower.h \
	daemon/server/socket/limits.h \
	daemon/server/socket/listener.c daemon/server/socket/listener.h \
	daemon/server/socket/server.c daemon/server/socket/server.h
