{{/* Each is empty unless its object is made. */}}
{{- define "rag-monitor.serviceMonitor" -}}
{{- $wanted := toString .Values.serviceMonitor.enabled -}}
{{ if or (eq $wanted "true") (and (eq $wanted "auto") (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1")) }}true{{ end }}
{{- end }}

{{/* `auto` needs the ServiceMonitor, or the rules would report a daemon that nothing scrapes as down. */}}
{{- define "rag-monitor.prometheusRule" -}}
{{- $wanted := toString .Values.prometheusRule.enabled -}}
{{ if or (eq $wanted "true") (and (eq $wanted "auto") (include "rag-monitor.serviceMonitor" .)) }}true{{ end }}
{{- end }}
