{{- /* SPDX-License-Identifier: MIT */ -}}
{{- if .Values.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "cgperfd.metadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  groups:
    {{- range list "rules" "alerts" (.Values.prometheusRule.norms | ternary "norms" "") | compact }}
    {{- $file := printf "prometheus/cgperf.%s.yml" . }}
    {{- ($.Files.Get $file | fromYaml).groups | required (print "the chart lacks " $file "; copy it with cp -RL or helm package") | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
