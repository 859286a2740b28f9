# For a management cluster: judges edits to KubeadmControlPlanes. Nothing of Cluster API is ever mutated.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
patches:
  - target: {kind: ValidatingWebhookConfiguration, name: kcp-webhook}
    patch: |
      - op: add
        path: /webhooks/-
        value:
          name: validate.kubeadmcontrolplanes.kubectl-kcp
          admissionReviewVersions: [v1]
          failurePolicy: Ignore
          timeoutSeconds: 3
          sideEffects: None
          clientConfig:
            service: {namespace: kcp-system, name: kcp-webhook, path: /validate}
          rules:
            - apiGroups: [controlplane.cluster.x-k8s.io]
              apiVersions: [v1beta1, v1beta2]
              resources: [kubeadmcontrolplanes]
              operations: [UPDATE]
