//! The codes of post-upgrade findings. A migration's name is its code without `post-upgrade-`.

crate::plan::codes! {
    /// The bindings that let Nodes join name the group `system:bootstrappers`, as in kubeadm 1.7, so
    /// every bootstrap token can join a Node. Tokens with no groups get kubeadm's group, and then the
    /// bindings move to it.
    TOKEN_GROUPS = "post-upgrade-token-groups";
    /// The binding `kubeadm:kubelet-bootstrap` is missing, so no token can request a Node's certificate.
    KUBELET_BOOTSTRAP = "post-upgrade-kubelet-bootstrap";
    /// The binding `kubeadm:node-autoapprove-bootstrap` refers to kubeadm 1.7's role, or is missing.
    /// Without it, someone must approve each new Node's certificate.
    CSR_APPROVAL = "post-upgrade-csr-approval";
    /// The binding `kubeadm:node-autoapprove-certificate-rotation` is missing, so kubelets' client
    /// certificates are not renewed unless someone approves each request.
    CERTIFICATE_ROTATION = "post-upgrade-certificate-rotation";
    /// The binding that makes `cluster-info` public refers to kubeadm 1.7's Role, which opens every
    /// ConfigMap in `kube-public`, or is missing. Without it, `kubeadm join` needs a discovery file.
    CLUSTER_INFO = "post-upgrade-cluster-info";
    /// Joining Nodes may not read `kubeadm-config`, so `kubeadm join` fails.
    CONFIG_ACCESS = "post-upgrade-config-access";
    /// Bootstrap tokens may not get Nodes. From 1.18, `kubeadm join` checks that its Node's name is
    /// free, and fails without this right.
    GET_NODES = "post-upgrade-get-nodes";
    /// The binding `kubeadm:cluster-admins` is missing. From 1.29, `admin.conf` on a new control-plane
    /// Node has its rights from that binding alone.
    CLUSTER_ADMINS = "post-upgrade-cluster-admins";
    /// The binding `kubeadm:apiserver-kubelet-client` is missing. From 1.33.12, 1.34.8, 1.35.5 and
    /// 1.36.1 the API server reaches kubelets only through it: without it `kubectl logs` and `exec`
    /// are forbidden, and a KubeadmControlPlane's rollout stalls. It is needed before the upgrade.
    KUBELET_CLIENT = "post-upgrade-kubelet-client";
    /// Nodes have the `master` role label and lack `control-plane`, by which kubeadm and Cluster API
    /// find the control plane.
    CONTROL_PLANE_LABEL = "post-upgrade-control-plane-label";
    /// Nodes have the `master` role label, which kubeadm removed in 1.24. Workloads that select it
    /// cannot be scheduled once it is gone.
    MASTER_LABEL = "post-upgrade-master-label";
    /// Nodes have the `master` taint. kubeadm put `control-plane` beside it in 1.24 and removed it in
    /// 1.25. Pods that tolerate only `master` cannot be scheduled on a Node with the new taint.
    MASTER_TAINT = "post-upgrade-master-taint";
    /// The ConfigMap `kubelet-config`, from which joining Nodes take their kubelet's settings from 1.24,
    /// or the right to read it, is missing.
    KUBELET_CONFIG = "post-upgrade-kubelet-config";
    /// `kubelet-config-1.x` ConfigMaps, Roles or bindings are left from before 1.24. kubeadm never
    /// removes them.
    OLD_KUBELET_CONFIG = "post-upgrade-old-kubelet-config";
    /// `kubeadm-config` has the key `ClusterStatus`, which nothing reads or updates from 1.22.
    CLUSTER_STATUS = "post-upgrade-cluster-status";
    /// `imageRepository` is `k8s.gcr.io`, which is frozen. A kubeadm whose default is
    /// `registry.k8s.io` takes it for a mirror, and computes a CoreDNS image that does not exist.
    IMAGE_REPOSITORY = "post-upgrade-image-repository";
    /// `featureGates` names a gate that kubeadm has removed. That kubeadm refuses the whole
    /// configuration, so no Node can join or be upgraded.
    FEATURE_GATES = "post-upgrade-feature-gates";
    /// A bootstrap token has groups of its own and not kubeadm's. Once the bindings move to kubeadm's
    /// group it can no longer join Nodes. Its groups are never changed.
    TOKEN_LOSES_ACCESS = "post-upgrade-token-loses-access";
    /// One of kubeadm's bindings refers to another role than kubeadm's. It is left as it is.
    CUSTOMISED = "post-upgrade-customised";
    /// A migration is not safe on the running version, and falls due once the upgrade is done.
    LATER = "post-upgrade-later";
    /// An object was not supplied, could not be read or is forbidden, so a migration was not checked.
    NOT_CHECKED = "post-upgrade-not-checked";
    /// The version is a pre-release, or newer than this build's data, if only by a patch. It may need
    /// migrations that are not known here.
    UNVERIFIED = "post-upgrade-unverified";
    /// The cluster has neither `kubeadm-config` nor kubeadm's bindings, so it is left alone.
    NOT_KUBEADM = "post-upgrade-not-kubeadm";
}
