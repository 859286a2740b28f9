# A small stand-in for a cert-manager release. The tests fill in @VERSION@, and keep a line that
# ends in `# old` or `# new` for that release only.
apiVersion: v1
kind: Namespace
metadata: {name: cert-manager}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: certificates.cert-manager.io}
spec:
  group: cert-manager.io
  scope: Namespaced
  names: {kind: Certificate, plural: certificates}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: issuers.cert-manager.io}
spec:
  group: cert-manager.io
  scope: Namespaced
  names: {kind: Issuer, plural: issuers}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  - {name: v1alpha2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}} # old
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: kube-system, name: "cert-manager:leaderelection"}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1 # old
kind: Role # old
metadata: {namespace: cert-manager, name: cert-manager-tokenrequest} # old
---
apiVersion: rbac.authorization.k8s.io/v1 # old
kind: RoleBinding # old
metadata: {namespace: cert-manager, name: cert-manager-tokenrequest} # old
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cert-manager-tokenrequest} # old
---
apiVersion: v1
kind: Service
metadata: {namespace: cert-manager, name: cert-manager-webhook}
spec:
  selector: {app: cert-manager}
  ports: [{name: https, port: 443}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: cert-manager
  name: cert-manager
  labels: {app.kubernetes.io/name: cert-manager, app.kubernetes.io/version: "@VERSION@"}
spec:
  replicas: 1
  selector: {matchLabels: {app: cert-manager}}
  template:
    metadata: {labels: {app: cert-manager}}
    spec:
      containers:
      - name: cert-manager-controller
        image: registry.example/jetstack/cert-manager-controller:@VERSION@
        args:
        - --v=2
        - --retired-flag=1 # old
        - --acme-http01-solver-image=registry.example/jetstack/cert-manager-acmesolver:@VERSION@
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: cert-manager-webhook
  annotations: {cert-manager.io/inject-ca-from-secret: cert-manager/cert-manager-webhook-ca}
webhooks:
- name: webhook.cert-manager.io
  admissionReviewVersions: [v1]
  sideEffects: None
  rules: [{apiGroups: [cert-manager.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: ["*/*"]}]
  clientConfig:
    service: {namespace: cert-manager, name: cert-manager-webhook, path: /validate}
