{{- $name := include "rag-monitor.name" . }}
{{- $labels := include "rag-monitor.labels" . | fromYaml }}
{{- if include "rag-monitor.serviceMonitor" . }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{- merge dict .Values.serviceMonitor.labels $labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "rag-monitor.selector" . | nindent 6 }}
      app.kubernetes.io/component: server
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- if .Values.serviceMonitor.sendToken }}
      authorization:
        credentials:
          name: {{ include "rag-monitor.tokenSecret" . | quote }}
          key: {{ quote .Values.token.key }}
      {{- end }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "rag-monitor.job" . | quote }}}
{{- end }}
{{- if include "rag-monitor.prometheusRule" . }}
{{- $text := .Files.Get "files/rules.yml" | required "files/rules.yml is missing: it is a link to deploy/prometheus/rules.yml." }}
{{- if include "rag-monitor.serviceMonitor" . }}
{{- $text = replace `job=~".*rag-monitor.*"` (printf "job=%q" (include "rag-monitor.job" .)) $text }}
{{- end }}
{{- $rules := fromYaml $text }}
{{- range $rules.groups }}
{{- range .rules }}
{{- $_ := set . "labels" (merge dict $.Values.prometheusRule.alertLabels (.labels | default dict) (dict "namespace" $.Release.Namespace)) }}
{{- $_ := set .annotations "runbook_url" (replace "docs/runbook.md" $.Values.prometheusRule.runbookUrl .annotations.runbook_url) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{- merge dict .Values.prometheusRule.labels $labels | toYaml | nindent 4 }}
spec: {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard-{{ base $path | trimSuffix ".json" }}
  labels: {{- merge dict $.Values.dashboards.labels $labels | toYaml | nindent 4 }}
  annotations: {{ toJson $.Values.dashboards.annotations }}
data:
  rag-monitor-{{ base $path }}: |
    {{- $.Files.Get $path | replace "http://localhost:9464" (include "rag-monitor.publicUrl" $) | trim | nindent 4 }}
{{- else }}
{{- fail "files/dashboards is missing: it is a link to grafana/dashboards." }}
{{- end }}
{{- end }}
