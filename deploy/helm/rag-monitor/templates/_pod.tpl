{{/* What every pod's spec has. */}}
{{- define "rag-monitor.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key, $value := merge (pick .Values "serviceAccountName" "nodeSelector" "tolerations" "affinity") (dict "imagePullSecrets" .Values.image.pullSecrets) }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* What every container has. */}}
{{- define "rag-monitor.container" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A container that reads the configuration: the daemon, or a CronJob's run. */}}
{{- define "rag-monitor.configuredContainer" -}}
{{ include "rag-monitor.container" . }}
env:
  - {name: RAG_MONITOR_CONFIG, value: /etc/rag-monitor/monitor.yaml}
  {{- $defaults := deepCopy (.defaultEnv | default dict) }}
  {{- /* Every release has its file at the same path, so this tells apart those that share a PostgreSQL. */}}
  {{- $_ := set $defaults "RAG_MONITOR_INSTANCE" (printf "%s/%s" .Release.Namespace .Release.Name) }}
  {{- range .Values.env }}
  {{- $_ := unset $defaults .name }}
  - {{ toJson . }}
  {{- end }}
  {{- range $name, $value := $defaults }}
  - {name: {{ $name }}, value: {{ $value }}}
  {{- end }}
{{- with .Values.envFrom }}
envFrom: {{ toJson . }}
{{- end }}
volumeMounts:
  - {name: config, mountPath: /etc/rag-monitor, readOnly: true}
  - {name: evals, mountPath: /evals, readOnly: true}
  - {name: data, mountPath: /data}
  - {name: tmp, mountPath: /tmp}
  {{- if .Values.models.existingClaim }}
  - {name: models, mountPath: /data/huggingface}
  {{- end }}
  {{- range $index, $secret := .Values.secrets }}
  - {name: secret-{{ $index }}, mountPath: /secrets/{{ $secret }}, readOnly: true}
  {{- end }}
  {{- range .Values.extraVolumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "rag-monitor.volumes" -}}
{{- $name := include "rag-monitor.name" . -}}
{{- $postgresql := include "rag-monitor.postgresql" . -}}
- name: config
  projected:
    sources:
      - secret:
          name: {{ $name }}-config
      - secret:
          name: {{ include "rag-monitor.tokenSecret" . | quote }}
          items: [{key: {{ quote .Values.token.key }}, path: token}]
      {{- with .Values.postgresql.existingSecret }}
      - secret:
          name: {{ quote . }}
          items: [{key: {{ quote $.Values.postgresql.key }}, path: database-url}]
      {{- end }}
- name: evals
  {{- with .Values.evals.volume }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  projected:
    sources:
      {{- range prepend .Values.evals.configMaps (printf "%s-evals" $name) }}
      - configMap: {name: {{ quote . }}}
      {{- end }}
  {{- end }}
- name: data
  {{- if $postgresql }}
  emptyDir: {}
  {{- else }}
  persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default $name | quote }}}
  {{- end }}
- name: tmp
  emptyDir: {}
{{- with .Values.models.existingClaim }}
- name: models
  persistentVolumeClaim: {claimName: {{ quote . }}}
{{- end }}
{{- range $index, $secret := .Values.secrets }}
- name: secret-{{ $index }}
  secret: {secretName: {{ quote $secret }}}
{{- end }}
{{- range .Values.extraVolumes }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* Takes a list: the context, and the component. */}}
{{- define "rag-monitor.podLabels" -}}
{{- $root := first . -}}
{{ merge (dict "app.kubernetes.io/component" (last .)) (include "rag-monitor.labels" $root | fromYaml) $root.Values.podLabels | toYaml }}
{{- end }}
