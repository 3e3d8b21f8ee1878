noinst_LIBRARIES += lib/profiler/libprofiler.a
lib_profiler_libprofiler_a_SOURCES = \
	lib/profiler/address_space.c lib/profiler/address_space.h \
	lib/profiler/arch.h \
	lib/profiler/binaries.c lib/profiler/binaries.h \
	lib/profiler/capabilities.c lib/profiler/capabilities.h \
	lib/profiler/cfi.c lib/profiler/cfi.h \
	lib/profiler/cpu_frequency.c \
	lib/profiler/debug_file.c lib/profiler/debug_file.h \
	lib/profiler/demangle.c \
	lib/profiler/diagnosis.c lib/profiler/diagnosis.h \
	lib/profiler/elf_image.c lib/profiler/elf_image.h \
	lib/profiler/go_table.c lib/profiler/go_table.h \
	lib/profiler/kernel_symbols.c \
	lib/profiler/memory_budget.c lib/profiler/memory_budget.h \
	lib/profiler/perf_record.c lib/profiler/perf_record.h \
	lib/profiler/perf_ring.c lib/profiler/perf_ring.h \
	lib/profiler/perf_sampler.c lib/profiler/perf_sampler.h \
	lib/profiler/plt.c lib/profiler/plt.h \
	lib/profiler/profile_target.c lib/profiler/profile_target.h \
	lib/profiler/profiler.c lib/profiler/profiler.h \
	lib/profiler/profiler_report.c \
	lib/profiler/symbolize.c \
	lib/profiler/symbols.c lib/profiler/symbols.h \
	lib/profiler/task_table.c lib/profiler/task_table.h \
	lib/profiler/untrusted.c lib/profiler/untrusted.h \
	lib/profiler/unwind.c lib/profiler/unwind.h

# libiberty is an archive with its own xmalloc() and the like, so take only its demanglers.
lib_profiler_libprofiler_a_LIBADD = lib/profiler/demanglers.o
CLEANFILES += lib/profiler/demanglers.o
lib/profiler/demanglers.o: lib/profiler/$(am__dirstamp)
	$(AM_V_CCLD)$(CC) -r -nostdlib -u rust_demangle -u cplus_demangle_v3 -o $@ $(IBERTY_LIBS)

LIB_PROFILER = lib/profiler/libprofiler.a $(LIB_CGROUP) $(LIB_PERF) $(LIB_PROCFS) \
	$(CAP_LIBS) $(DW_LIBS) $(LZMA_LIBS) $(PROTOBUF_LIBS) $(ZLIB_LIBS) -lm

EXTRA_DIST += lib/profiler/kernel_symbols.bpf.c

if ENABLE_BPF
BUILT_SOURCES += lib/profiler/kernel_symbols.skel.h
CLEANFILES += lib/profiler/kernel_symbols.bpf.o lib/profiler/kernel_symbols.linked.o

lib/profiler/kernel_symbols.bpf.o: lib/profiler/kernel_symbols.bpf.c
	$(AM_V_CC)$(BPF_COMPILE)

lib/profiler/kernel_symbols.skel.h: lib/profiler/kernel_symbols.bpf.o
	$(AM_V_GEN)$(BPFTOOL) gen object $(@D)/kernel_symbols.linked.o $< && \
		$(BPFTOOL) gen skeleton $(@D)/kernel_symbols.linked.o name kernel_symbols_bpf \
		>$@.tmp && mv $@.tmp $@
endif

include lib/profiler/output/Makefile.inc
