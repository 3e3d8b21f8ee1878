{{- /* SPDX-License-Identifier: MIT */ -}}
{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "cgperfd.metadata" (list . dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "cgperfd.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* A rule with an empty list of peers would admit everyone. */}}
  {{- with .Values.networkPolicy.from }}
  ingress:
    - ports: [{port: {{ int $.Values.http.port }}}]
      from: {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}
