client_cgperf_libcommand_a_SOURCES += \
	client/cgperf/doctor/expectations.c client/cgperf/doctor/expectations.h \
	client/cgperf/doctor/loops.c client/cgperf/doctor/loops.h \
	client/cgperf/doctor/machine.c client/cgperf/doctor/machine.h \
	client/cgperf/doctor/scratch_cgroups.c client/cgperf/doctor/scratch_cgroups.h \
	client/cgperf/doctor/self_test.c client/cgperf/doctor/self_test.h \
	client/cgperf/doctor/trial.c client/cgperf/doctor/trial.h
