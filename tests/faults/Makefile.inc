# The daemon, with clocks that a system test can shift and a kill that it can schedule. The
# sanitizers call malloc() before they are ready, so these files are not instrumented.
# LeakSanitizer needs frame pointers to see who called malloc().
check_PROGRAMS += tests/cgperfd-faulty
tests_cgperfd_faulty_SOURCES = daemon/main.c \
	tests/faults/clocks.c tests/faults/control.c tests/faults/control.h tests/faults/kill.c
tests_cgperfd_faulty_CFLAGS = $(filter-out -fsanitize=%,$(AM_CFLAGS)) -fno-omit-frame-pointer
tests_cgperfd_faulty_LDFLAGS = $(AM_LDFLAGS) $(PIE_LDFLAGS) $(filter -fsanitize=%,$(AM_CFLAGS))
tests_cgperfd_faulty_LDADD = $(DAEMON_LIBS) -ldl

# The daemon, with a PMU whose reads are slow.
EXTRA_DIST += tests/faults/slow_reads.bpf.h
if ENABLE_BPF
check_PROGRAMS += tests/cgperfd-slow-pmu
tests_cgperfd_slow_pmu_SOURCES = daemon/main.c tests/faults/slow_pmu.c
tests_cgperfd_slow_pmu_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=event_attr,--wrap=bpf_object__open_skeleton
tests_cgperfd_slow_pmu_LDADD = $(DAEMON_LIBS)
BUILT_SOURCES += tests/faults/slow_charge.skel.h
CLEANFILES += tests/faults/slow_charge.bpf.o tests/faults/slow_charge.linked.o

tests/faults/slow_charge.bpf.o: $(CHARGE_BPF_FILES) lib/perf/charge.h lib/perf/waits.h \
		tests/faults/slow_reads.bpf.h
	$(AM_V_CC)$(BPF_COMPILE) -include tests/faults/slow_reads.bpf.h

tests/faults/slow_charge.skel.h: tests/faults/slow_charge.bpf.o
	$(AM_V_GEN)$(BPFTOOL) gen object $(@D)/slow_charge.linked.o $< && \
		$(BPFTOOL) gen skeleton $(@D)/slow_charge.linked.o name slow_charge_bpf \
		>$@.tmp && mv $@.tmp $@
endif
