noinst_LTLIBRARIES += profiler/libprofiler.la

profiler_libprofiler_la_SOURCES = \
	profiler/allowance.c profiler/allowance.h \
	profiler/arch.h \
	profiler/binaries.c profiler/binaries.h \
	profiler/cfi.c profiler/cfi.h \
	profiler/cycles.c profiler/cycles.h \
	profiler/demangle.c profiler/demangle.h \
	profiler/image.c profiler/image.h \
	profiler/kernel_names.c profiler/kernel_names.h \
	profiler/lookup.c profiler/lookup.h \
	profiler/record.c profiler/record.h \
	profiler/recorder.c profiler/recorder.h \
	profiler/report.c profiler/report.h \
	profiler/ring.c profiler/ring.h \
	profiler/sampler.c profiler/sampler.h \
	profiler/space.c profiler/space.h \
	profiler/symbols.c profiler/symbols.h \
	profiler/target.c profiler/target.h \
	profiler/tasks.c profiler/tasks.h \
	profiler/untrusted.c profiler/untrusted.h \
	profiler/unwind.c profiler/unwind.h
profiler_libprofiler_la_LIBADD = $(BPF_LIBS) $(DW_LIBS) -l:libstdc++.so.6 $(ZLIB_LIBS)

PROFILER_LIBS = profiler/libprofiler.la kernel/libcgroups.la kernel/libcounters.la \
	kernel/libprocess.la $(OUTPUT_LIBS)
cgperf_SOURCES += client/cli/profile.c
cgperf_LDADD += $(PROFILER_LIBS)

UNIT_TESTS += tests/unit/test_binaries tests/unit/test_symbols tests/unit/test_unwind
tests_unit_test_binaries_LDADD = $(PROFILER_TEST_LIBS)
tests_unit_test_symbols_LDADD = $(PROFILER_TEST_LIBS)
tests_unit_test_unwind_LDADD = $(PROFILER_TEST_LIBS)
PROFILER_TEST_LIBS = $(PROFILER_LIBS) $(LDADD)

dist_doc_DATA += docs/profiling.md
