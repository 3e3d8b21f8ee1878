# SPDX-License-Identifier: MIT
# promtool test rules cgperf.test.yml
rule_files: [cgperf.rules.yml, cgperf.norms.yml, cgperf.alerts.yml]
evaluation_interval: 1m
group_eval_order: [cgperf.rules, cgperf.norms, cgperf.alerts, cgperf.daemon.alerts]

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
          - {labels: '{instance="h1",node="h1",id="a",name="web-1",container_job="web",cpu_model="old"}', value: 300}
          - {labels: '{instance="h2",node="h2",id="a",name="a",container_job="web",cpu_model="old"}', value: 100}
          - {labels: '{instance="h3",node="h3",id="b",name="b",container_job="web",cpu_model="new"}', value: 50}
          - {labels: '{instance="h1",node="h1",id="in",name="in",parent="a",container_job="web",cpu_model="old"}', value: 400}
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
          - {labels: '{instance="alias",node="alias",id="a",name="a"}', value: 200}
          - {labels: '{instance="user",node="user",id="a",name="a"}', value: 300}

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
              {severity: info, instance: h, node: h, id: a, name: web-1, container_job: web,
               cpu_model: m}
            exp_annotations:
              summary: web-1 on h runs at over 1.5 times its job's usual CPI.
              description: >-
                Its CPI is 1.83 times that of web on this CPU model. Run cgperf why on h to look for a
                suspect, or try another host.

  - name: The daemon's health
    interval: 1m
    input_series:
      - {series: 'up{job="cgperfd",instance="bad"}', values: 0x30}
      - {series: 'up{job="cgperfd",instance="good"}', values: 1x30}
      - {series: 'up{job="monitoring/cgperfd",instance="10.0.0.1:9464",node="n1"}', values: 0x30}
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
      - {series: 'cgperf_daemon_event_missing{instance="good",event="cache-misses",reason="FILTERED"}', values: 1x30}
      - {series: 'cgperf_daemon_event_missing{instance="good",event="instructions",reason="YIELDED"}', values: 1x30}
    alert_rule_test:
      - alertname: CgperfdDown
        eval_time: 29m
        exp_alerts:
          - exp_labels: {severity: warning, job: cgperfd, instance: bad}
            exp_annotations:
              summary: cgperfd on bad cannot be scraped.
              description: &down >-
                Read its log, and check that its setting listen is an address that Prometheus can reach.
          - exp_labels: {severity: warning, job: monitoring/cgperfd, instance: "10.0.0.1:9464", node: n1}
            exp_annotations: {summary: cgperfd on n1 cannot be scraped., description: *down}
      - alertname: CgperfdUnhealthy
        eval_time: 29m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: No tick succeeds on bad.
              description: Its figures are not current. GET /healthz or cgperf status says why.
      - alertname: CgperfdTicksFailing
        eval_time: 29m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: Ticks often miss a CPU on bad.
              description: Run cgperf status there, and follow its warnings.
      - alertname: CgperfdContainersLeftOut
        eval_time: 29m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: 3 containers on bad have no counters.
              description: Run cgperf status there, which names them and gives the reason.
      - alertname: CgperfdMapNearlyFull
        eval_time: 29m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: The BPF map on bad is over 90% full.
              description: >-
                Once it is full, new containers get no counters. Remove cgroups that were left behind,
                or narrow the settings match and root.
      - alertname: CgperfdEventNotCounted
        eval_time: 29m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, event: cycles, reason: NOT_COUNTED}
            exp_annotations:
              summary: cycles is NOT_COUNTED on bad.
              description: Run cgperf doctor there, which gives the remedy.

  - name: The names are the workloads', whatever a PodMonitor adds
    interval: 1m
    input_series:
      - series: cgperf_host_info{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd"}
        values: 1x10
      - series: cgperf_daemon_event_info{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",event="cycles",role="CYCLES"}
        values: 1x10
      - series: cgperf_daemon_event_info{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",event="instructions",role="INSTRUCTIONS"}
        values: 1x10
      - series: cgperf_container_info{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="a",name="shop/web-0/app",container_job="shop/web/app",label_namespace="shop",label_pod="web-0",label_container="app"}
        values: 1x10
      - series: cgperf_container_events_total{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="a",event="cycles"}
        values: 0+180x10
      - series: cgperf_container_events_total{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="a",event="instructions"}
        values: 0+60x10
      - series: cgperf_container_info{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="b",name="shop/web-0/proxy",container_job="shop/web/proxy",label_namespace="shop",label_pod="web-0",label_container="proxy"}
        values: 1x10
      - series: cgperf_container_events_total{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="b",event="cycles"}
        values: 0+540x10
      - series: cgperf_container_events_total{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="b",event="instructions"}
        values: 0+540x10
      - series: cgperf_container_info{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="c",name="shop/db-0/app",container_job="shop/db/app",label_namespace="shop",label_pod="db-0",label_container="app"}
        values: 1x10
      - series: cgperf_container_events_total{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="c",event="cycles"}
        values: 0+1680x10
      - series: cgperf_container_events_total{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="c",event="instructions"}
        values: 0+600x10
      - series: cgperf_container_info{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="s",name="sshd.service"}
        values: 1x10
      - series: cgperf_container_events_total{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="s",event="cycles"}
        values: 0+60x10
      - series: cgperf_container_events_total{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="s",event="instructions"}
        values: 0+60x10
      - series: cgperf_container_cpu_seconds_total{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="s"}
        values: 0+15x10
      - series: cgperf_container_runqueue_seconds_total{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="a",cause="NEIGHBOUR"}
        values: 0+45x10
      - series: cgperf_container_runqueue_seconds_total{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="a",cause="OWN_LOAD"}
        values: 3x10
      - series: cgperf_container_runqueue_neighbour_seconds_total{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="a",neighbour="c"}
        values: 0+30x10
      - series: cgperf_container_runqueue_neighbour_seconds_total{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="a",neighbour="s"}
        values: 0+15x10
      - series: cgperf_container_runqueue_neighbour_seconds_total{instance="i",node="n1",cluster="eu",namespace="ops",pod="cgperfd-1",container="cgperfd",id="a",neighbour="b"}
        values: 3x10
    promql_expr_test:
      - expr: round(sum by (namespace, pod, container) (container:cgperf_cpi:rate5m) * 100)
        eval_time: 10m
        exp_samples:
          - {labels: '{namespace="shop",pod="web-0",container="app"}', value: 300}
          - {labels: '{namespace="shop",pod="web-0",container="proxy"}', value: 100}
          - {labels: '{namespace="shop",pod="db-0",container="app"}', value: 280}
          - {labels: '{}', value: 100}
      - expr: round(pod:cgperf_cpi:rate5m * 100)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="i",node="n1",cluster="eu",namespace="shop",pod="web-0"}', value: 120}
          - {labels: '{instance="i",node="n1",cluster="eu",namespace="shop",pod="db-0"}', value: 280}
      - expr: round(namespace:cgperf_cpi:rate5m * 100)
        eval_time: 10m
        exp_samples:
          - {labels: '{namespace="shop"}', value: 200}
      - expr: round(container:cgperf_cpu_seconds:rate5m * 100)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="i",node="n1",cluster="eu",name="sshd.service"}', value: 25}
      - expr: round(container:cgperf_runqueue_seconds:rate5m * 100)
        eval_time: 10m
        exp_samples:
          - labels: '{instance="i",node="n1",cluster="eu",namespace="shop",pod="web-0",container="app",name="shop/web-0/app",container_job="shop/web/app",cause="NEIGHBOUR"}'
            value: 75
      - expr: round(container:cgperf_runqueue_neighbour_seconds:rate5m * 100)
        eval_time: 10m
        exp_samples:
          - labels: '{instance="i",node="n1",cluster="eu",namespace="shop",pod="web-0",container="app",name="shop/web-0/app",container_job="shop/web/app",neighbour_namespace="shop",neighbour_pod="db-0",neighbour_container="app",neighbour_name="shop/db-0/app",neighbour_job="shop/db/app"}'
            value: 50
          - labels: '{instance="i",node="n1",cluster="eu",namespace="shop",pod="web-0",container="app",name="shop/web-0/app",container_job="shop/web/app",neighbour_name="sshd.service"}'
            value: 25

  - name: Containers that restart, are renamed, are named late or have no name, off Kubernetes
    interval: 1m
    input_series:
      - {series: 'cgperf_host_info{instance="h"}', values: 1x20}
      # Each uses one CPU. This one restarts after 8 minutes, with another id.
      - {series: 'cgperf_container_info{instance="h",id="1",name="web"}', values: 1x8 stale}
      - {series: 'cgperf_container_cpu_seconds_total{instance="h",id="1"}', values: 0+60x8 stale}
      - {series: 'cgperf_container_info{instance="h",id="2",name="web"}', values: _x9 1x11}
      - {series: 'cgperf_container_cpu_seconds_total{instance="h",id="2"}', values: _x9 30+60x11}
      - {series: 'cgperf_container_info{instance="h",id="3",name="old"}', values: 1x8 stale}
      - {series: 'cgperf_container_info{instance="h",id="3",name="new"}', values: _x9 1x11}
      - {series: 'cgperf_container_cpu_seconds_total{instance="h",id="3"}', values: 0+60x20}
      # This one gets its name just before it exits.
      - {series: 'cgperf_container_info{instance="h",id="4"}', values: 1x8 stale}
      - {series: 'cgperf_container_info{instance="h",id="4",name="late"}', values: _x9 1 1 stale}
      - {series: 'cgperf_container_cpu_seconds_total{instance="h",id="4"}', values: 0+60x10 stale}
      - series: cgperf_container_info{instance="h",id="0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
        values: 1x20
      - series: cgperf_container_cpu_seconds_total{instance="h",id="0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
        values: 0+60x20
      - {series: 'cgperf_container_info{instance="h",id="/web/in",parent="2"}', values: 1x20}
      - {series: 'cgperf_container_cpu_seconds_total{instance="h",id="/web/in"}', values: 0+60x20}
    promql_expr_test:
      - expr: round(container:cgperf_cpu_seconds:rate5m * 10)
        eval_time: 11m
        exp_samples:
          - {labels: '{instance="h",node="h",name="web"}', value: 10}
          - {labels: '{instance="h",node="h",name="new"}', value: 10}
          - {labels: '{instance="h",node="h",name="late"}', value: 10}
          - {labels: '{instance="h",node="h",name="0123456789ab"}', value: 10}
      - expr: round(container:cgperf_cpu_seconds:rate5m * 10)
        eval_time: 20m
        exp_samples:
          - {labels: '{instance="h",node="h",name="web"}', value: 10}
          - {labels: '{instance="h",node="h",name="new"}', value: 10}
          - {labels: '{instance="h",node="h",name="0123456789ab"}', value: 10}

  - name: The daemon's pod is replaced, and its instance stays
    interval: 1m
    input_series:
      - {series: 'cgperf_host_info{instance="n1",pod="cgperfd-1"}', values: 1x8 stale}
      - {series: 'cgperf_container_info{instance="n1",pod="cgperfd-1",id="a",name="web"}', values: 1x8 stale}
      - {series: 'cgperf_container_cpu_seconds_total{instance="n1",pod="cgperfd-1",id="a"}', values: 0+60x8 stale}
      - series: cgperf_daemon_event_info{instance="n1",pod="cgperfd-1",event="cycles",role="CYCLES"}
        values: 1x8 stale
      - series: cgperf_daemon_event_info{instance="n1",pod="cgperfd-1",event="instructions",role="INSTRUCTIONS"}
        values: 1x8 stale
      - series: cgperf_container_events_total{instance="n1",pod="cgperfd-1",id="a",event="cycles"}
        values: 0+60x8 stale
      - series: cgperf_container_events_total{instance="n1",pod="cgperfd-1",id="a",event="instructions"}
        values: 0+60x8 stale
      - {series: 'cgperf_host_info{instance="n1",pod="cgperfd-2"}', values: _x9 1x11}
      - {series: 'cgperf_container_info{instance="n1",pod="cgperfd-2",id="a",name="web"}', values: _x9 1x11}
      - {series: 'cgperf_container_cpu_seconds_total{instance="n1",pod="cgperfd-2",id="a"}', values: _x9 540+60x11}
      - series: cgperf_daemon_event_info{instance="n1",pod="cgperfd-2",event="cycles",role="CYCLES"}
        values: _x9 1x11
      - series: cgperf_daemon_event_info{instance="n1",pod="cgperfd-2",event="instructions",role="INSTRUCTIONS"}
        values: _x9 1x11
      - series: cgperf_container_events_total{instance="n1",pod="cgperfd-2",id="a",event="cycles"}
        values: _x9 540+60x11
      - series: cgperf_container_events_total{instance="n1",pod="cgperfd-2",id="a",event="instructions"}
        values: _x9 540+60x11
    promql_expr_test:
      - expr: round(container:cgperf_cpu_seconds:rate5m * 10)
        eval_time: 11m
        exp_samples:
          - {labels: '{instance="n1",node="n1",name="web"}', value: 10}
      - expr: round(container:cgperf_cpi:rate5m * 10)
        eval_time: 11m
        exp_samples:
          - {labels: '{instance="n1",node="n1",id="a",name="web"}', value: 10}

  - name: With no PMU, a lasting incident alerts by name, though its suspect restarts
    interval: 1m
    input_series:
      - {series: 'cgperf_host_info{instance="i",node="n1",namespace="ops",pod="cgperfd-1"}', values: 1x20}
      - series: cgperf_container_info{instance="i",node="n1",namespace="ops",pod="cgperfd-1",id="a",name="shop/web-0/app",container_job="shop/web/app",label_namespace="shop",label_pod="web-0",label_container="app"}
        values: 1x20
      - series: cgperf_incident_slowdown_ratio{instance="i",node="n1",namespace="ops",pod="cgperfd-1",id="a",harm="CPU_WAIT",cause="NEIGHBOUR"}
        values: 1.97x7 stale
      - series: cgperf_incident_suspect_score{instance="i",node="n1",namespace="ops",pod="cgperfd-1",id="a",harm="CPU_WAIT",suspect="x",suspect_name="ci/hog-0/make"}
        values: 0.9x2 stale
      - series: cgperf_incident_suspect_score{instance="i",node="n1",namespace="ops",pod="cgperfd-1",id="a",harm="CPU_WAIT",suspect="y",suspect_name="ci/hog-0/make"}
        values: _x3 0.9x4 stale
    alert_rule_test:
      - {alertname: ContainerHurtByNeighbour, eval_time: 4m, exp_alerts: []}
      - alertname: ContainerHurtByNeighbour
        eval_time: 6m
        exp_alerts:
          - exp_labels:
              {severity: warning, instance: i, node: n1, id: a, namespace: shop, pod: web-0, container:
               app, name: shop/web-0/app, container_job: shop/web/app, harm: CPU_WAIT, suspect_name:
               ci/hog-0/make}
            exp_annotations:
              summary: ci/hog-0/make is slowing shop/web-0/app on n1.
              description: >-
                The work of shop/web-0/app takes 1.97 times as long. Lower the CPU weight (in
                Kubernetes, the request) or cap the CPU of ci/hog-0/make, or move one of the two.
                For the evidence, run cgperf incidents on n1.
      - {alertname: ContainerHurtByNeighbour, eval_time: 8m, exp_alerts: []}

  - name: Each harm and cause has its remedy
    interval: 1m
    input_series:
      - {series: 'cgperf_host_info{instance="h"}', values: 1x20}
      - {series: 'cgperf_container_info{instance="h",id="a",name="db"}', values: 1x20}
      - {series: 'cgperf_container_info{instance="h",id="b",name="web"}', values: 1x20}
      - {series: 'cgperf_container_info{instance="h",id="c",name="api"}', values: 1x20}
      # Two suspects take turns.
      - series: cgperf_incident_slowdown_ratio{instance="h",id="a",harm="IO_WAIT",cause="NEIGHBOUR"}
        values: 3x20
      - series: cgperf_incident_suspect_score{instance="h",id="a",harm="IO_WAIT",suspect="x",suspect_name="backup"}
        values: 1 stale 1 stale 1 stale 1
      - series: cgperf_incident_suspect_score{instance="h",id="a",harm="IO_WAIT",suspect="y",suspect_name="logs"}
        values: _ 1 stale 1 stale 1 stale
      - series: cgperf_incident_slowdown_ratio{instance="h",id="a",harm="MEMORY_WAIT",cause="NEIGHBOUR"}
        values: 2x20
      - series: cgperf_incident_suspect_score{instance="h",id="a",harm="MEMORY_WAIT",suspect="0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",suspect_name="0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
        values: 1x20
      - series: cgperf_incident_slowdown_ratio{instance="h",id="a",harm="EFFICIENCY",cause="NEIGHBOUR"}
        values: 1.5x20
      - series: cgperf_incident_suspect_score{instance="h",id="a",harm="EFFICIENCY",suspect="z",suspect_name="stream"}
        values: 1x20
      - series: cgperf_incident_slowdown_ratio{instance="h",id="b",harm="CPU_WAIT",cause="OWN_QUOTA"}
        values: 4x20
      - series: cgperf_incident_slowdown_ratio{instance="h",id="b",harm="MEMORY_WAIT",cause="ANCESTOR_QUOTA"}
        values: 2x20
      - series: cgperf_incident_slowdown_ratio{instance="h",id="b",harm="IO_WAIT",cause="OWN_QUOTA"}
        values: 3x20
      - series: cgperf_incident_slowdown_ratio{instance="h",id="c",harm="CPU_WAIT",cause="OUTSIDE_LOAD"}
        values: 1.25x20
      - series: cgperf_incident_slowdown_ratio{instance="h",id="c",harm="IO_WAIT",cause="OWN_LOAD"}
        values: 2x20
    alert_rule_test:
      - alertname: ContainerHurtByNeighbour
        eval_time: 6m
        exp_alerts:
          - exp_labels:
              {severity: warning, instance: h, node: h, id: a, name: db, harm: IO_WAIT, suspect_name:
               backup}
            exp_annotations:
              summary: backup is slowing db on h.
              description: >-
                The work of db takes 3.00 times as long. Limit the I/O of backup, or move one of the
                two. For the evidence, run cgperf incidents on h.
          - exp_labels:
              {severity: warning, instance: h, node: h, id: a, name: db, harm: IO_WAIT, suspect_name: logs}
            exp_annotations:
              summary: logs is slowing db on h.
              description: >-
                The work of db takes 3.00 times as long. Limit the I/O of logs, or move one of the
                two. For the evidence, run cgperf incidents on h.
          - exp_labels:
              {severity: warning, instance: h, node: h, id: a, name: db, harm: MEMORY_WAIT, suspect_name:
               0123456789ab}
            exp_annotations:
              summary: 0123456789ab is slowing db on h.
              description: >-
                The work of db takes 2.00 times as long. Limit the memory of 0123456789ab, or move
                one of the two. For the evidence, run cgperf incidents on h.
          - exp_labels:
              {severity: warning, instance: h, node: h, id: a, name: db, harm: EFFICIENCY, suspect_name:
               stream}
            exp_annotations:
              summary: stream is slowing db on h.
              description: >-
                The work of db takes 1.50 times as long. Cap the CPU of stream, or move one of the
                two. For the evidence, run cgperf incidents on h.
      - alertname: ContainerHeldByLimit
        eval_time: 16m
        exp_alerts:
          - exp_labels:
              {severity: info, instance: h, node: h, id: b, name: web, harm: CPU_WAIT, cause: OWN_QUOTA}
            exp_annotations:
              summary: A limit is slowing web on h, and no neighbour.
              description: >-
                Its work takes 4.00 times as long. Unless that is meant, raise the CPU limit of the container. Moving it
                will not help.
          - exp_labels:
              {severity: info, instance: h, node: h, id: b, name: web, harm: IO_WAIT, cause: OWN_QUOTA}
            exp_annotations:
              summary: A limit is slowing web on h, and no neighbour.
              description: >-
                Its work takes 3.00 times as long. Unless that is meant, raise the I/O limit of the container. Moving it
                will not help.
          - exp_labels:
              {severity: info, instance: h, node: h, id: b, name: web, harm: MEMORY_WAIT, cause:
               ANCESTOR_QUOTA}
            exp_annotations:
              summary: A limit is slowing web on h, and no neighbour.
              description: >-
                Its work takes 2.00 times as long. Unless that is meant, raise the memory limit of the cgroup above it,
                such as its pod. Moving it will not help.
      - alertname: ContainerHurtByHost
        eval_time: 16m
        exp_alerts:
          - exp_labels:
              {severity: warning, instance: h, node: h, id: c, name: api, harm: CPU_WAIT, cause:
               OUTSIDE_LOAD}
            exp_annotations:
              summary: Load outside every container is slowing api on h.
              description: >-
                Its work takes 1.25 times as long. Look at the host's own processes and kernel
                threads. For the evidence, run cgperf incidents on h.
