daemon_libdaemon_a_SOURCES += \
	daemon/monitor/batch.c daemon/monitor/batch.h \
	daemon/monitor/cursor.h \
	daemon/monitor/derive.c daemon/monitor/derive.h \
	daemon/monitor/describe.c daemon/monitor/describe.h \
	daemon/monitor/health.c daemon/monitor/health.h \
	daemon/monitor/health_checks.c daemon/monitor/health_checks.h \
	daemon/monitor/history.c daemon/monitor/history.h \
	daemon/monitor/measure.c daemon/monitor/measure.h \
	daemon/monitor/monitor.c daemon/monitor/monitor.h \
	daemon/monitor/overhead.c daemon/monitor/overhead.h \
	daemon/monitor/processes.c daemon/monitor/processes.h \
	daemon/monitor/scheduler.c daemon/monitor/scheduler.h \
	daemon/monitor/snapshot.c daemon/monitor/snapshot.h \
	daemon/monitor/snapshot_batch.c daemon/monitor/snapshot_batch.h \
	daemon/monitor/status.h \
	daemon/monitor/status_message.c daemon/monitor/status_message.h \
	daemon/monitor/subscription_cursor.c daemon/monitor/subscription_cursor.h \
	daemon/monitor/ticker.c daemon/monitor/ticker.h \
	daemon/monitor/timeline.c daemon/monitor/timeline.h \
	daemon/monitor/work_queue.c daemon/monitor/work_queue.h \
	daemon/discovery/cgroup_entry.c daemon/discovery/cgroup_entry.h \
	daemon/discovery/container.c daemon/discovery/container.h \
	daemon/discovery/container_table.c daemon/discovery/container_table.h \
	daemon/discovery/discovery.c daemon/discovery/discovery.h \
	daemon/discovery/naming.c daemon/discovery/naming.h \
	daemon/discovery/selection.c daemon/discovery/selection.h \
	daemon/discovery/limits.h
