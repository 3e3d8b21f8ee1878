daemon_libdaemon_a_SOURCES += \
	daemon/monitor/batch.c daemon/monitor/batch.h \
	daemon/monitor/container.c daemon/monitor/container.h \
	daemon/monitor/cursor.c daemon/monitor/cursor.h \
	daemon/monitor/derive.c daemon/monitor/derive.h \
	daemon/monitor/discover.c daemon/monitor/discover.h \
	daemon/monitor/health.c daemon/monitor/health.h \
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
	daemon/monitor/work_queue.c daemon/monitor/work_queue.h
