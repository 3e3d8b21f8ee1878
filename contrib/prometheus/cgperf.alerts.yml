# SPDX-License-Identifier: MIT
#
# These alerts need cgperf.rules.yml, and a scrape job named cgperfd.
groups:
  - name: cgperf.alerts
    rules:
      - alert: CgperfdDown
        expr: up{job="cgperfd"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "cgperfd on {{ $labels.instance }} cannot be scraped."

      - alert: CgperfdUnhealthy
        expr: cgperf_daemon_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No tick succeeds on {{ $labels.instance }}; /healthz says why."

      - alert: CgperfdTicksFailing
        expr: |
          rate(cgperf_daemon_failed_ticks_total[10m]) / rate(cgperf_daemon_ticks_total[10m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Ticks often miss a CPU on {{ $labels.instance }}; run cgperf status."

      - alert: CgperfdContainersLeftOut
        expr: cgperf_daemon_containers_left_out > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value }} containers on {{ $labels.instance }} have no counters; run cgperf status.

      - alert: CgperfdMapNearlyFull
        expr: cgperf_daemon_map_entries / cgperf_daemon_map_capacity > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The BPF map on {{ $labels.instance }} is over 90% full."

      # A host that has no PMU says NOT_SUPPORTED, and an operator cannot fix that.
      - alert: CgperfdEventNotCounted
        expr: cgperf_daemon_event_missing{reason!="NOT_SUPPORTED"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.event }} is {{ $labels.reason }} on {{ $labels.instance }}; run cgperf doctor.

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
            {{ or $labels.name $labels.id }} on {{ $labels.instance }} runs at over 1.5 times
            its job's usual CPI.

      - alert: ContainerHurtByNeighbour
        expr: cgperf_incident_suspect_score
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.suspect }} is slowing {{ $labels.id }} on {{ $labels.instance }};
            run cgperf incidents.
