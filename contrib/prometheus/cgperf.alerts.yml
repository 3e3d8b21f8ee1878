# SPDX-License-Identifier: MIT
#
# These alerts need cgperf.rules.yml, and a scrape job with "cgperfd" in its name. No container's
# name is put into a command, since a tenant can choose that of a nested one.
groups:
  - name: cgperf.alerts
    rules:
      # The value is the slowdown. Neighbours that take turns as the first suspect each get an alert.
      - alert: ContainerHurtByNeighbour
        expr: |
          max by (job, instance, id, name, harm) (
            container:cgperf_incident_slowdown:ratio{cause="NEIGHBOUR"})
          * on (job, instance, id, name, harm) group_right
            max_over_time(container:cgperf_incident_suspect:score[3m]) ^ 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.suspect_name }} is slowing {{ $labels.name }} on {{ $labels.node }}."
          description: >-
            The work of {{ $labels.name }} takes {{ printf "%.2f" $value }} times as long.
            {{ if eq $labels.harm "CPU_WAIT" }}Lower the CPU weight (in Kubernetes, the request) or cap the CPU
            {{- else if eq $labels.harm "IO_WAIT" }}Limit the I/O
            {{- else if eq $labels.harm "MEMORY_WAIT" }}Limit the memory
            {{- else }}Cap the CPU{{ end }} of {{ $labels.suspect_name }}, or move one of the two.
            For the evidence, run cgperf incidents on {{ $labels.node }}.

      - alert: ContainerHurtByHost
        expr: container:cgperf_incident_slowdown:ratio{cause="OUTSIDE_LOAD"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Load outside every container is slowing {{ $labels.name }} on {{ $labels.node }}."
          description: >-
            Its work takes {{ printf "%.2f" $value }} times as long. Look at the host's own processes
            and kernel threads. For the evidence, run cgperf incidents on {{ $labels.node }}.

      - alert: ContainerHeldByLimit
        expr: container:cgperf_incident_slowdown:ratio{cause=~"OWN_QUOTA|ANCESTOR_QUOTA"}
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "A limit is slowing {{ $labels.name }} on {{ $labels.node }}, and no neighbour."
          description: >-
            Its work takes {{ printf "%.2f" $value }} times as long. Unless that is meant, raise the
            {{ if eq $labels.harm "IO_WAIT" }}I/O
            {{- else if eq $labels.harm "MEMORY_WAIT" }}memory
            {{- else }}CPU{{ end }} limit of
            {{ if eq $labels.cause "OWN_QUOTA" }}the container
            {{- else }}the cgroup above it, such as its pod{{ end }}. Moving it will not help.

      # The CPI of a container that barely runs is mostly cold caches.
      - alert: ContainerCpiHigh
        expr: |
          container:cgperf_cpi:rate5m
          / on (container_job, cpu_model) group_left container_job_cpu_model:cgperf_cpi:rate1d > 1.5
          and on (job, instance, id) rate(cgperf_container_cpu_seconds_total[5m]) > 0.25
        for: 15m
        labels: {severity: info}
        annotations:
          summary: >-
            {{ $labels.name }} on {{ $labels.node }} runs at over 1.5 times its job's usual CPI.
          description: >-
            Its CPI is {{ printf "%.2f" $value }} times that of {{ $labels.container_job }} on this CPU
            model. Run cgperf why on {{ $labels.node }} to look for a suspect, or try another host.

  - name: cgperf.daemon.alerts
    rules:
      - alert: CgperfdDown
        expr: up{job=~".*cgperfd.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "cgperfd on {{ or $labels.node $labels.instance }} cannot be scraped."
          description: Read its log, and check that its setting listen is an address that Prometheus can reach.

      - alert: CgperfdUnhealthy
        expr: cgperf_daemon_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No tick succeeds on {{ or $labels.node $labels.instance }}."
          description: Its figures are not current. GET /healthz or cgperf status says why.

      - alert: CgperfdTicksFailing
        expr: |
          rate(cgperf_daemon_failed_ticks_total[10m]) / rate(cgperf_daemon_ticks_total[10m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Ticks often miss a CPU on {{ or $labels.node $labels.instance }}."
          description: Run cgperf status there, and follow its warnings.

      - alert: CgperfdContainersLeftOut
        expr: cgperf_daemon_containers_left_out > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value }} containers on {{ or $labels.node $labels.instance }} have no counters.
          description: Run cgperf status there, which names them and gives the reason.

      - alert: CgperfdMapNearlyFull
        expr: cgperf_daemon_map_entries / cgperf_daemon_map_capacity > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The BPF map on {{ or $labels.node $labels.instance }} is over 90% full."
          description: >-
            Once it is full, new containers get no counters. Remove cgroups that were left behind, or
            narrow the settings match and root.

      # Without a PMU, behind a hypervisor's filter, or where the PMU was given up, nothing is amiss.
      - alert: CgperfdEventNotCounted
        expr: cgperf_daemon_event_missing{reason!~"NOT_SUPPORTED|FILTERED|YIELDED"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.event }} is {{ $labels.reason }} on {{ or $labels.node $labels.instance }}.
          description: Run cgperf doctor there, which gives the remedy.
