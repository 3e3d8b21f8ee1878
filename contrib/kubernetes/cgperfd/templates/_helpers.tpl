{{/* SPDX-License-Identifier: MIT */}}

{{- define "cgperfd.name" -}}
{{ contains "cgperfd" .Release.Name | ternary .Release.Name (print .Release.Name "-cgperfd") | quote }}
{{- end }}

{{- define "cgperfd.selector" -}}
app.kubernetes.io/name: cgperfd
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{/* Takes a list of the top context and the user's labels, which cannot replace the selector's. */}}
{{- define "cgperfd.labels" -}}
{{ merge (include "cgperfd.selector" (first .) | fromYaml) (last . | default dict) | toYaml }}
{{- end }}

{{/* Takes the same list. */}}
{{- define "cgperfd.metadata" -}}
name: {{ include "cgperfd.name" (first .) }}
namespace: {{ quote (first .).Release.Namespace }}
labels: {{- include "cgperfd.labels" . | nindent 2 }}
{{- end }}

{{- define "cgperfd.image" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Takes a list of the top context and a path that leads through one of the links to contrib. */}}
{{- define "cgperfd.file" -}}
{{ (first .).Files.Get (last .) | required (print "the chart lacks " (last .) "; copy it with cp -RL or helm package") }}
{{- end }}

{{/* Is empty unless the daemon serves HTTP. */}}
{{- define "cgperfd.port" -}}
{{ if or .Values.http.enabled .Values.podMonitor.enabled }}{{ int .Values.http.port }}{{ end }}
{{- end }}
