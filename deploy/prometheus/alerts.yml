# Each alert has a runbook under its name in docs/operations.md.
#
# A counter first appears with its first count, which increase() cannot see. So the alerts on single events also
# look for a series that is new.
groups:
  - name: interlock
    rules:
      - alert: InterlockNonIdempotentCall
        expr: >-
          sum by (tool) (
            (interlock_non_idempotent_calls_total unless interlock_non_idempotent_calls_total offset 5m)
            or increase(interlock_non_idempotent_calls_total[5m])
          ) > 0
        labels: { severity: info }
        annotations: { summary: "The non-idempotent tool {{ $labels.tool }} was called." }

      - alert: InterlockDoubtOpen
        expr: max(interlock_doubt_age_seconds) > 120
        labels: { severity: critical }
        annotations: { summary: Nobody knows whether a call took effect. }

      - alert: InterlockDoubtContradicted
        expr: >-
          sum(
            (
              interlock_audit_events_total{event="doubt_contradicted"}
              unless interlock_audit_events_total{event="doubt_contradicted"} offset 1h
            )
            or increase(interlock_audit_events_total{event="doubt_contradicted"}[1h])
          ) > 0
        labels: { severity: critical }
        annotations: { summary: A late result contradicts how a doubt was settled. }

      - alert: InterlockTaskNeedsOperator
        expr: max(interlock_tasks_needing_operator) > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: A task is half done or stalled. }

      - alert: InterlockApprovalWaiting
        expr: max(interlock_approval_age_seconds) > 3600
        labels: { severity: warning }
        annotations: { summary: An approval has waited for over an hour. }

      - alert: InterlockQueueBacklog
        expr: max by (agent) (interlock_queue_age_seconds) > 60
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "Tasks of {{ $labels.agent }} wait over a minute for a slot." }

      - alert: InterlockNoSubagents
        expr: max(interlock_subagents) == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: No subagent is running. }

      - alert: InterlockNoOrchestrator
        expr: absent(interlock_store_up)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: No orchestrator answers Prometheus. }

      - alert: InterlockStoreDown
        expr: min(interlock_store_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: An orchestrator cannot reach the store. }

      - alert: InterlockToolFailing
        expr: >-
          sum by (tool) (rate(interlock_tool_calls_total{outcome="failed"}[5m]))
          / sum by (tool) (rate(interlock_tool_calls_total[5m])) > 0.2
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Over a fifth of the calls of {{ $labels.tool }} fail." }

      - alert: InterlockModelFailing
        expr: >-
          sum by (model) (rate(interlock_model_requests_total{outcome!="succeeded"}[5m]))
          / sum by (model) (rate(interlock_model_requests_total[5m])) > 0.2
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Over a fifth of the requests to {{ $labels.model }} fail." }
