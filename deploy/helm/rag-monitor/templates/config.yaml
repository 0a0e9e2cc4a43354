{{- $name := include "rag-monitor.name" . -}}
# A Secret, as a configuration may hold a webhook's URL or a key.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-config
  labels: {{- include "rag-monitor.labels" . | nindent 4 }}
data:
  monitor.yaml: {{ include "rag-monitor.config" . | b64enc }}
  {{- with .Values.postgresql.url }}
  database-url: {{ b64enc . }}
  {{- end }}
{{- if not .Values.token.existingSecret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (printf "%s-token" $name) | dig "data" .Values.token.key "" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-token
  labels: {{- include "rag-monitor.labels" . | nindent 4 }}
data:
  {{ quote .Values.token.key }}: {{ $kept | default (randAlphaNum 40 | b64enc) }}
{{- end }}
{{- if not .Values.evals.volume }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-evals
  labels: {{- include "rag-monitor.labels" . | nindent 4 }}
# In base64, which leaves every byte of a file as it is.
binaryData:
  {{- range $file, $text := .Values.evals.files }}
  {{ quote $file }}: {{ b64enc $text | quote }}
  {{- else }} {}
  {{- end }}
{{- end }}
