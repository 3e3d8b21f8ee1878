# SPDX-License-Identifier: MIT
# promtool test rules cgperf.test.yml
rule_files: [cgperf.rules.yml, cgperf.norms.yml, cgperf.alerts.yml]
evaluation_interval: 1m
group_eval_order: [cgperf.rules, cgperf.norms, cgperf.alerts]

tests:
  - name: CPI by container, and by job and CPU model
    interval: 1m
    input_series:
      - {series: 'cgperf_host_info{instance="h1",cpu_model="old"}', values: 1x10}
      - {series: 'cgperf_host_info{instance="h2",cpu_model="old"}', values: 1x10}
      - {series: 'cgperf_host_info{instance="h3",cpu_model="new"}', values: 1x10}
      - {series: 'cgperf_daemon_event_info{instance="h1",event="cycles",role="CYCLES"}', values: 1x10}
      - {series: 'cgperf_daemon_event_info{instance="h1",event="instructions",role="INSTRUCTIONS"}', values: 1x10}
      - {series: 'cgperf_daemon_event_info{instance="h2",event="cycles",role="CYCLES"}', values: 1x10}
      - {series: 'cgperf_daemon_event_info{instance="h2",event="instructions",role="INSTRUCTIONS"}', values: 1x10}
      - {series: 'cgperf_daemon_event_info{instance="h3",event="cycles",role="CYCLES"}', values: 1x10}
      - {series: 'cgperf_daemon_event_info{instance="h3",event="instructions",role="INSTRUCTIONS"}', values: 1x10}

      # CPIs of 3 and 1, which together are 1.2 and not 2. The second's totals start over.
      - series: cgperf_container_info{instance="h1",id="a",name="web-1",container_job="web"}
        values: 1x10
      - {series: 'cgperf_container_events_total{instance="h1",id="a",event="cycles"}', values: 0+180x10}
      - {series: 'cgperf_container_events_total{instance="h1",id="a",event="instructions"}', values: 0+60x10}
      - {series: 'cgperf_container_info{instance="h2",id="a",container_job="web"}', values: 1x10}
      - {series: 'cgperf_container_events_total{instance="h2",id="a",event="cycles"}', values: 0+540x7 540+540x2}
      - {series: 'cgperf_container_events_total{instance="h2",id="a",event="instructions"}', values: 0+540x7 540+540x2}

      # On another model.
      - {series: 'cgperf_container_info{instance="h3",id="b",container_job="web"}', values: 1x10}
      - {series: 'cgperf_container_events_total{instance="h3",id="b",event="cycles"}', values: 0+60x10}
      - {series: 'cgperf_container_events_total{instance="h3",id="b",event="instructions"}', values: 0+120x10}

      # Nested, idle, implausible, and without instructions: none may move the job's CPI.
      - {series: 'cgperf_container_info{instance="h1",id="in",parent="a",container_job="web"}', values: 1x10}
      - {series: 'cgperf_container_events_total{instance="h1",id="in",event="cycles"}', values: 0+120x10}
      - {series: 'cgperf_container_events_total{instance="h1",id="in",event="instructions"}', values: 0+30x10}
      - {series: 'cgperf_container_info{instance="h1",id="idle",container_job="cron"}', values: 1x10}
      - {series: 'cgperf_container_events_total{instance="h1",id="idle",event="cycles"}', values: 7x10}
      - {series: 'cgperf_container_events_total{instance="h1",id="idle",event="instructions"}', values: 5x10}
      - {series: 'cgperf_container_info{instance="h1",id="starved",container_job="web"}', values: 1x10}
      - {series: 'cgperf_container_events_total{instance="h1",id="starved",event="cycles"}', values: 0+6000x10}
      - {series: 'cgperf_container_events_total{instance="h1",id="starved",event="instructions"}', values: 0+1x10}
      - {series: 'cgperf_container_event_implausible{instance="h1",id="starved",event="instructions"}', values: 1x10}
      - {series: 'cgperf_container_info{instance="h1",id="half",container_job="web"}', values: 1x10}
      - {series: 'cgperf_container_events_total{instance="h1",id="half",event="cycles"}', values: 0+6000x10}
    promql_expr_test:
      - expr: round(container:cgperf_cpi:rate5m * 100)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="h1",id="a",name="web-1",container_job="web",cpu_model="old"}', value: 300}
          - {labels: '{instance="h2",id="a",container_job="web",cpu_model="old"}', value: 100}
          - {labels: '{instance="h3",id="b",container_job="web",cpu_model="new"}', value: 50}
          - {labels: '{instance="h1",id="in",parent="a",container_job="web",cpu_model="old"}', value: 400}
      - expr: round(container_job_cpu_model:cgperf_cpi:rate5m * 100)
        eval_time: 10m
        exp_samples:
          - {labels: '{container_job="web",cpu_model="old"}', value: 120}
          - {labels: '{container_job="web",cpu_model="new"}', value: 50}
      # A tenth of the instructions at 3 and the rest at 1: the variance is 0.36.
      - expr: round(container_job_cpu_model:cgperf_cpi:mean1d * 100)
        eval_time: 7m
        exp_samples:
          - {labels: '{container_job="web",cpu_model="old"}', value: 120}
          - {labels: '{container_job="web",cpu_model="new"}', value: 50}
      - expr: round(container_job_cpu_model:cgperf_cpi:stddev1d * 100)
        eval_time: 7m
        exp_samples:
          - {labels: '{container_job="web",cpu_model="old"}', value: 60}
          - {labels: '{container_job="web",cpu_model="new"}', value: 0}
      - expr: container_job_cpu_model:cgperf_replicas:max1d + 0
        eval_time: 7m
        exp_samples:
          - {labels: '{container_job="web",cpu_model="old"}', value: 2}
          - {labels: '{container_job="web",cpu_model="new"}', value: 1}

  - name: Roles choose the events, whatever their names
    interval: 1m
    input_series:
      - {series: 'cgperf_host_info{instance="alias"}', values: 1x10}
      - {series: 'cgperf_container_info{instance="alias",id="a"}', values: 1x10}
      - {series: 'cgperf_daemon_event_info{instance="alias",event="cpu-cycles",role="CYCLES"}', values: 1x10}
      - {series: 'cgperf_daemon_event_info{instance="alias",event="instructions",role="INSTRUCTIONS"}', values: 1x10}
      - {series: 'cgperf_container_events_total{instance="alias",id="a",event="cpu-cycles"}', values: 0+120x10}
      - {series: 'cgperf_container_events_total{instance="alias",id="a",event="instructions"}', values: 0+60x10}

      # Only the user-mode events are a pair. The other one, implausible or not, is ignored.
      - {series: 'cgperf_host_info{instance="user"}', values: 1x10}
      - {series: 'cgperf_container_info{instance="user",id="a"}', values: 1x10}
      - {series: 'cgperf_daemon_event_info{instance="user",event="cycles:u",role="CYCLES"}', values: 1x10}
      - {series: 'cgperf_daemon_event_info{instance="user",event="instructions:u",role="INSTRUCTIONS"}', values: 1x10}
      - {series: 'cgperf_container_events_total{instance="user",id="a",event="cycles:u"}', values: 0+180x10}
      - {series: 'cgperf_container_events_total{instance="user",id="a",event="instructions:u"}', values: 0+60x10}
      - {series: 'cgperf_container_events_total{instance="user",id="a",event="cycles"}', values: 0+6000x10}
      - {series: 'cgperf_container_event_implausible{instance="user",id="a",event="cycles"}', values: 1x10}

      # With unlike modifiers, only one event has a role.
      - {series: 'cgperf_host_info{instance="unlike"}', values: 1x10}
      - {series: 'cgperf_container_info{instance="unlike",id="a"}', values: 1x10}
      - {series: 'cgperf_daemon_event_info{instance="unlike",event="instructions",role="INSTRUCTIONS"}', values: 1x10}
      - {series: 'cgperf_container_events_total{instance="unlike",id="a",event="cycles:u"}', values: 0+180x10}
      - {series: 'cgperf_container_events_total{instance="unlike",id="a",event="instructions"}', values: 0+60x10}
    promql_expr_test:
      - expr: round(container:cgperf_cpi:rate5m * 100)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="alias",id="a"}', value: 200}
          - {labels: '{instance="user",id="a"}', value: 300}

  - name: Only a busy container alerts for its CPI
    interval: 1m
    input_series:
      - {series: 'cgperf_host_info{instance="h",cpu_model="m"}', values: 1x90}
      - {series: 'cgperf_daemon_event_info{instance="h",event="cycles",role="CYCLES"}', values: 1x90}
      - {series: 'cgperf_daemon_event_info{instance="h",event="instructions",role="INSTRUCTIONS"}', values: 1x90}
      - {series: 'cgperf_container_info{instance="h",id="a",name="web-1",container_job="web"}', values: 1x90}
      - {series: 'cgperf_container_events_total{instance="h",id="a",event="cycles"}', values: 0+600x60 37800+1800x29}
      - {series: 'cgperf_container_events_total{instance="h",id="a",event="instructions"}', values: 0+600x90}
      - {series: 'cgperf_container_cpu_seconds_total{instance="h",id="a"}', values: 0+60x90}
      - {series: 'cgperf_container_info{instance="h",id="b",container_job="web"}', values: 1x90}
      - {series: 'cgperf_container_events_total{instance="h",id="b",event="cycles"}', values: 0+60x90}
      - {series: 'cgperf_container_events_total{instance="h",id="b",event="instructions"}', values: 0+6x90}
      - {series: 'cgperf_container_cpu_seconds_total{instance="h",id="b"}', values: 0+1x90}
    alert_rule_test:
      - {alertname: ContainerCpiHigh, eval_time: 60m, exp_alerts: []}
      - alertname: ContainerCpiHigh
        eval_time: 85m
        exp_alerts:
          - exp_labels:
              {severity: info, instance: h, id: a, name: web-1, container_job: web, cpu_model: m}
            exp_annotations: {summary: web-1 on h runs at over 1.5 times its job's usual CPI.}

  - name: The daemon's health
    interval: 1m
    input_series:
      - {series: 'up{job="cgperfd",instance="bad"}', values: 0x30}
      - {series: 'up{job="cgperfd",instance="good"}', values: 1x30}
      - {series: 'up{job="other",instance="good"}', values: 0x30}
      - {series: 'cgperf_daemon_healthy{instance="bad"}', values: 0x30}
      - {series: 'cgperf_daemon_healthy{instance="good"}', values: 1x27 0 0 1}
      - {series: 'cgperf_daemon_ticks_total{instance="bad"}', values: 0+60x30}
      - {series: 'cgperf_daemon_failed_ticks_total{instance="bad"}', values: 0+30x30}
      - {series: 'cgperf_daemon_ticks_total{instance="good"}', values: 0+60x30}
      - {series: 'cgperf_daemon_failed_ticks_total{instance="good"}', values: 0+1x30}
      - {series: 'cgperf_daemon_containers_left_out{instance="bad"}', values: 3x30}
      - {series: 'cgperf_daemon_containers_left_out{instance="good"}', values: 0x30}
      - {series: 'cgperf_daemon_map_entries{instance="bad"}', values: 95x30}
      - {series: 'cgperf_daemon_map_capacity{instance="bad"}', values: 100x30}
      - {series: 'cgperf_daemon_map_entries{instance="good"}', values: 50x30}
      - {series: 'cgperf_daemon_map_capacity{instance="good"}', values: 100x30}
      - {series: 'cgperf_daemon_event_missing{instance="bad",event="cycles",reason="NOT_COUNTED"}', values: 1x30}
      - {series: 'cgperf_daemon_event_missing{instance="good",event="cycles",reason="NOT_SUPPORTED"}', values: 1x30}
    alert_rule_test:
      - alertname: CgperfdDown
        eval_time: 29m
        exp_alerts:
          - exp_labels: {severity: warning, job: cgperfd, instance: bad}
            exp_annotations: {summary: cgperfd on bad cannot be scraped.}
      - alertname: CgperfdUnhealthy
        eval_time: 29m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: No tick succeeds on bad; /healthz says why.}
      - alertname: CgperfdTicksFailing
        eval_time: 29m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: Ticks often miss a CPU on bad; run cgperf status.}
      - alertname: CgperfdContainersLeftOut
        eval_time: 29m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: 3 containers on bad have no counters; run cgperf status.}
      - alertname: CgperfdMapNearlyFull
        eval_time: 29m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: The BPF map on bad is over 90% full.}
      - alertname: CgperfdEventNotCounted
        eval_time: 29m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, event: cycles, reason: NOT_COUNTED}
            exp_annotations: {summary: cycles is NOT_COUNTED on bad; run cgperf doctor.}

  - name: Only a lasting incident with a suspect alerts
    interval: 1m
    input_series:
      - {series: 'cgperf_incident_suspect_score{instance="a",id="web",harm="CPU_WAIT",suspect="hog"}', values: 0.9x10}
      - {series: 'cgperf_incident_suspect_score{instance="a",id="db",harm="CPU_WAIT",suspect="hog"}', values: _x8 0.9x2}
    alert_rule_test:
      - alertname: ContainerHurtByNeighbour
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, id: web, harm: CPU_WAIT, suspect: hog}
            exp_annotations: {summary: hog is slowing web on a; run cgperf incidents.}
