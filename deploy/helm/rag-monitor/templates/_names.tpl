{{/* Short enough to leave room for a suffix within a CronJob's 52 characters. */}}
{{- define "rag-monitor.name" -}}
{{- $name := contains "rag-monitor" .Release.Name | ternary .Release.Name (printf "%s-rag-monitor" .Release.Name) | replace "." "-" -}}
{{- if gt (len $name) 36 -}}
{{ $name | trunc 29 | trimSuffix "-" }}-{{ sha256sum .Release.Name | trunc 6 }}
{{- else -}}
{{ $name }}
{{- end -}}
{{- end }}

{{- define "rag-monitor.tokenSecret" -}}
{{ .Values.token.existingSecret | default (printf "%s-token" (include "rag-monitor.name" .)) }}
{{- end }}

{{- define "rag-monitor.selector" -}}
app.kubernetes.io/name: rag-monitor
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rag-monitor.labels" -}}
{{ include "rag-monitor.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Prometheus's job label. It tells this release from any other, in rules and dashboards. */}}
{{- define "rag-monitor.job" -}}
rag-monitor/{{ .Release.Namespace }}/{{ .Release.Name }}
{{- end }}
