# SPDX-License-Identifier: MIT
# Made from the chart by contrib/kubernetes/render. See docs/kubernetes.md.
---
# Source: cgperfd/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "cgperfd"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: cgperfd
    app.kubernetes.io/name: cgperfd
automountServiceAccountToken: false
---
# Source: cgperfd/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "cgperfd:kube-system:cgperfd"
  labels:
    app.kubernetes.io/name: cgperfd
    app.kubernetes.io/instance: "cgperfd"
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
# Source: cgperfd/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "cgperfd:kube-system:cgperfd"
  labels:
    app.kubernetes.io/name: cgperfd
    app.kubernetes.io/instance: "cgperfd"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "cgperfd:kube-system:cgperfd"
subjects:
  - kind: ServiceAccount
    name: "cgperfd"
    namespace: "kube-system"
---
# Source: cgperfd/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "cgperfd"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: cgperfd
    app.kubernetes.io/name: cgperfd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cgperfd
      app.kubernetes.io/instance: "cgperfd"
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: cgperfd
        app.kubernetes.io/name: cgperfd
      annotations:
        kubectl.kubernetes.io/default-container: cgperfd
    spec:
      serviceAccountName: "cgperfd"
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        seLinuxOptions:
          type: spc_t
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      containers:
        - name: cgperfd
          image: "localhost/cgperfd:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [cgperfd]
          args:
            - --host-root=/host
          securityContext:
            # Kubernetes gives capabilities to no other user.
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: ["BPF","PERFMON","SYS_ADMIN"]
          resources:
            limits:
              cpu: "1"
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          startupProbe:
            exec: {command: [cgperf, status]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 60
          livenessProbe:
            exec: {command: [cgperf, status]}
            periodSeconds: 60
            timeoutSeconds: 30
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: cgroups
              mountPath: /sys/fs/cgroup
              readOnly: true
            - {name: log-links, mountPath: /host/var/log/containers, readOnly: true}
            - {name: state, mountPath: /var/lib/cgperfd}
            - {name: socket, mountPath: /run/cgperfd}
            - {name: tmp, mountPath: /var/tmp}
        - name: events
          image: "localhost/cgperfd:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [cgperf-events]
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
          resources:
            limits:
              cpu: 200m
              memory: 64Mi
            requests:
              cpu: 5m
              memory: 16Mi
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: socket, mountPath: /run/cgperfd, readOnly: true}
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        # Every kubelet makes this folder. The links' names are read, and the logs are out of reach.
        - name: log-links
          hostPath: {path: /var/log/containers, type: Directory}
        - name: state
          hostPath: {path: "/var/lib/cgperfd", type: DirectoryOrCreate}
        - name: socket
          hostPath: {path: "/run/cgperfd", type: DirectoryOrCreate}
        - name: tmp
          emptyDir: {}
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
