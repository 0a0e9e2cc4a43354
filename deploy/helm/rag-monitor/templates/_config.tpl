{{/* Empty for SQLite. */}}
{{- define "rag-monitor.postgresql" -}}
{{ if or .Values.postgresql.url .Values.postgresql.existingSecret }}true{{ end }}
{{- end }}

{{- define "rag-monitor.publicUrl" -}}
{{- $ingress := .Values.ingress -}}
{{- if dig "server" "public_url" "" .Values.config -}}
{{ .Values.config.server.public_url | trimSuffix "/" }}
{{- else if $ingress.enabled -}}
http{{ if $ingress.tlsSecret }}s{{ end }}://{{ $ingress.host }}
{{- else -}}
http://localhost:9464
{{- end -}}
{{- end }}

{{/* monitor.yaml, as JSON: Helm's YAML writer would turn 1000000 into 1e+06. */}}
{{- define "rag-monitor.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $_ := set $config "database" (include "rag-monitor.postgresql" . | empty | ternary "sqlite:////data/monitor.db" "${file:database-url}") -}}
{{- $_ := set $config "server" (merge (dict "host" "0.0.0.0" "port" 9464 "token" "${file:token}" "public_url" (include "rag-monitor.publicUrl" .)) ($config.server | default dict)) -}}
{{- if not $config.targets -}}
{{- $_ := set $config "targets" (list (include "rag-monitor.demoTarget" . | fromYaml)) -}}
{{- end -}}
{{ toPrettyJson $config }}
{{- end }}

{{- define "rag-monitor.demoTarget" -}}
name: demo
dataset: /opt/rag-monitor/demo/cases.jsonl
schedule: "*/10 * * * *"
metrics: [recall@5, ndcg@5, mrr, no_failure_indicator]
floors: {recall@5: 0.8}
endpoint:
  url: http://{{ include "rag-monitor.name" . }}-demo:8000/ask
  version: version
{{- end }}
