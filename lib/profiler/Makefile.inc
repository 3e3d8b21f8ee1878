noinst_LIBRARIES += lib/profiler/libprofiler.a
lib_profiler_libprofiler_a_SOURCES = \
	lib/profiler/allowance.c lib/profiler/allowance.h \
	lib/profiler/arch.h \
	lib/profiler/binaries.c lib/profiler/binaries.h \
	lib/profiler/cfi.c lib/profiler/cfi.h \
	lib/profiler/cycles.c lib/profiler/cycles.h \
	lib/profiler/demangle.c lib/profiler/demangle.h \
	lib/profiler/image.c lib/profiler/image.h \
	lib/profiler/kernel_names.c lib/profiler/kernel_names.h \
	lib/profiler/record.c lib/profiler/record.h \
	lib/profiler/recorder.c lib/profiler/recorder.h \
	lib/profiler/report.c lib/profiler/report.h \
	lib/profiler/ring.c lib/profiler/ring.h \
	lib/profiler/sampler.c lib/profiler/sampler.h \
	lib/profiler/space.c lib/profiler/space.h \
	lib/profiler/symbols.c lib/profiler/symbols.h \
	lib/profiler/target.c lib/profiler/target.h \
	lib/profiler/tasks.c lib/profiler/tasks.h \
	lib/profiler/untrusted.c lib/profiler/untrusted.h \
	lib/profiler/unwind.c lib/profiler/unwind.h

LIB_PROFILER = lib/profiler/libprofiler.a $(LIB_CGROUP) $(LIB_PERF) $(LIB_PROCFS) \
	$(DW_LIBS) -l:libstdc++.so.6 $(PROTOBUF_LIBS) $(ZLIB_LIBS) -lm

include lib/profiler/output/Makefile.inc
