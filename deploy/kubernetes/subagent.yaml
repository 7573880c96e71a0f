# Its number of replicas is left to autoscaling.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: interlock-subagent
spec:
  selector:
    matchLabels: { app: interlock-subagent }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 25% }
  template:
    metadata:
      labels: { app: interlock-subagent }
    spec:
      # Time for the writes in flight to finish.
      terminationGracePeriodSeconds: 75
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: subagent
          image: interlock
          args: [subagent, --orchestrator, "http://interlock:7420", --slots, "64", --listen, "0.0.0.0:7421"]
          env:
            - { name: INTERLOCK_CONFIG, value: /etc/interlock/interlock.toml }
            - { name: REDIS_URL, valueFrom: { secretKeyRef: { name: interlock, key: REDIS_URL } } }
            - { name: ANTHROPIC_API_KEY, valueFrom: { secretKeyRef: { name: interlock, key: ANTHROPIC_API_KEY } } }
            - { name: INTERLOCK_TOKEN, valueFrom: { secretKeyRef: { name: interlock, key: SUBAGENT_TOKEN } } }
          ports:
            - { name: http, containerPort: 7421 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            requests: { cpu: 500m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/interlock }
      volumes:
        - name: config
          configMap: { name: interlock }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: interlock-subagent
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: interlock-subagent }
