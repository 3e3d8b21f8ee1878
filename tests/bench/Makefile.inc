EXTRA_DIST += tests/bench

check_PROGRAMS += tests/bench/baseline tests/bench/crowd
tests_bench_baseline_LDADD =

# Static, so that ten thousand of them are small, and take no page faults of their own.
tests_bench_crowd_SOURCES = tests/bench/crowd.c
tests_bench_crowd_CFLAGS = $(tests_workload_CFLAGS)
tests_bench_crowd_LDFLAGS = -all-static
tests_bench_crowd_LDADD =
