# SPDX-License-Identifier: MIT
#
# These rules record each job's mean and deviation of CPI over a day, for fleet-norms.py. They need
# cgperf.rules.yml.
#
# Both weigh a container by its instructions, so the cold caches of one that barely runs count for
# nothing. The three sums are in one group, so that they are always of the same samples.
groups:
  - name: cgperf.norms
    rules:
      - record: container:cgperf_norm_cpi:rate5m
        expr: container:cgperf_cpi:rate5m{container_job!="", parent=""}
      - record: container:cgperf_norm_weight:rate5m
        expr: |
          container:cgperf_instructions:rate5m
          * on (job, instance, id) group_right container:cgperf_norm_cpi:rate5m ^ 0

      - record: container_job_cpu_model:cgperf_norm_weight:sum
        expr: sum by (container_job, cpu_model) (container:cgperf_norm_weight:rate5m)
      - record: container_job_cpu_model:cgperf_norm_cpi:weighted_sum
        expr: |
          sum by (container_job, cpu_model) (
            container:cgperf_norm_weight:rate5m * container:cgperf_norm_cpi:rate5m)
      - record: container_job_cpu_model:cgperf_norm_cpi_squared:weighted_sum
        expr: |
          sum by (container_job, cpu_model) (
            container:cgperf_norm_weight:rate5m * container:cgperf_norm_cpi:rate5m ^ 2)
      - record: container_job_cpu_model:cgperf_replicas:count
        expr: count by (container_job, cpu_model) (container:cgperf_norm_cpi:rate5m)

      - record: container_job_cpu_model:cgperf_cpi:mean1d
        expr: |
          sum_over_time(container_job_cpu_model:cgperf_norm_cpi:weighted_sum[1d])
          / sum_over_time(container_job_cpu_model:cgperf_norm_weight:sum[1d])
      # Rounding can take a variance of zero below it.
      - record: container_job_cpu_model:cgperf_cpi:stddev1d
        expr: |
          sqrt(clamp_min(
            sum_over_time(container_job_cpu_model:cgperf_norm_cpi_squared:weighted_sum[1d])
            / sum_over_time(container_job_cpu_model:cgperf_norm_weight:sum[1d])
            - container_job_cpu_model:cgperf_cpi:mean1d ^ 2, 0))
      - record: container_job_cpu_model:cgperf_replicas:max1d
        expr: max_over_time(container_job_cpu_model:cgperf_replicas:count[1d])
