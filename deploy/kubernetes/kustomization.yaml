# `kubectl apply -k deploy/kubernetes`, after making the secret that docs/operations.md describes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - orchestrator.yaml
  - subagent.yaml
  # These two need the Prometheus operator and KEDA.
  - monitoring.yaml
  - autoscaling.yaml
configMapGenerator:
  - name: interlock
    files: [interlock.toml]
images:
  # Where you have pushed the image of the Dockerfile.
  - name: interlock
    newName: registry.example.com/interlock
    newTag: 0.1.0
