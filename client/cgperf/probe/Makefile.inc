client_cgperf_libcommand_a_SOURCES += \
	client/cgperf/probe/estimate.c client/cgperf/probe/estimate.h \
	client/cgperf/probe/experiment.c client/cgperf/probe/experiment.h \
	client/cgperf/probe/freezer.c client/cgperf/probe/freezer.h \
	client/cgperf/probe/holder.c client/cgperf/probe/holder.h \
	client/cgperf/probe/output.c client/cgperf/probe/output.h \
	client/cgperf/probe/probe.h \
	client/cgperf/probe/subjects.c client/cgperf/probe/subjects.h
