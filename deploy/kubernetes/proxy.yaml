# A plain Service balances connections, and a gRPC client keeps one for all its calls. This proxy
# balances each call, so new replicas get work from clients that are already connected.
apiVersion: v1
kind: Service
metadata:
  name: viterbi
spec:
  selector: {app.kubernetes.io/name: viterbi-proxy}
  ports:
    - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: viterbi-proxy
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: viterbi-proxy}
  template:
    metadata:
      labels: {app.kubernetes.io/name: viterbi-proxy}
    spec:
      # The pause below, haproxy.cfg's hard-stop-after (20 s) and a margin.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 99
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: proxy
          image: docker.io/library/haproxy:2.6
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            # HAProxy ignores DNS search domains, so the name is written in full.
            - {name: REPLICAS, value: "viterbi-replicas.$(NAMESPACE).svc.cluster.local:50051"}
            - {name: PROXY_LISTEN, value: "0.0.0.0:50051"}
          ports:
            - {name: grpc, containerPort: 50051}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          # Passes once the proxy has found a replica.
          readinessProbe:
            grpc: {port: 50051}
            timeoutSeconds: 2
          livenessProbe:
            tcpSocket: {port: 50051}
          lifecycle:
            # Keeps accepting connections until the Service has stopped sending them.
            preStop:
              exec: {command: [sleep, "5"]}
          volumeMounts:
            - {name: config, mountPath: /usr/local/etc/haproxy, readOnly: true}
      volumes:
        - name: config
          configMap: {name: viterbi-proxy}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: viterbi-proxy
spec:
  minAvailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: viterbi-proxy}
