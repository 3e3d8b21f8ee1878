noinst_LIBRARIES += lib/perf/libperf.a
lib_perf_libperf_a_SOURCES = \
	lib/perf/backend.h \
	lib/perf/counter.c lib/perf/counter.h \
	lib/perf/counter_set.c lib/perf/counter_set.h \
	lib/perf/cpu_events.c lib/perf/cpu_events.h \
	lib/perf/cpus.c lib/perf/cpus.h \
	lib/perf/event_encoding.c lib/perf/event_encoding.h \
	lib/perf/event_pfm.c lib/perf/event_pfm.h \
	lib/perf/event_split.c lib/perf/event_split.h \
	lib/perf/event_sysfs.c lib/perf/event_sysfs.h \
	lib/perf/engine.c lib/perf/engine.h \
	lib/perf/engine_handover.c lib/perf/engine_handover.h \
	lib/perf/engine_perf.c \
	lib/perf/event_roles.c \
	lib/perf/events.c lib/perf/events.h \
	lib/perf/explain.c lib/perf/explain.h \
	lib/perf/filtered.c lib/perf/filtered.h \
	lib/perf/handover.c lib/perf/handover.h \
	lib/perf/topology.c lib/perf/topology.h \
	lib/perf/hotplug.c lib/perf/hotplug.h \
	lib/perf/waits.h

LIB_PERF = lib/perf/libperf.a $(PFM_LIBS) $(BPF_LIBS)

CHARGE_BPF_FILES = lib/perf/charge.bpf.c lib/perf/budget.bpf.h \
	lib/perf/busy_clock.bpf.h lib/perf/cpu_log.bpf.h lib/perf/kernel.bpf.h \
	lib/perf/owners.bpf.h lib/perf/task_state.bpf.h lib/perf/throttles.bpf.h \
	lib/perf/wait_table.bpf.h lib/perf/waits.bpf.h
EXTRA_DIST += $(CHARGE_BPF_FILES)

if ENABLE_BPF
lib_perf_libperf_a_SOURCES += \
	lib/perf/charge.h \
	lib/perf/engine_bpf.c \
	lib/perf/estimator.c lib/perf/estimator.h \
	lib/perf/slot.h lib/perf/slot_table.c lib/perf/slot_table.h lib/perf/slot_totals.c \
	lib/perf/wait_log.c lib/perf/wait_log.h \
	lib/perf/charge_loader.c lib/perf/charge_loader.h
BUILT_SOURCES += lib/perf/charge.skel.h
CLEANFILES += lib/perf/charge.bpf.o lib/perf/charge.linked.o

# clang does not know where the target's asm/ and bpf/ headers are; its compiler does.
BPF_INCLUDES = $$($(CC) $(CPPFLAGS) -E -v - </dev/null 2>&1 | \
	$(SED) -n '/<\.\.\.> search starts/,/End of search/s/^ \(.*\)/-idirafter \1/p')

# From clang 20 on the default is -mcpu=v3, whose atomic additions Linux 5.10 may reject.
BPF_COMPILE = $(MKDIR_P) $(@D) && $(CLANG) -target $(BPF_TARGET) -mcpu=v1 -O2 -g -Wall \
	-D__TARGET_ARCH_$(BPF_ARCH) \
	$(filter -Werror,$(OUR_CFLAGS)) -fdebug-prefix-map=$(abs_top_srcdir)=. \
	-nostdlibinc -I$(top_srcdir) $(BPF_CFLAGS) $(BPF_INCLUDES) -c $< -o $@

lib/perf/charge.bpf.o: $(CHARGE_BPF_FILES) lib/perf/charge.h lib/perf/waits.h
	$(AM_V_CC)$(BPF_COMPILE)

# Linking drops the DWARF, and keeps the BTF.
lib/perf/charge.skel.h: lib/perf/charge.bpf.o
	$(AM_V_GEN)$(BPFTOOL) gen object $(@D)/charge.linked.o $< && \
		$(BPFTOOL) gen skeleton $(@D)/charge.linked.o name charge_bpf >$@.tmp && mv $@.tmp $@
endif
