# Reading what a KubeadmControlPlane compares its Machines by. No Secret is among it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kcp-webhook-cluster-api
  labels:
    app.kubernetes.io/name: kcp-webhook
rules:
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [kubeadmcontrolplanes]
    verbs: [get]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machines]
    verbs: [get, list]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigs]
    verbs: [list]
  # Each provider has its own kinds of machine and template.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get, list]
  # These two tell the release of Cluster API.
  - apiGroups: [clusterctl.cluster.x-k8s.io]
    resources: [providers]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [kubeadmcontrolplanes.controlplane.cluster.x-k8s.io]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kcp-webhook-cluster-api
  labels:
    app.kubernetes.io/name: kcp-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kcp-webhook-cluster-api}
subjects:
  - {kind: ServiceAccount, name: kcp-webhook, namespace: kcp-system}
