apiVersion: apps/v1
kind: Deployment
metadata:
  name: viterbi
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels: {app.kubernetes.io/name: viterbi}
  # Gives DNS and the proxy time to find a new replica before an old one stops.
  minReadySeconds: 40
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: viterbi}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # --drain-delay (5 s), --drain-grace (10 s) and a margin.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      # These would add VITERBI_* variables of Kubernetes' own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: viterbi}
      containers:
        - name: server
          image: viterbi
          env:
            - {name: VITERBI_METRICS_LISTEN, value: "0.0.0.0:9464"}
            - {name: VITERBI_LOG_FORMAT, value: json}
            # Named one by one, so that a pod without the database's URL does not start and keep
            # models to itself.
            - name: VITERBI_STORE
              valueFrom:
                secretKeyRef: {name: viterbi, key: VITERBI_STORE}
            - name: VITERBI_TOKEN
              valueFrom:
                secretKeyRef: {name: viterbi, key: VITERBI_TOKEN}
            - name: VITERBI_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: viterbi, key: VITERBI_ADMIN_TOKEN}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          # The server sizes its workers and its memory budget from these limits.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          startupProbe:
            grpc: {port: 50051}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            grpc: {port: 50051}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            grpc: {port: 50051}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
---
# Resolves to every ready replica. The proxy uses it, and so can a client that balances by itself.
apiVersion: v1
kind: Service
metadata:
  name: viterbi-replicas
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: viterbi}
  ports:
    - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
    - {name: metrics, port: 9464}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: viterbi
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: viterbi}
  minReplicas: 2
  # The proxy has 32 slots.
  maxReplicas: 16
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    # Each replica that goes makes its streams resume elsewhere.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: viterbi
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: viterbi}
