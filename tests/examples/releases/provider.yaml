# A small stand-in for a provider's components. The tests fill in each @WORD@, and keep a line that
# ends in `# old` or `# new` for that release only.
apiVersion: v1
kind: Namespace
metadata: {name: @NAME@-system}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: @PLURAL@.@GROUP@}
spec:
  group: @GROUP@
  scope: Namespaced
  names: {kind: @KIND@, plural: @PLURAL@}
  versions:
  - {name: v1beta2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
status: {storedVersions: []}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: @NAME@-manager-role
  creationTimestamp: null
  labels: {retired: label} # old
rules:
- {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: @NAME@-manager-rolebinding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view} # old
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: @NAME@-manager-role} # new
subjects:
- {kind: ServiceAccount, namespace: @NAME@-system, name: default}
---
apiVersion: v1 # old
kind: ConfigMap # old
metadata: {namespace: @NAME@-system, name: @NAME@-retired} # old
---
apiVersion: v1
kind: Service
metadata: {namespace: @NAME@-system, name: @NAME@-webhook-service}
spec:
  ports:
  - {name: https, port: 443, targetPort: webhook}
  - {name: metrics, port: 8080} # old
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: @NAME@-system
  name: @NAME@-controller-manager
  labels: {cluster.x-k8s.io/provider: @LABEL@}
spec:
  selector: {matchLabels: {app: @NAME@}}
  template:
    metadata: {labels: {app: @NAME@}}
    spec:
      containers:
      - name: manager
        image: registry.example/cluster-api/@NAME@:@VERSION@
        args:
        - --leader-elect
        - --retired-flag # old
        - --feature-gates=ClusterTopology=${CLUSTER_TOPOLOGY:=false},PriorityQueue=${EXP_PRIORITY_QUEUE:=false} # old
        - --feature-gates=ClusterTopology=${CLUSTER_TOPOLOGY:=false},PriorityQueue=${EXP_PRIORITY_QUEUE:=true} # new
        env:
        - {name: KEPT, value: "$$HOME"}
        - {name: RETIRED, value: "1"} # old
        ports:
        - {name: webhook, containerPort: 8443} # old
        - {name: webhook, containerPort: 9443} # new
        resources: {limits: {cpu: 0.5}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {namespace: @NAME@-system, name: @NAME@-serving-cert}
spec:
  dnsNames: [@NAME@-webhook-service.@NAME@-system.svc]
  issuerRef: {name: selfsigned}
  secretName: @NAME@-webhook-service-cert
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: @NAME@-validating-webhook-configuration
  annotations: {cert-manager.io/inject-ca-from: @NAME@-system/@NAME@-serving-cert}
webhooks:
- {name: retired.@GROUP@, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: @NAME@-system, name: @NAME@-webhook-service}}} # old
- name: validation.@GROUP@
  admissionReviewVersions: [v1]
  sideEffects: None
  rules: [{apiGroups: [@GROUP@], apiVersions: [v1beta2], operations: [CREATE, UPDATE], resources: [@PLURAL@]}]
  clientConfig:
    caBundle: Cg==
    service: {namespace: @NAME@-system, name: @NAME@-webhook-service}
