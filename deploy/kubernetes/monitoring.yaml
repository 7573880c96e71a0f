apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: interlock-orchestrator
spec:
  selector:
    matchLabels: { app: interlock-orchestrator }
  podMetricsEndpoints:
    - port: http
      authorization:
        credentials: { name: interlock, key: MONITOR_TOKEN }
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: interlock-subagent
spec:
  selector:
    matchLabels: { app: interlock-subagent }
  podMetricsEndpoints:
    - port: http
