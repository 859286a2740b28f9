# Refuses writes to CoreDNS's objects while no replica answers. Needs Kubernetes 1.28.
# The mutating webhook stays open: a missing toleration is no reason to refuse a write.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
# Without the names, an outage would block every ConfigMap and Deployment of the namespace.
components:
  - ../match-conditions
patches:
  - target: {kind: ValidatingWebhookConfiguration, name: kcp-webhook}
    patch: |
      - op: replace
        path: /webhooks/0/failurePolicy
        value: Fail
