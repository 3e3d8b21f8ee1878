noinst_LIBRARIES += lib/procfs/libprocfs.a
lib_procfs_libprocfs_a_SOURCES = \
	lib/procfs/process_table.c lib/procfs/process_table.h \
	lib/procfs/process_trees.c lib/procfs/process_trees.h \
	lib/procfs/procfs.c lib/procfs/procfs.h

LIB_PROCFS = lib/procfs/libprocfs.a
