global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yml]
scrape_configs:
  - job_name: rag-monitor
    static_configs:
      - targets: ["monitor:9464"]
