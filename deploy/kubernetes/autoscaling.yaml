# Subagents mostly wait for models, so they scale on the demand for slots and not on CPU.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: interlock-subagent
spec:
  scaleTargetRef: { name: interlock-subagent }
  minReplicaCount: 2
  maxReplicaCount: 50
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: max(interlock_slots_busy) + sum(max by (agent) (interlock_queued_tasks))
        # Three quarters of one subagent's slots.
        threshold: "48"
        # No answer is not the same as no demand.
        ignoreNullValues: "false"
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: interlock-orchestrator
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: interlock-orchestrator }
  minReplicas: 2
  maxReplicas: 6
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 70 }
