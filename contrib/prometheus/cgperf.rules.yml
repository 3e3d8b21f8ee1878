# SPDX-License-Identifier: MIT
#
# These rules put names on the daemon's figures. A scrape in Kubernetes gives every series the
# namespace, pod and container of the daemon itself, so each rule first sums those away. That also
# joins the series from before and after a daemon's pod was replaced. Other target labels stay.
groups:
  - name: cgperf.rules
    rules:
      # The two series of names outlast their subjects by the 5 minutes for which those have rates.
      # topk leaves one series for each, even just after its labels have changed.
      - record: node:cgperf_info:joined
        expr: |
          topk by (job, instance) (1, max without (namespace, pod, container) (
            last_over_time(cgperf_host_info{node!=""}[5m])
            or label_join(last_over_time(cgperf_host_info{node=""}[5m]), "node", "", "instance")))

      # A container's name is its present one, else a recent one, else its id, cut as Docker does.
      - record: container:cgperf_info:joined
        expr: |
          label_join(label_join(label_join(
            topk by (job, instance, id) (1,
              cgperf_container_info{name!=""}
              or on (job, instance, id) last_over_time(cgperf_container_info{name!=""}[5m])
              or on (job, instance, id) label_replace(
                last_over_time(cgperf_container_info{name=""}[5m]),
                "name", "$1$2", "id", "([0-9a-f]{12})[0-9a-f]{52}|(.*)")),
            "namespace", "", "label_namespace"),
            "pod", "", "label_pod"),
            "container", "", "label_container")
          * on (job, instance) group_left (node, cpu_model) node:cgperf_info:joined

      # These three can be summed by any label, since they leave out nested containers, which are
      # in their parents' figures. They have no id, so a restarted container goes on in its series.
      - record: container:cgperf_cpu_seconds:rate5m
        expr: |
          sum without (id) (
            sum without (namespace, pod, container) (rate(cgperf_container_cpu_seconds_total[5m]))
            * on (job, instance, id) group_left (node, namespace, pod, container, name, container_job)
              container:cgperf_info:joined{parent=""})
      - record: container:cgperf_runqueue_seconds:rate5m
        expr: |
          sum without (id) (
            sum without (namespace, pod, container) (
              rate(cgperf_container_runqueue_seconds_total[5m]) > 0)
            * on (job, instance, id) group_left (node, namespace, pod, container, name, container_job)
              container:cgperf_info:joined{parent=""})
      - record: container:cgperf_runqueue_neighbour_seconds:rate5m
        expr: |
          sum without (id, neighbour) (
            sum without (namespace, pod, container) (
              rate(cgperf_container_runqueue_neighbour_seconds_total[5m]) > 0)
            * on (job, instance, id) group_left (node, namespace, pod, container, name, container_job)
              container:cgperf_info:joined{parent=""}
            * on (job, instance, neighbour) group_left (
                neighbour_namespace, neighbour_pod, neighbour_container, neighbour_name, neighbour_job)
              label_join(label_join(label_join(label_join(label_join(label_join(
                container:cgperf_info:joined,
                "neighbour", "", "id"),
                "neighbour_namespace", "", "namespace"),
                "neighbour_pod", "", "pod"),
                "neighbour_container", "", "container"),
                "neighbour_name", "", "name"),
                "neighbour_job", "", "container_job"))

      - record: container:cgperf_incident_slowdown:ratio
        expr: |
          max without (namespace, pod, container) (cgperf_incident_slowdown_ratio)
          * on (job, instance, id) group_left (node, namespace, pod, container, name, container_job)
            container:cgperf_info:joined
      # The daemon names the suspect, which may have lived too briefly for any scrape. Its id is left
      # out, since that changes all the time for a job of brief containers.
      - record: container:cgperf_incident_suspect:score
        expr: |
          max without (namespace, pod, container, suspect) (label_replace(
            cgperf_incident_suspect_score,
            "suspect_name", "$1", "suspect_name", "([0-9a-f]{12})[0-9a-f]{52}"))
          * on (job, instance, id) group_left (node, namespace, pod, container, name, container_job)
            container:cgperf_info:joined

      # CPI is always summed cycles over summed instructions, never a mean of ratios. The daemon says
      # in cgperf_daemon_event_info which events those are, however they are spelled. It gives both
      # roles only to a pair that counts the same privilege levels.
      #
      # Both are recorded or neither, so that every sum has the same containers above and below.
      - record: container:cgperf_instructions:rate5m
        expr: |
          sum without (event, namespace, pod, container) (
            rate(cgperf_container_events_total[5m])
            and on (job, instance, event) cgperf_daemon_event_info{role="INSTRUCTIONS"})
          * on (job, instance, id)
            group_left (node, namespace, pod, container, name, container_job, parent, cpu_model)
            container:cgperf_info:joined
          and on (job, instance, id) (
            rate(cgperf_container_events_total[5m])
            and on (job, instance, event) cgperf_daemon_event_info{role="CYCLES"})
          unless on (job, instance, id) (
            max_over_time(cgperf_container_event_implausible[5m])
            and on (job, instance, event) cgperf_daemon_event_info{role=~"CYCLES|INSTRUCTIONS"})
      - record: container:cgperf_cycles:rate5m
        expr: |
          sum by (job, instance, id) (
            rate(cgperf_container_events_total[5m])
            and on (job, instance, event) cgperf_daemon_event_info{role="CYCLES"})
          * on (job, instance, id) group_right container:cgperf_instructions:rate5m ^ 0

      # Only live containers have one, or the norms would count a restart as another replica.
      - record: container:cgperf_cpi:rate5m
        expr: |
          container:cgperf_cycles:rate5m / (container:cgperf_instructions:rate5m > 0)
          and on (job, instance, id) cgperf_container_info
      - record: pod:cgperf_cpi:rate5m
        expr: |
          sum without (id, name, container, container_job) (container:cgperf_cycles:rate5m{pod!=""})
          / sum without (id, name, container, container_job) (container:cgperf_instructions:rate5m > 0)
      - record: namespace:cgperf_cpi:rate5m
        expr: |
          sum by (namespace) (container:cgperf_cycles:rate5m{namespace!=""})
          / sum by (namespace) (container:cgperf_instructions:rate5m > 0)

      - record: container_job_cpu_model:cgperf_cycles:rate5m
        expr: |
          sum by (container_job, cpu_model) (
            container:cgperf_cycles:rate5m{container_job!="", parent=""})
      - record: container_job_cpu_model:cgperf_instructions:rate5m
        expr: |
          sum by (container_job, cpu_model) (
            container:cgperf_instructions:rate5m{container_job!="", parent=""})
      - record: container_job_cpu_model:cgperf_cpi:rate5m
        expr: |
          container_job_cpu_model:cgperf_cycles:rate5m
          / (container_job_cpu_model:cgperf_instructions:rate5m > 0)
      - record: container_job_cpu_model:cgperf_cpi:rate1d
        expr: |
          sum_over_time(container_job_cpu_model:cgperf_cycles:rate5m[1d])
          / (sum_over_time(container_job_cpu_model:cgperf_instructions:rate5m[1d]) > 0)
