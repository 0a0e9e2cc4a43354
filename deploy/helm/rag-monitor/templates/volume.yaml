{{- if not (or (include "rag-monitor.postgresql" .) .Values.persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "rag-monitor.name" . }}
  labels: {{- include "rag-monitor.labels" . | nindent 4 }}
  annotations:
    # It holds every baseline, so neither an uninstall nor a move to PostgreSQL deletes it.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.persistence.size }}}
{{- end }}
