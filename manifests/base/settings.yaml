# Copies each setting of kustomization.yaml to every place that needs it.
- source: {kind: ConfigMap, name: settings, fieldPath: data.namespace}
  targets:
    - select: {kind: Deployment}
      fieldPaths: ["spec.template.spec.containers.0.env.[name=COREDNS_NAMESPACE].value"]
    - select: {name: kcp-webhook-coredns}
      fieldPaths: [metadata.namespace]
    - select: {group: admissionregistration.k8s.io}
      fieldPaths: [webhooks.0.namespaceSelector.matchExpressions.0.values.0]
- source: {kind: ConfigMap, name: settings, fieldPath: data.deployment}
  targets:
    - select: {kind: Deployment}
      fieldPaths: ["spec.template.spec.containers.0.env.[name=COREDNS_DEPLOYMENT].value"]
    - select: {kind: Role, name: kcp-webhook-coredns}
      fieldPaths: [rules.0.resourceNames.0]
- source: {kind: ConfigMap, name: settings, fieldPath: data.configMap}
  targets:
    - select: {kind: Deployment}
      fieldPaths: ["spec.template.spec.containers.0.env.[name=COREDNS_CONFIG_MAP].value"]
    - select: {kind: Role, name: kcp-webhook-coredns}
      fieldPaths: [rules.1.resourceNames.0]
- source: {kind: ConfigMap, name: settings, fieldPath: data.importedConfigMap}
  targets:
    - select: {kind: Deployment}
      fieldPaths: ["spec.template.spec.containers.0.env.[name=COREDNS_IMPORTED_CONFIG_MAP].value"]
    - select: {kind: Role, name: kcp-webhook-coredns}
      fieldPaths: [rules.1.resourceNames.1]
- source: {kind: ConfigMap, name: settings, fieldPath: data.service}
  targets:
    - select: {kind: Deployment}
      fieldPaths: ["spec.template.spec.containers.0.env.[name=COREDNS_SERVICE].value"]
    - select: {kind: Role, name: kcp-webhook-coredns}
      fieldPaths: [rules.2.resourceNames.0]
