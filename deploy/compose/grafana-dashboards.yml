apiVersion: 1
providers:
  - name: rag-monitor
    folder: rag-monitor
    type: file
    options:
      path: /etc/grafana/dashboards
