{{- /* SPDX-License-Identifier: MIT */ -}}
{{- if .Values.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "cgperfd.metadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  groups:
    {{- range list "rules" "alerts" (.Values.prometheusRule.norms | ternary "norms" "") | compact }}
    {{- (include "cgperfd.file" (list $ (printf "prometheus/cgperf.%s.yml" .)) | fromYaml).groups | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
