prometheusdir = $(pkgdatadir)/prometheus
dist_prometheus_DATA = contrib/prometheus/cgperf.alerts.yml \
	contrib/prometheus/cgperf.norms.yml contrib/prometheus/cgperf.rules.yml
EXTRA_DIST += contrib/prometheus/cgperf.test.yml

grafanadir = $(pkgdatadir)/grafana
dist_grafana_DATA = contrib/grafana/cgperfd.json

npddir = $(pkgdatadir)/node-problem-detector
dist_npd_DATA = contrib/node-problem-detector/cgperf.json

dist_pkgdata_SCRIPTS = contrib/cap-suspect.py contrib/fleet-norms.py

bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions

dist_zshcompletion_DATA = contrib/completions/_cgperf

# bash looks for a file with the name of the command.
nodist_bashcompletion_DATA = contrib/completions/cgperf contrib/completions/cgperfd
EXTRA_DIST += contrib/completions/cgperf.bash
CLEANFILES += $(nodist_bashcompletion_DATA)

$(nodist_bashcompletion_DATA): contrib/completions/cgperf.bash
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cp $< $@

include contrib/kubernetes/Makefile.inc
