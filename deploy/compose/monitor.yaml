# Edits are taken up without a restart.
database: sqlite:////data/monitor.db
server:
  host: 0.0.0.0
  token: ${RAG_MONITOR_TOKEN}
  public_url: http://localhost:9464
targets:
  - name: demo
    dataset: /opt/rag-monitor/demo/cases.jsonl
    schedule: "* * * * *"
    # These need no model. Remove the line to judge the answers too, with models that download at the next run.
    metrics: [recall@5, ndcg@5, mrr, no_failure_indicator]
    floors: {recall@5: 0.8}
    endpoint:
      url: http://demo:8000/ask
      version: version
