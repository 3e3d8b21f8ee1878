daemon_libdaemon_a_SOURCES += \
	daemon/discovery/cgroup_entry.c daemon/discovery/cgroup_entry.h \
	daemon/discovery/container.c daemon/discovery/container.h \
	daemon/discovery/container_table.c daemon/discovery/container_table.h \
	daemon/discovery/discovery.c daemon/discovery/discovery.h \
	daemon/discovery/docker_labels.c daemon/discovery/docker_labels.h \
	daemon/discovery/host_path.c daemon/discovery/host_path.h \
	daemon/discovery/host_user.c daemon/discovery/host_user.h \
	daemon/discovery/limits.h \
	daemon/discovery/name_lookup.c daemon/discovery/name_lookup.h \
	daemon/discovery/name_rules.c daemon/discovery/name_rules.h \
	daemon/discovery/name_schedule.c daemon/discovery/name_schedule.h \
	daemon/discovery/names.c daemon/discovery/names.h \
	daemon/discovery/naming.c daemon/discovery/naming.h \
	daemon/discovery/pod_overhead.c daemon/discovery/pod_overhead.h \
	daemon/discovery/recognition.c daemon/discovery/recognition.h \
	daemon/discovery/runtime_folders.c daemon/discovery/runtime_folders.h \
	daemon/discovery/runtime_json.c daemon/discovery/runtime_json.h \
	daemon/discovery/selection.c daemon/discovery/selection.h
