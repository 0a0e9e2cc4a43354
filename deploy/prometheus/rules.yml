# Every replica exports the same values, so each rule takes their maximum.
# The Helm chart narrows each job matcher to its own release: keep them spelt alike.
groups:
  - name: rag-monitor
    rules:
      - alert: RagMonitorDown
        expr: |
          max by (job) (up{job=~".*rag-monitor.*"}) == 0
          or absent(up{job=~".*rag-monitor.*"})
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: rag-monitor is down
          description: No replica has answered a scrape for 10 minutes. It has stopped, or cannot reach its database.
          runbook_url: docs/runbook.md#ragmonitordown

      - alert: RagMonitorRunOverdue
        # A run stays due until it ends, so a slow target is given three times its last run's length.
        expr: |
          time() - max by (job, rag_target) (rag_monitor_next_run_timestamp_seconds{job=~".*rag-monitor.*"})
          > 3 * (
            max by (job, rag_target) (rag_monitor_last_run_duration_seconds{job=~".*rag-monitor.*"})
            or 0 * group by (job, rag_target) (rag_monitor_next_run_timestamp_seconds{job=~".*rag-monitor.*"})
          )
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.rag_target }} is not being checked"
          description: A run was due {{ $value | humanizeDuration }} ago by the target's schedule, and has not finished.
          runbook_url: docs/runbook.md#ragmonitorrunoverdue

      - alert: RagMonitorCanaryOverdue
        # A check waits for any run under way.
        expr: |
          time() - max by (job, rag_target) (rag_monitor_canary_next_check_timestamp_seconds{job=~".*rag-monitor.*"})
          > 3 * max by (job, rag_target) (rag_monitor_last_run_duration_seconds{job=~".*rag-monitor.*"})
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The canary of {{ $labels.rag_target }} has stopped
          description: A check is over an hour late, so a fault would go unseen until the next run.
          runbook_url: docs/runbook.md#ragmonitorcanaryoverdue

      - alert: RagMonitorAlertsNotDelivered
        expr: |
          time() - min by (job, channel) (rag_monitor_oldest_pending_message_timestamp_seconds{job=~".*rag-monitor.*"})
          > 15 * 60
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: rag-monitor cannot deliver alerts to {{ $labels.channel }}
          description: The oldest message has waited {{ $value | humanizeDuration }}. The log gives the channel's answer.
          runbook_url: docs/runbook.md#ragmonitoralertsnotdelivered

      - alert: RagMonitorTrafficStopped
        # Only for a feed that was live: an imported log moves the time once. Three days leave room for a weekend.
        expr: |
          time() - max by (job, rag_target) (rag_monitor_traffic_last_record_timestamp_seconds{job=~".*rag-monitor.*"})
          > 3 * 86400
          and max by (job, rag_target) (
            changes(rag_monitor_traffic_last_record_timestamp_seconds{job=~".*rag-monitor.*"}[7d])
          ) >= 10
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.rag_target }} no longer sends its traffic"
          description: The last record is over three days old, so a drop in real answers would go unseen.
          runbook_url: docs/runbook.md#ragmonitortrafficstopped

      - alert: RagMonitorIncidentOpen
        # The severity is the incident's own. The second half keeps the alert firing while the monitor
        # is away, as in a rollout: what cannot be seen has not recovered.
        expr: |
          (
            group by (job, rag_target, kind, severity) (rag_monitor_incident_start_timestamp_seconds{job=~".*rag-monitor.*"})
            unless on (job, rag_target) rag_monitor_silenced_until_timestamp_seconds{job=~".*rag-monitor.*"}
          ) or (
            group by (job, rag_target, kind, severity) (ALERTS{alertname="RagMonitorIncidentOpen", job=~".*rag-monitor.*"})
            unless on (job) rag_monitor_alert_open{job=~".*rag-monitor.*"}
          )
        annotations:
          summary: "{{ $labels.rag_target }} has an open {{ $labels.kind }} incident"
          description: The target's page and `rag-monitor status` give the figures, the cause and the cases.
          runbook_url: docs/runbook.md#ragmonitorincidentopen
