{{- if not .Values.config.targets }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "rag-monitor.name" . }}-demo
  labels: {{- include "rag-monitor.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "rag-monitor.selector" . | nindent 6 }}
      app.kubernetes.io/component: demo
  template:
    metadata:
      labels: {{- include "rag-monitor.podLabels" (list . "demo") | nindent 8 }}
    spec:
      {{- include "rag-monitor.pod" . | nindent 6 }}
      containers:
        - name: demo
          args: [demo-service, --host, 0.0.0.0, --port, "8000"]
          {{- include "rag-monitor.container" . | nindent 10 }}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
          resources:
            requests: {cpu: 10m, memory: 160Mi}
            limits: {memory: 256Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "rag-monitor.name" . }}-demo
  labels: {{- include "rag-monitor.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "rag-monitor.selector" . | nindent 4 }}
    app.kubernetes.io/component: demo
  ports:
    - {name: http, port: 8000, targetPort: http}
{{- end }}
