{{- /* SPDX-License-Identifier: MIT */ -}}
{{- $port := include "cgperfd.port" . -}}
{{- $capabilities := .Values.capabilities -}}
{{- $annotations := merge (dict "kubectl.kubernetes.io/default-container" "cgperfd") (.Values.podAnnotations | default dict) -}}
{{- if .Values.allow.profile -}}
{{- $capabilities = concat $capabilities (list "DAC_READ_SEARCH" "SYS_PTRACE") | uniq -}}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "cgperfd.metadata" (list . dict) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "cgperfd.selector" . | nindent 6 }}
  updateStrategy: {{- toYaml .Values.updateStrategy | nindent 4 }}
  template:
    metadata:
      labels: {{- include "cgperfd.labels" (list . .Values.podLabels) | nindent 8 }}
      annotations: {{- toYaml $annotations | nindent 8 }}
    spec:
      {{- if .Values.events.enabled }}
      serviceAccountName: {{ include "cgperfd.name" . }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- if or .Values.allow.profile .Values.allow.probe }}
      hostPID: true
      {{- end }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: cgperfd
          {{- include "cgperfd.image" . | nindent 10 }}
          command: [cgperfd]
          args:
            - --host-root=/host
            {{- with $port }}
            - --listen=:{{ . }}
            {{- end }}
            {{- range $key, $given := .Values.settings }}
            {{- range kindIs "slice" $given | ternary $given (list $given) }}
            {{- /* YAML reads off as false, and the kubelet would expand $(NAME). */}}
            - {{ printf "--%s=%v" $key (eq (toJson .) "false" | ternary "off" .) | replace "$" "$$" | toJson }}
            {{- end }}
            {{- end }}
          {{- with $port }}
          ports:
            - {name: http, containerPort: {{ . }}}
          {{- end }}
          securityContext:
            # Kubernetes gives capabilities to no other user.
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: {{ toJson $capabilities }}
            {{- if .Values.allow.profile }}
            # The runtime's profile hides the maps and files of a process that has another profile.
            appArmorProfile: {type: Unconfined}
            {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          startupProbe:
            exec: {command: [cgperf, status]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 60
          {{- /* Not /healthz: other pods can crowd the port, and would then cause a restart. */}}
          livenessProbe:
            exec: {command: [cgperf, status]}
            periodSeconds: 60
            timeoutSeconds: 30
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: cgroups
              mountPath: /sys/fs/cgroup
              {{- if not .Values.allow.probe }}
              readOnly: true
              {{- /* On cgroup v1, each hierarchy is a mount of its own. */}}
              {{- if semverCompare ">=1.31.0-0" .Capabilities.KubeVersion.Version }}
              recursiveReadOnly: IfPossible
              {{- end }}
              {{- end }}
            - {name: log-links, mountPath: /host/var/log/containers, readOnly: true}
            - {name: state, mountPath: /var/lib/cgperfd}
            - {name: socket, mountPath: /run/cgperfd}
            - {name: tmp, mountPath: /var/tmp}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- if .Values.events.enabled }}
        - name: events
          {{- include "cgperfd.image" . | nindent 10 }}
          command: [cgperf-events]
          {{- if .Values.events.nameOtherNamespaces }}
          args: [--name-other-namespaces]
          {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            # The group of the daemon's socket.
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources: {{- toYaml .Values.events.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: socket, mountPath: /run/cgperfd, readOnly: true}
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
        {{- end }}
      volumes:
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        # Every kubelet makes this folder. The links' names are read, and the logs are out of reach.
        - name: log-links
          hostPath: {path: /var/log/containers, type: Directory}
        - name: state
          hostPath: {path: {{ toJson .Values.stateFolder }}, type: DirectoryOrCreate}
        - name: socket
          hostPath: {path: {{ toJson .Values.socketFolder }}, type: DirectoryOrCreate}
        - name: tmp
          emptyDir: {}
        {{- if .Values.events.enabled }}
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
