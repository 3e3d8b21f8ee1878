# SPDX-License-Identifier: MIT
#
# CPI is always summed cycles over summed instructions, never a mean of ratios. The daemon says in
# cgperf_daemon_event_info which events those are, however they are spelled. It gives both roles
# only to a pair that counts the same privilege levels.
groups:
  - name: cgperf.rules
    rules:
      # Both are recorded or neither, so that every sum has the same containers above and below.
      - record: container:cgperf_instructions:rate5m
        expr: |
          sum without (event) (
            rate(cgperf_container_events_total[5m])
            and on (job, instance, event) cgperf_daemon_event_info{role="INSTRUCTIONS"})
          and ignoring (event) (
            rate(cgperf_container_events_total[5m])
            and on (job, instance, event) cgperf_daemon_event_info{role="CYCLES"})
          unless ignoring (event) (
            max_over_time(cgperf_container_event_implausible[5m])
            and on (job, instance, event) cgperf_daemon_event_info{role=~"CYCLES|INSTRUCTIONS"})
      - record: container:cgperf_cycles:rate5m
        expr: |
          sum without (event) (
            rate(cgperf_container_events_total[5m])
            and on (job, instance, event) cgperf_daemon_event_info{role="CYCLES"})
          and container:cgperf_instructions:rate5m

      # topk leaves one series for each container, even just after its labels have changed.
      - record: container:cgperf_info:joined
        expr: |
          topk by (job, instance, id) (1, cgperf_container_info)
          * on (job, instance) group_left (cpu_model) topk by (job, instance) (1, cgperf_host_info)

      - record: container:cgperf_cpi:rate5m
        expr: |
          container:cgperf_cycles:rate5m / (container:cgperf_instructions:rate5m > 0)
          * on (job, instance, id) group_left (name, container_job, parent, cpu_model)
            container:cgperf_info:joined

      # A nested container is in its parent's counts already.
      - record: container_job_cpu_model:cgperf_cycles:rate5m
        expr: |
          sum by (container_job, cpu_model) (
            container:cgperf_cycles:rate5m
            * on (job, instance, id) group_left (container_job, cpu_model)
              container:cgperf_info:joined{container_job!="", parent=""})
      - record: container_job_cpu_model:cgperf_instructions:rate5m
        expr: |
          sum by (container_job, cpu_model) (
            container:cgperf_instructions:rate5m
            * on (job, instance, id) group_left (container_job, cpu_model)
              container:cgperf_info:joined{container_job!="", parent=""})

      - record: container_job_cpu_model:cgperf_cpi:rate5m
        expr: |
          container_job_cpu_model:cgperf_cycles:rate5m
          / (container_job_cpu_model:cgperf_instructions:rate5m > 0)
      - record: container_job_cpu_model:cgperf_cpi:rate1d
        expr: |
          sum_over_time(container_job_cpu_model:cgperf_cycles:rate5m[1d])
          / (sum_over_time(container_job_cpu_model:cgperf_instructions:rate5m[1d]) > 0)
