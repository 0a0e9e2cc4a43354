# promtool test rules deploy/prometheus/rules_test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: the monitor is down once its last replica has been gone for 10 minutes
    interval: 1m
    input_series:
      - {series: 'up{job="rag-monitor", instance="a"}', values: 0x60}
      - {series: 'up{job="rag-monitor", instance="b"}', values: 1x29 0x30}
    alert_rule_test:
      - {eval_time: 39m, alertname: RagMonitorDown}
      - eval_time: 41m
        alertname: RagMonitorDown
        exp_alerts:
          - exp_labels: {job: rag-monitor, severity: critical}
            exp_annotations: &down
              summary: rag-monitor is down
              description: No replica has answered a scrape for 10 minutes. It has stopped, or cannot reach its database.
              runbook_url: docs/runbook.md#ragmonitordown

  - name: a monitor that left service discovery is down too
    interval: 1m
    input_series:
      - {series: 'up{job="rag-monitor", instance="a"}', values: 1x5 stale}
      - {series: 'up{job="node", instance="b"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: RagMonitorDown
        exp_alerts:
          - {exp_labels: {severity: critical}, exp_annotations: *down}

  - name: a run is overdue by its own schedule and its own length
    interval: 1m
    input_series:
      - {series: 'rag_monitor_next_run_timestamp_seconds{job="rag-monitor", instance="a", rag_target="stuck"}', values: 600x120}
      - {series: 'rag_monitor_next_run_timestamp_seconds{job="rag-monitor", instance="b", rag_target="stuck"}', values: 600x120}
      - {series: 'rag_monitor_last_run_duration_seconds{job="rag-monitor", instance="a", rag_target="stuck"}', values: 60x120}
      - {series: 'rag_monitor_next_run_timestamp_seconds{job="rag-monitor", instance="a", rag_target="never ran"}', values: 0x120}
      - {series: 'rag_monitor_next_run_timestamp_seconds{job="rag-monitor", instance="a", rag_target="slow"}', values: 0x120}
      - {series: 'rag_monitor_last_run_duration_seconds{job="rag-monitor", instance="a", rag_target="slow"}', values: 5400x120}
      - {series: 'rag_monitor_next_run_timestamp_seconds{job="rag-monitor", instance="a", rag_target="weekly"}', values: 604800x120}
      - {series: 'rag_monitor_next_run_timestamp_seconds{job="rag-monitor", instance="a", rag_target="late"}', values: 0x50 86400x70}
    alert_rule_test:
      - {eval_time: 60m, alertname: RagMonitorRunOverdue}
      - eval_time: 120m
        alertname: RagMonitorRunOverdue
        exp_alerts:
          - exp_labels: {job: rag-monitor, rag_target: stuck, severity: warning}
            exp_annotations:
              summary: stuck is not being checked
              description: A run was due 1h 50m 0s ago by the target's schedule, and has not finished.
              runbook_url: docs/runbook.md#ragmonitorrunoverdue
          - exp_labels: {job: rag-monitor, rag_target: never ran, severity: warning}
            exp_annotations:
              summary: never ran is not being checked
              description: A run was due 2h 0m 0s ago by the target's schedule, and has not finished.
              runbook_url: docs/runbook.md#ragmonitorrunoverdue

  - name: a dead channel is one alert, and a short outage is none
    interval: 1m
    input_series:
      - {series: 'rag_monitor_oldest_pending_message_timestamp_seconds{job="rag-monitor", instance="a", rag_target="x", channel="slack"}', values: 0x30 stale}
      - {series: 'rag_monitor_oldest_pending_message_timestamp_seconds{job="rag-monitor", instance="b", rag_target="y", channel="slack"}', values: 120x30 stale}
      - {series: 'rag_monitor_oldest_pending_message_timestamp_seconds{job="rag-monitor", instance="a", rag_target="x", channel="email"}', values: 0x14 stale}
    alert_rule_test:
      - {eval_time: 14m, alertname: RagMonitorAlertsNotDelivered}
      - eval_time: 25m
        alertname: RagMonitorAlertsNotDelivered
        exp_alerts:
          - exp_labels: {job: rag-monitor, channel: slack, severity: critical}
            exp_annotations:
              summary: rag-monitor cannot deliver alerts to slack
              description: The oldest message has waited 25m 0s. The log gives the channel's answer.
              runbook_url: docs/runbook.md#ragmonitoralertsnotdelivered
      - {eval_time: 32m, alertname: RagMonitorAlertsNotDelivered}

  - name: an incident outlasts a restart and a change of cause, and ends when the monitor says so
    interval: 1m
    input_series:
      - {series: 'rag_monitor_alert_open{job="rag-monitor", instance="a", rag_target="x", kind="quality_drop"}', values: 1x9 stale}
      - {series: 'rag_monitor_incident_start_timestamp_seconds{job="rag-monitor", instance="a", rag_target="x", kind="quality_drop", severity="critical", cause="unknown"}', values: 0x9 stale}
      - {series: 'rag_monitor_alert_open{job="rag-monitor", instance="b", rag_target="x", kind="quality_drop"}', values: _x40 1x9 0x10}
      - {series: 'rag_monitor_incident_start_timestamp_seconds{job="rag-monitor", instance="b", rag_target="x", kind="quality_drop", severity="critical", cause="retrieval"}', values: _x40 0x9 stale}
    alert_rule_test:
      - eval_time: 5m
        alertname: RagMonitorIncidentOpen
        exp_alerts: &open
          - exp_labels: {job: rag-monitor, rag_target: x, kind: quality_drop, severity: critical}
            exp_annotations:
              summary: x has an open quality_drop incident
              description: The target's page and `rag-monitor status` give the figures, the cause and the cases.
              runbook_url: docs/runbook.md#ragmonitorincidentopen
      - {eval_time: 30m, alertname: RagMonitorIncidentOpen, exp_alerts: *open}
      - {eval_time: 45m, alertname: RagMonitorIncidentOpen, exp_alerts: *open}
      - {eval_time: 51m, alertname: RagMonitorIncidentOpen}

  - name: a silenced target raises no alert until its silence ends
    interval: 1m
    input_series:
      - {series: 'rag_monitor_alert_open{job="rag-monitor", rag_target="x", kind="quality_drop"}', values: 1x20}
      - {series: 'rag_monitor_incident_start_timestamp_seconds{job="rag-monitor", rag_target="x", kind="quality_drop", severity="critical"}', values: 0x20}
      - {series: 'rag_monitor_silenced_until_timestamp_seconds{job="rag-monitor", rag_target="x"}', values: 600x9 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: RagMonitorIncidentOpen}
      - {eval_time: 11m, alertname: RagMonitorIncidentOpen, exp_alerts: *open}

  - name: a live feed of traffic that stops is noticed, and a log that was imported once is not
    interval: 1h
    input_series:
      - {series: 'rag_monitor_traffic_last_record_timestamp_seconds{job="rag-monitor", rag_target="live"}', values: 0+3600x12 43200x80}
      - {series: 'rag_monitor_traffic_last_record_timestamp_seconds{job="rag-monitor", rag_target="imported"}', values: 0x92}
    alert_rule_test:
      - {eval_time: 84h, alertname: RagMonitorTrafficStopped}
      - eval_time: 85h
        alertname: RagMonitorTrafficStopped
        exp_alerts:
          - exp_labels: {job: rag-monitor, rag_target: live, severity: warning}
            exp_annotations:
              summary: live no longer sends its traffic
              description: The last record is over three days old, so a drop in real answers would go unseen.
              runbook_url: docs/runbook.md#ragmonitortrafficstopped

  - name: a canary that stops is noticed
    interval: 1m
    input_series:
      - {series: 'rag_monitor_canary_next_check_timestamp_seconds{job="rag-monitor", rag_target="x"}', values: 900+60x60 4500x120}
      - {series: 'rag_monitor_last_run_duration_seconds{job="rag-monitor", rag_target="x"}', values: 60x180}
    alert_rule_test:
      - {eval_time: 130m, alertname: RagMonitorCanaryOverdue}
      - eval_time: 160m
        alertname: RagMonitorCanaryOverdue
        exp_alerts:
          - exp_labels: {job: rag-monitor, rag_target: x, severity: warning}
            exp_annotations:
              summary: The canary of x has stopped
              description: A check is over an hour late, so a fault would go unseen until the next run.
              runbook_url: docs/runbook.md#ragmonitorcanaryoverdue
