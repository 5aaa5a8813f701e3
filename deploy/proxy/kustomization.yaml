# Lets ../kubernetes use haproxy.cfg, which lies outside its folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: viterbi-proxy
    files: [haproxy.cfg]
