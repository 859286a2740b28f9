//! The codes of findings that come from looking at every subject of a cluster together.

crate::plan::codes! {
    /// The cluster could not be reached or read in time, so nothing is known of its CoreDNS or its
    /// kubeadm objects.
    UNREACHABLE = "upgrade-unreachable";
    /// `kubeadm upgrade` replaces an unedited Corefile with its own, even when `dns.imageTag` holds
    /// CoreDNS at a release that cannot load it. Under a KubeadmControlPlane only `kubeadm init` writes
    /// that file, so there it is a warning.
    STOCK_COREFILE = "upgrade-stock-corefile";
    /// The stored Corefile does not load. Running pods carry on, but an upgrade drains their Nodes, and
    /// no new pod would serve.
    BROKEN_COREFILE = "upgrade-broken-corefile";
    /// kubeadm upgrades one minor release at a time.
    SKIPS_MINOR = "upgrade-skips-minor";
    /// A Node's kubelet would be more than three minors behind the API server, or two if it is older than
    /// 1.25, which Kubernetes does not support.
    KUBELET_SKEW = "upgrade-kubelet-skew";
    /// The upgrade needs a post-upgrade migration that is not applied unless someone decides so.
    NEEDS_DECISION = "upgrade-needs-decision";
    /// The cluster has a newer Kubernetes than the target, so it is checked as it is.
    PAST_TARGET = "upgrade-past-target";
    /// The report leaves something out: KubeadmControlPlanes in other namespaces, or releases that
    /// would have to be looked up on the internet.
    PARTIAL = "upgrade-partial";
}
