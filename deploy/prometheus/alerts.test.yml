# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: InterlockNonIdempotentCall fires on the first call of a process, clears, and fires on the next
    interval: 1m
    input_series:
      - { series: 'interlock_non_idempotent_calls_total{tool="pay"}', values: _x2 1x15 2x5 }
    alert_rule_test:
      - { eval_time: 1m, alertname: InterlockNonIdempotentCall, exp_alerts: [] }
      - eval_time: 3m
        alertname: InterlockNonIdempotentCall
        exp_alerts: &NonIdempotentCall
          - exp_labels: { severity: info, tool: pay }
            exp_annotations: { summary: The non-idempotent tool pay was called. }
      - { eval_time: 15m, alertname: InterlockNonIdempotentCall, exp_alerts: [] }
      - { eval_time: 20m, alertname: InterlockNonIdempotentCall, exp_alerts: *NonIdempotentCall }

  - name: InterlockDoubtOpen gives probes two minutes
    interval: 1m
    input_series:
      - { series: 'interlock_doubt_age_seconds', values: 0+60x5 }
    alert_rule_test:
      - { eval_time: 2m, alertname: InterlockDoubtOpen, exp_alerts: [] }
      - eval_time: 3m
        alertname: InterlockDoubtOpen
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Nobody knows whether a call took effect. }

  - name: InterlockDoubtContradicted fires for an hour, and for no other event
    interval: 1m
    input_series:
      - { series: 'interlock_audit_events_total{event="doubt_contradicted"}', values: _x5 1x80 }
      - { series: 'interlock_audit_events_total{event="doubt_resolved"}', values: 1+1x85 }
    alert_rule_test:
      - { eval_time: 3m, alertname: InterlockDoubtContradicted, exp_alerts: [] }
      - eval_time: 6m
        alertname: InterlockDoubtContradicted
        exp_alerts: &DoubtContradicted
          - exp_labels: { severity: critical }
            exp_annotations: { summary: A late result contradicts how a doubt was settled. }
      - { eval_time: 60m, alertname: InterlockDoubtContradicted, exp_alerts: *DoubtContradicted }
      - { eval_time: 80m, alertname: InterlockDoubtContradicted, exp_alerts: [] }

  - name: InterlockTaskNeedsOperator gives the operator five minutes
    interval: 1m
    input_series:
      - { series: 'interlock_tasks_needing_operator', values: 0 1x10 }
    alert_rule_test:
      - { eval_time: 4m, alertname: InterlockTaskNeedsOperator, exp_alerts: [] }
      - eval_time: 7m
        alertname: InterlockTaskNeedsOperator
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: A task is half done or stalled. }

  - name: InterlockApprovalWaiting fires after an hour
    interval: 1m
    input_series:
      - { series: 'interlock_approval_age_seconds', values: 3480+60x5 }
    alert_rule_test:
      - { eval_time: 2m, alertname: InterlockApprovalWaiting, exp_alerts: [] }
      - eval_time: 3m
        alertname: InterlockApprovalWaiting
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: An approval has waited for over an hour. }

  - name: InterlockQueueBacklog ignores a burst
    interval: 1m
    input_series:
      - { series: 'interlock_queue_age_seconds{agent="billing"}', values: 0 90 0 90x5 }
    alert_rule_test:
      - { eval_time: 2m, alertname: InterlockQueueBacklog, exp_alerts: [] }
      - eval_time: 6m
        alertname: InterlockQueueBacklog
        exp_alerts:
          - exp_labels: { severity: warning, agent: billing }
            exp_annotations: { summary: Tasks of billing wait over a minute for a slot. }

  - name: InterlockNoSubagents ignores a restart
    interval: 1m
    input_series:
      - { series: 'interlock_subagents', values: 2 0 2 0x5 }
    alert_rule_test:
      - { eval_time: 2m, alertname: InterlockNoSubagents, exp_alerts: [] }
      - eval_time: 6m
        alertname: InterlockNoSubagents
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: No subagent is running. }

  - name: InterlockNoOrchestrator fires once none is scraped
    interval: 1m
    input_series:
      - { series: 'interlock_store_up', values: 1x3 stale }
    alert_rule_test:
      - { eval_time: 3m, alertname: InterlockNoOrchestrator, exp_alerts: [] }
      - eval_time: 8m
        alertname: InterlockNoOrchestrator
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: No orchestrator answers Prometheus. }

  - name: InterlockStoreDown fires if any orchestrator is cut off
    interval: 1m
    input_series:
      - { series: 'interlock_store_up{instance="a"}', values: 1x8 }
      - { series: 'interlock_store_up{instance="b"}', values: 1 1 1 0x5 }
    alert_rule_test:
      - { eval_time: 2m, alertname: InterlockStoreDown, exp_alerts: [] }
      - eval_time: 5m
        alertname: InterlockStoreDown
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: An orchestrator cannot reach the store. }

  - name: InterlockToolFailing fires on the share of failures
    interval: 1m
    input_series:
      - { series: 'interlock_tool_calls_total{tool="pay",outcome="succeeded"}', values: 0+10x30 }
      - { series: 'interlock_tool_calls_total{tool="pay",outcome="failed"}', values: 0+1x14 20+10x15 }
    alert_rule_test:
      - { eval_time: 14m, alertname: InterlockToolFailing, exp_alerts: [] }
      - eval_time: 28m
        alertname: InterlockToolFailing
        exp_alerts:
          - exp_labels: { severity: warning, tool: pay }
            exp_annotations: { summary: Over a fifth of the calls of pay fail. }

  - name: InterlockModelFailing fires on the share of failures
    interval: 1m
    input_series:
      - { series: 'interlock_model_requests_total{model="m",outcome="succeeded"}', values: 0+10x30 }
      - { series: 'interlock_model_requests_total{model="m",outcome="transient"}', values: 0+1x14 20+10x15 }
    alert_rule_test:
      - { eval_time: 14m, alertname: InterlockModelFailing, exp_alerts: [] }
      - eval_time: 28m
        alertname: InterlockModelFailing
        exp_alerts:
          - exp_labels: { severity: warning, model: m }
            exp_annotations: { summary: Over a fifth of the requests to m fail. }
