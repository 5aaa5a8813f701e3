# kubectl apply -k deploy/kubernetes, once secrets.env is written: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: viterbi
resources:
  - namespace.yaml
  - server.yaml
  - proxy.yaml
  - ../proxy
secretGenerator:
  # VITERBI_STORE, VITERBI_TOKEN and VITERBI_ADMIN_TOKEN. A change restarts the replicas in turn.
  - name: viterbi
    envs: [secrets.env]
images:
  # Point this at the registry to which you pushed the image.
  - name: viterbi
    newName: registry.example.com/viterbi
    newTag: 0.1.0
