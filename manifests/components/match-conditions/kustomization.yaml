# Names the guarded objects in the registrations, without waiting for the webhook to do so.
# A server older than Kubernetes 1.28 refuses or ignores this.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {group: admissionregistration.k8s.io, name: kcp-webhook}
    patch: |
      - op: add
        path: /webhooks/0/matchConditions
        value:
          - name: named-objects
            expression: >-
              has(request.name) && (request.kind.kind == 'Deployment' ? request.name == 'DEPLOYMENT'
              : ['CONFIG_MAP', 'IMPORTED_CONFIG_MAP'].exists(name, request.name.startsWith(name)
              && request.name.substring(size(name)).matches('^(-[2456789bcdfghkmt]{10})?$')))
# Each index counts the pieces of that expression between single quotes.
replacements:
  - source:
      kind: Deployment
      name: kcp-webhook
      fieldPath: spec.template.spec.containers.0.env.[name=COREDNS_DEPLOYMENT].value
    targets:
      - select: {group: admissionregistration.k8s.io, name: kcp-webhook}
        fieldPaths: [webhooks.0.matchConditions.0.expression]
        options: {delimiter: "'", index: 3}
  - source:
      kind: Deployment
      name: kcp-webhook
      fieldPath: spec.template.spec.containers.0.env.[name=COREDNS_CONFIG_MAP].value
    targets:
      - select: {group: admissionregistration.k8s.io, name: kcp-webhook}
        fieldPaths: [webhooks.0.matchConditions.0.expression]
        options: {delimiter: "'", index: 5}
  - source:
      kind: Deployment
      name: kcp-webhook
      fieldPath: spec.template.spec.containers.0.env.[name=COREDNS_IMPORTED_CONFIG_MAP].value
    targets:
      - select: {group: admissionregistration.k8s.io, name: kcp-webhook}
        fieldPaths: [webhooks.0.matchConditions.0.expression]
        options: {delimiter: "'", index: 7}
