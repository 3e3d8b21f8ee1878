{{- /* SPDX-License-Identifier: MIT */ -}}
{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "cgperfd.metadata" (list . .Values.dashboard.labels) | nindent 2 }}
data:
  cgperfd.json: {{ include "cgperfd.file" (list . "grafana/cgperfd.json") | toJson }}
{{- end }}
