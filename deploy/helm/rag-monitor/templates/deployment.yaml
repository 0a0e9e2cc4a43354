{{- /* The daemon takes up other edits by itself, and outlives a broken one, which a restart would not. */}}
{{- $needRestart := list .Values.postgresql.url .Values.config.parallel_runs }}
{{- if .Values.cronJobs.enabled }}
{{- /* A target without runs is due at its first slot after the daemon's start. */}}
{{- range .Values.config.targets }}{{ $needRestart = append $needRestart .name }}{{ end }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "rag-monitor.name" . }}
  labels: {{- include "rag-monitor.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if include "rag-monitor.postgresql" . }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- else }}
    # The old pod has gone before the new one opens the SQLite file.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "rag-monitor.selector" . | nindent 6 }}
      app.kubernetes.io/component: server
  template:
    metadata:
      labels: {{- include "rag-monitor.podLabels" (list . "server") | nindent 8 }}
      annotations: {{- merge (dict "checksum/restart" (toJson $needRestart | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "rag-monitor.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "rag-monitor.selector" . | nindent 14 }}
              app.kubernetes.io/component: server
      {{- if not .Values.config.targets }}
      # The first run starts at once, and would report the sample service as failing if it were still starting.
      initContainers:
        - name: wait-for-demo
          command:
            - python
            - -c
            - |
              import socket, tenacity
              connect = tenacity.retry(wait=tenacity.wait_fixed(1))(socket.create_connection)
              connect(("{{ include "rag-monitor.name" . }}-demo", 8000), 2)
          {{- include "rag-monitor.container" . | nindent 10 }}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 64Mi}
      {{- end }}
      containers:
        - name: monitor
          args: [serve{{ if .Values.cronJobs.enabled }}, --no-schedule{{ end }}]
          {{- include "rag-monitor.configuredContainer" . | nindent 10 }}
          ports:
            - {name: http, containerPort: 9464}
          # Five minutes for a migration and the eval sets.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 100
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {{- or .Values.cronJobs.enabled (empty .Values.config.targets) | ternary .Values.lightResources .Values.resources | toYaml | nindent 12 }}
      volumes: {{- include "rag-monitor.volumes" . | nindent 8 }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "rag-monitor.name" . }}
  labels: {{- include "rag-monitor.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "rag-monitor.selector" . | nindent 6 }}
      app.kubernetes.io/component: server
{{- end }}
