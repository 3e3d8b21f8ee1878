noinst_LTLIBRARIES += kernel/libcgroups.la kernel/libcounters.la kernel/libprocess.la

kernel_libcgroups_la_SOURCES = \
	kernel/cgroup/block.c kernel/cgroup/block.h \
	kernel/cgroup/formats.c kernel/cgroup/formats.h \
	kernel/cgroup/held.c kernel/cgroup/held.h \
	kernel/cgroup/mounts.c kernel/cgroup/mounts.h \
	kernel/cgroup/tree.c kernel/cgroup/tree.h \
	kernel/cgroup/usage.c kernel/cgroup/usage.h \
	kernel/cgroup/watches.c kernel/cgroup/watches.h
kernel_libcgroups_la_LIBADD = $(CGROUP_LIBS)

kernel_libcounters_la_SOURCES = \
	kernel/counters/backend.h \
	kernel/counters/count.c kernel/counters/count.h \
	kernel/counters/counter_set.c kernel/counters/counter_set.h \
	kernel/counters/cpus.c kernel/counters/cpus.h \
	kernel/counters/encode.c kernel/counters/encode.h \
	kernel/counters/engine.c kernel/counters/engine.h \
	kernel/counters/engine_perf.c \
	kernel/counters/events.c kernel/counters/events.h \
	kernel/counters/explain.c kernel/counters/explain.h \
	kernel/counters/hotplug.c kernel/counters/hotplug.h
kernel_libcounters_la_LIBADD = $(PFM_LIBS) $(BPF_LIBS)

kernel_libprocess_la_SOURCES = \
	kernel/process/census.c kernel/process/census.h \
	kernel/process/forest.c kernel/process/forest.h \
	kernel/process/procfs.c kernel/process/procfs.h \
	kernel/process/walk.c kernel/process/walk.h

EXTRA_DIST += kernel/counters/charge.bpf.c

if ENABLE_BPF
kernel_libcounters_la_SOURCES += \
	kernel/counters/charge.h \
	kernel/counters/engine_bpf.c \
	kernel/counters/ledger.c kernel/counters/ledger.h \
	kernel/counters/loader.c kernel/counters/loader.h
BUILT_SOURCES += kernel/counters/charge.skel.h
CLEANFILES += kernel/counters/charge.bpf.o kernel/counters/charge.linked.o

# clang does not know where the target's asm/ and bpf/ headers are; its compiler does.
BPF_INCLUDES = $$($(CC) $(CPPFLAGS) -E -v - </dev/null 2>&1 | \
	$(SED) -n '/<\.\.\.> search starts/,/End of search/s/^ \(.*\)/-idirafter \1/p')

kernel/counters/charge.bpf.o: kernel/counters/charge.bpf.c kernel/counters/charge.h
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(CLANG) -target $(BPF_TARGET) -O2 -g -Wall \
		$(filter -Werror,$(OUR_CFLAGS)) -fdebug-prefix-map=$(abs_top_srcdir)=. \
		-nostdlibinc -I$(top_srcdir) $(BPF_CFLAGS) $(BPF_INCLUDES) -c $< -o $@

# Linking drops the DWARF, and keeps the BTF.
kernel/counters/charge.skel.h: kernel/counters/charge.bpf.o
	$(AM_V_GEN)$(BPFTOOL) gen object $(@D)/charge.linked.o $< && \
		$(BPFTOOL) gen skeleton $(@D)/charge.linked.o name charge_bpf >$@.tmp && mv $@.tmp $@
endif
