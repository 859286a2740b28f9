//! The codes of findings about CoreDNS under a KubeadmControlPlane.

crate::codes! {
    /// The migration library of this Cluster API release does not know one of the two CoreDNS
    /// releases. Its webhook then refuses the tag, or its controller fails on every reconcile.
    CANNOT_MIGRATE = "coredns-kcp-cannot-migrate";
}
