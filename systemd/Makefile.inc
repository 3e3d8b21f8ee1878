systemdunitdir = $(systemddir)/systemd/system
sysusersdir = $(systemddir)/sysusers.d

nodist_systemdunit_DATA = systemd/cgperfd.service systemd/cgperf-profiled.service
dist_systemdunit_DATA = systemd/cgperfd.socket systemd/cgperf-profiled.socket
dist_sysusers_DATA = systemd/sysusers.d/cgperfd.conf systemd/sysusers.d/cgperf-profiled.conf

EXTRA_DIST += $(nodist_systemdunit_DATA:=.in)
CLEANFILES += $(nodist_systemdunit_DATA)

$(nodist_systemdunit_DATA): systemd/%: $(srcdir)/systemd/%.in Makefile
	$(SUBSTITUTE)
