noinst_LIBRARIES += lib/cgroup/libcgroups.a
lib_cgroup_libcgroups_a_SOURCES = \
	lib/cgroup/block.c lib/cgroup/block.h \
	lib/cgroup/fd_cache.c lib/cgroup/fd_cache.h \
	lib/cgroup/formats.c lib/cgroup/formats.h \
	lib/cgroup/io_table.c lib/cgroup/io_table.h \
	lib/cgroup/mounts.c lib/cgroup/mounts.h \
	lib/cgroup/tree.c lib/cgroup/tree.h \
	lib/cgroup/usage.c lib/cgroup/usage.h \
	lib/cgroup/watches.c lib/cgroup/watches.h

LIB_CGROUP = lib/cgroup/libcgroups.a $(CGROUP_LIBS)
