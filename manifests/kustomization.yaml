# `kubectl apply -k manifests`. The image and the names to guard are set in base/kustomization.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
