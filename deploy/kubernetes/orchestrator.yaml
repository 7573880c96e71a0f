# Its number of replicas is left to autoscaling.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: interlock-orchestrator
spec:
  selector:
    matchLabels: { app: interlock-orchestrator }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 25% }
  template:
    metadata:
      labels: { app: interlock-orchestrator }
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: orchestrator
          image: interlock
          args: [orchestrator, --listen, "0.0.0.0:7420"]
          env:
            - { name: INTERLOCK_CONFIG, value: /etc/interlock/interlock.toml }
            - { name: REDIS_URL, valueFrom: { secretKeyRef: { name: interlock, key: REDIS_URL } } }
            - { name: ADMIN_TOKEN, valueFrom: { secretKeyRef: { name: interlock, key: ADMIN_TOKEN } } }
            - { name: SUBAGENT_TOKEN, valueFrom: { secretKeyRef: { name: interlock, key: SUBAGENT_TOKEN } } }
            - { name: MONITOR_TOKEN, valueFrom: { secretKeyRef: { name: interlock, key: MONITOR_TOKEN } } }
          ports:
            - { name: http, containerPort: 7420 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 3
            timeoutSeconds: 3
          lifecycle:
            # It keeps serving until the Service has stopped sending to it.
            preStop:
              exec: { command: [sleep, "5"] }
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
  name: interlock-orchestrator
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: interlock-orchestrator }
---
apiVersion: v1
kind: Service
metadata:
  name: interlock
spec:
  selector: { app: interlock-orchestrator }
  ports:
    - { name: http, port: 7420, targetPort: http }
