daemon_libdaemon_a_SOURCES += \
	daemon/monitor/ancestors.c daemon/monitor/ancestors.h \
	daemon/monitor/derive.c daemon/monitor/derive.h \
	daemon/monitor/describe.c daemon/monitor/describe.h \
	daemon/monitor/health.c daemon/monitor/health.h \
	daemon/monitor/health_checks.c daemon/monitor/health_checks.h \
	daemon/monitor/history.c daemon/monitor/history.h \
	daemon/monitor/measure.c daemon/monitor/measure.h \
	daemon/monitor/monitor.c daemon/monitor/monitor.h \
	daemon/monitor/processes.c daemon/monitor/processes.h \
	daemon/monitor/scheduler.c daemon/monitor/scheduler.h \
	daemon/monitor/snapshot_batch_reader.c daemon/monitor/snapshot_batch_reader.h \
	daemon/monitor/snapshot_message_builder.c daemon/monitor/snapshot_message_builder.h \
	daemon/monitor/status.c daemon/monitor/status.h \
	daemon/monitor/subscription_cursor.c daemon/monitor/subscription_cursor.h \
	daemon/monitor/ticker.c daemon/monitor/ticker.h \
	daemon/monitor/timeline.c daemon/monitor/timeline.h \
	daemon/monitor/work_queue.c daemon/monitor/work_queue.h
