//! The codes of findings about CoreDNS under a KubeadmControlPlane.

crate::plan::codes! {
    /// The KubeadmControlPlane leaves CoreDNS alone: it has the skip annotation, or CoreDNS does not
    /// go by kubeadm's names.
    SKIPPED = "coredns-kcp-skipped";
    /// A run that was cut short left its skip annotation on the KubeadmControlPlane. The next
    /// `coredns-apply` or `coredns-rollback` removes it.
    HELD = "coredns-kcp-held";
    /// What the KubeadmControlPlane's own upgrade would do and lose, if it were left to make this change.
    OWN_UPGRADE = "coredns-kcp-own-upgrade";
    /// The KubeadmControlPlane computes another image than the one that runs. It will replace CoreDNS's
    /// objects by itself, or fails on every reconcile, which stops it from tracking certificate expiry.
    DRIFT = "coredns-kcp-drift";
    /// No `dns` settings make the KubeadmControlPlane compute the planned image, so it would rewrite
    /// CoreDNS afterwards, or fail on it. `--keep-skip-annotation` keeps it away for good.
    MISMATCH = "coredns-kcp-mismatch";
    /// A ClusterClass sets the KubeadmControlPlane's `dns` fields, and would revert a direct edit.
    CLUSTER_CLASS = "coredns-kcp-cluster-class";
    /// Whether editing the `dns` fields replaces Machines. It does up to Cluster API v1.6.3.
    MACHINES = "coredns-kcp-machines";
}
