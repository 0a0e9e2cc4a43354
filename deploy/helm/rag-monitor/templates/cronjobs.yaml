{{- if .Values.cronJobs.enabled }}
{{- /* `run` is quiet by default, as it is for people at a terminal. */}}
{{- $logging := dict "RAG_MONITOR_LOG_FORMAT" "json" "RAG_MONITOR_LOG_LEVEL" "info" }}
{{- range (include "rag-monitor.config" . | fromJson).targets }}
{{- $slug := regexReplaceAll "[^a-z0-9]+" (lower .name) "-" }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  # The hash tells apart targets whose names differ only in what a Kubernetes name cannot hold.
  name: {{ printf "%s-%s" (include "rag-monitor.name" $) $slug | trunc 43 | trimAll "-" }}-{{ printf "%s/%s" $.Release.Name .name | sha256sum | trunc 8 }}
  labels: {{- include "rag-monitor.labels" $ | nindent 4 }}
  annotations:
    rag-monitor/target: {{ quote .name }}
spec:
  schedule: {{ .schedule | default "0 6 * * *" | quote }}
  timeZone: {{ .timezone | default "UTC" | quote }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    spec:
      activeDeadlineSeconds: {{ int $.Values.cronJobs.activeDeadlineSeconds }}
      backoffLimit: 1
      podFailurePolicy:
        rules:
          # An evicted run is made again.
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
          # Bad input (2) stays bad. A run that could not measure (3) has raised its own alert,
          # and a retry would only add load to an endpoint or judge that is failing.
          - action: FailJob
            onExitCodes: {containerName: run, operator: In, values: [2, 3]}
      template:
        metadata:
          labels: {{- include "rag-monitor.podLabels" (list $ "run") | nindent 12 }}
          annotations: {{ toJson $.Values.podAnnotations }}
        spec:
          restartPolicy: Never
          {{- include "rag-monitor.pod" $ | nindent 10 }}
          containers:
            - name: run
              args: [run, --target, {{ quote .name }}]
              {{- include "rag-monitor.configuredContainer" (dict "Values" $.Values "Chart" $.Chart "Release" $.Release "defaultEnv" $logging) | nindent 14 }}
              resources: {{- empty $.Values.config.targets | ternary $.Values.lightResources $.Values.resources | toYaml | nindent 16 }}
          volumes: {{- include "rag-monitor.volumes" $ | nindent 12 }}
{{- end }}
{{- end }}
