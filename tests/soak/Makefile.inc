soak: test-programs
	$(RUN_BENCH) $(srcdir)/tests/soak/churn.py $(ARGS)
.PHONY: soak
