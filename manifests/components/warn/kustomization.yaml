# Admits every write unchanged, and warns of what would have been denied or patched.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: kcp-webhook}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: KCP_MODE, value: warn}
