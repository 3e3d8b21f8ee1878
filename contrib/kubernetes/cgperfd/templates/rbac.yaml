{{- /* SPDX-License-Identifier: MIT */ -}}
{{- if .Values.events.enabled -}}
{{- /* Releases in two namespaces may have the same name. */ -}}
{{- $role := printf "cgperfd:%s:%s" .Release.Namespace .Release.Name | quote -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "cgperfd.metadata" (list . dict) | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels: {{- include "cgperfd.selector" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels: {{- include "cgperfd.selector" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "cgperfd.name" . }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
