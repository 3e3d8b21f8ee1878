{{- /* SPDX-License-Identifier: MIT */ -}}
{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "cgperfd.metadata" (list . .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "cgperfd.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        # Series and alerts then outlast the daemon's pod.
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {replacement: cgperfd, targetLabel: job}
{{- end }}
