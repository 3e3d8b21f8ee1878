dist_doc_DATA += \
	docs/architecture.md \
	docs/budget.md \
	docs/cost.md \
	docs/events.md \
	docs/extending.md \
	docs/glossary.md \
	docs/history.md \
	docs/interference.md \
	docs/kubernetes.md \
	docs/mesos.md \
	docs/probe.md \
	docs/profiling.md \
	docs/prometheus.md \
	docs/quick-start.md \
	docs/real-programs.md \
	docs/scheduler.md \
	docs/security.md \
	docs/testing.md \
	docs/troubleshooting.md \
	docs/waiting.md
