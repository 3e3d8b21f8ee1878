check_PROGRAMS += tests/bench/interference_load
tests_bench_interference_load_LDADD = -lpthread

check_PROGRAMS += tests/bench/baseline tests/bench/crowd
tests_bench_baseline_LDADD =

# Static, so that ten thousand of them are small, and take no page faults of their own.
tests_bench_crowd_SOURCES = tests/bench/crowd.c
tests_bench_crowd_CFLAGS = $(tests_workload_CFLAGS)
tests_bench_crowd_LDFLAGS = -all-static
tests_bench_crowd_LDADD =

BENCHES = bench-cost bench-simulated bench-interference bench-inferred bench-day bench-probe \
	bench-profile
RUN_BENCH = CGPERF_BUILD='$(abs_builddir)' PYTHONPATH='$(abs_srcdir)/tests/system' \
	PYTHONDONTWRITEBYTECODE=1 /usr/bin/python3

# One at a time, and all of them even if one misses its target.
bench:
	$(MAKE) $(AM_MAKEFLAGS) -j1 -k $(BENCHES)

bench-programs: all
	$(MAKE) $(AM_MAKEFLAGS) tests/workload tests/bench/baseline tests/bench/crowd \
		tests/bench/interference_load

$(BENCHES): bench-programs
bench-cost:
	$(RUN_BENCH) $(srcdir)/tests/bench/cost.py $(ARGS)
bench-simulated:
	$(RUN_BENCH) $(srcdir)/tests/interference/table.py $(ARGS)
bench-interference:
	$(RUN_BENCH) $(srcdir)/tests/bench/interference.py $(ARGS)
bench-inferred:
	$(RUN_BENCH) $(srcdir)/tests/bench/interference_inferred.py $(ARGS)
bench-day:
	$(RUN_BENCH) $(srcdir)/tests/bench/interference_day.py $(ARGS)
bench-probe:
	$(RUN_BENCH) $(srcdir)/tests/bench/probe.py $(ARGS)
bench-profile:
	$(RUN_BENCH) $(srcdir)/tests/bench/profile_cost.py $(ARGS)

# The traces are other people's, and come with their own scorer.
bench-traces: all
	@test -x '$(TRACES)/score.py' || { echo 'Give the folder of the traces as TRACES=FOLDER.'; exit 2; }
	$(RUN_BENCH) '$(TRACES)/score.py' '$(abs_builddir)/cgperf analyze --json' $(ARGS)
	$(RUN_BENCH) '$(TRACES)/score.py' '$(abs_builddir)/cgperf analyze --json' --load-misses $(ARGS)
.PHONY: bench bench-programs bench-traces $(BENCHES)
