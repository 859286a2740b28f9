//! The codes of findings about cert-manager.

crate::plan::codes! {
    /// cert-manager was not installed by clusterctl or by this tool, or `clusterctl.yaml` says that it is
    /// externally provisioned. It is left to whoever installed it.
    EXTERNAL = "cert-manager-external";
    /// Some objects have clusterctl's labels, while others lack them or belong to Helm or a GitOps tool.
    /// Nothing is touched until one owner has them all.
    MIXED = "cert-manager-mixed";
    /// The cluster has a newer cert-manager than the one wanted. It is never downgraded.
    NEWER = "cert-manager-newer";
    /// An object's version annotation is not a version, so upgrading cannot be told from downgrading.
    VERSION_INVALID = "cert-manager-version-invalid";
    /// The upgrade skips minor releases. cert-manager recommends taking one minor release at a time.
    SKIPS_MINORS = "cert-manager-skips-minors";
    /// Providers need cert-manager's API. It is not served, and is someone else's to install.
    MISSING = "cert-manager-missing";
}
