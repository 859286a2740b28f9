# Takes the certificate from cert-manager. The webhook then has no right to write anything.
# Needs Kubernetes 1.28.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - certificates.yaml
components:
  - ../match-conditions
patches:
  - target: {group: admissionregistration.k8s.io, name: kcp-webhook}
    patch: |
      - op: add
        path: /metadata/annotations/cert-manager.io~1inject-ca-from
        value: kcp-system/kcp-webhook-ca
  - target: {kind: Deployment, name: kcp-webhook}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls-cert-file=/tls/tls.crt
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls-private-key-file=/tls/tls.key
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts
        value: [{name: tls, mountPath: /tls, readOnly: true}]
      - op: add
        path: /spec/template/spec/volumes
        value: [{name: tls, secret: {secretName: kcp-webhook-serving}}]
  - target: {group: rbac.authorization.k8s.io, name: kcp-webhook-certificates}
    patch: |
      $patch: delete
      kind: any
      metadata: {name: any}
