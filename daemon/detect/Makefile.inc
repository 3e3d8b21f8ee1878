daemon_libdaemon_la_SOURCES += \
	daemon/detect/detection.c daemon/detect/detection.h \
	daemon/detect/disk.c daemon/detect/disk.h \
	daemon/detect/errand.c daemon/detect/errand.h \
	daemon/detect/fleet_file.c daemon/detect/fleet_file.h \
	daemon/detect/journal.c daemon/detect/journal.h \
	daemon/detect/store.c daemon/detect/store.h \
	daemon/detect/warning.h

UNIT_TESTS += tests/unit/test_board tests/unit/test_store
tests_unit_test_store_LDFLAGS = $(WITH_FAKE_CLOCK) -Wl,--wrap=log_write \
	-Wl,--wrap=write,--wrap=fsync,--wrap=renameat

# The daemon, with a detector whose input and output the system tests can reach.
check_PROGRAMS += tests/cgperfd-staged
tests_cgperfd_staged_SOURCES = daemon/main.c tests/system/stage.c
tests_cgperfd_staged_LDADD = daemon/libdaemon.la $(RECORDING_LIBS)
tests_cgperfd_staged_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=detector_new,--wrap=detector_begin,--wrap=sd_journal_sendv
