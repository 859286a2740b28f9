apiVersion: v1
kind: ServiceAccount
metadata:
  name: kcp-webhook
  namespace: kcp-system
---
# Reading CoreDNS's objects.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kcp-webhook-coredns
  namespace: kube-system
rules:
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [coredns]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [coredns, coredns-custom]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [kube-dns]
    verbs: [list, watch]
  # Their names are generated.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, watch]
  # For names that end in Kustomize's hash, since RBAC has no patterns. Remove it if yours have none.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kcp-webhook-coredns
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kcp-webhook-coredns}
subjects:
  - {kind: ServiceAccount, name: kcp-webhook, namespace: kcp-system}
---
# Reading the cluster domain. kubeadm keeps it in this namespace, wherever CoreDNS runs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kcp-webhook-cluster-domain
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubeadm-config, kubelet-config]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kcp-webhook-cluster-domain
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kcp-webhook-cluster-domain}
subjects:
  - {kind: ServiceAccount, name: kcp-webhook, namespace: kcp-system}
---
# Reading taints, so that a toleration still in use is never dropped.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kcp-webhook-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kcp-webhook-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kcp-webhook-nodes}
subjects:
  - {kind: ServiceAccount, name: kcp-webhook, namespace: kcp-system}
---
# Sharing the certificate between replicas.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kcp-webhook-certificates
  namespace: kcp-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [kcp-webhook-tls]
    verbs: [get, list, watch, update]
  # RBAC cannot limit a create by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kcp-webhook-certificates
  namespace: kcp-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kcp-webhook-certificates}
subjects:
  - {kind: ServiceAccount, name: kcp-webhook, namespace: kcp-system}
---
# Keeping caBundle and matchConditions right.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kcp-webhook-certificates
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [kcp-webhook]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kcp-webhook-certificates
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kcp-webhook-certificates}
subjects:
  - {kind: ServiceAccount, name: kcp-webhook, namespace: kcp-system}
