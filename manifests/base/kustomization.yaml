apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# The image that you built from ../Containerfile and pushed.
images:
  - name: kcp-webhook
    newName: registry.example/kcp-webhook
    newTag: 0.1.0

# The objects to guard. These are kubeadm's names. Leave out any hash that Kustomize adds to a ConfigMap's.
configMapGenerator:
  - name: settings
    literals:
      - namespace=kube-system
      - deployment=coredns
      - configMap=coredns
      - importedConfigMap=coredns-custom
      - service=kube-dns
    options:
      annotations:
        config.kubernetes.io/local-config: "true"

resources:
  - namespace.yaml
  - rbac.yaml
  - workload.yaml
  - registration.yaml

replacements:
  - path: settings.yaml

labels:
  - pairs:
      app.kubernetes.io/name: kcp-webhook
