# The monitor on the sample RAG service, with Prometheus and Grafana. Every port is open to this machine only.
#   export RAG_MONITOR_TOKEN=$(openssl rand -hex 16)
#   docker compose -f deploy/compose/compose.yaml up --build
name: rag-monitor

x-image: &image
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  demo:
    <<: *image
    command: [demo-service, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 60s

  monitor:
    <<: *image
    environment:
      RAG_MONITOR_CONFIG: /etc/rag-monitor/monitor.yaml
      RAG_MONITOR_TOKEN: ${RAG_MONITOR_TOKEN:?set it to the token that you will sign in with}
    volumes:
      # The folder, not the file: editors replace a file, and a mount of it would keep the old one.
      - .:/etc/rag-monitor:ro
      - monitor:/data
    ports: ["127.0.0.1:9464:9464"]
    stop_grace_period: 30s
    depends_on:
      demo: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz')"]
      interval: 30s
      start_period: 60s

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: docker.io/grafana/grafana:12.3.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_ADMIN_PASSWORD: ${RAG_MONITOR_TOKEN}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    volumes:
      - ./grafana-datasources.yml:/etc/grafana/provisioning/datasources/rag-monitor.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/rag-monitor.yml:ro
      - ../../grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  monitor:
  prometheus:
