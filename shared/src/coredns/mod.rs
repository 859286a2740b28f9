//! CoreDNS as a cluster runs it: its image, pod and permissions, and how to change them safely.

pub mod admission;
pub mod arguments;
pub mod codes;
mod commands;
pub mod image;
pub mod kcp;
pub mod kubeadm;
pub mod kubeadm_config;
pub mod mounts;
pub mod overrides;
pub mod plan;
pub mod pod;
pub mod record;
pub mod tolerations;
pub mod traits;
pub mod versions;
pub mod views;

/// Where kubeadm puts CoreDNS.
pub const NAMESPACE: &str = "kube-system";
/// kubeadm's name for the Deployment, its container and its ConfigMap.
pub const NAME: &str = "coredns";
/// The ConfigMap key of the Corefile.
pub const COREFILE_KEY: &str = "Corefile";
/// What upgrades, ours and upstream's, add to that key to name the Corefile's backup.
pub const BACKUP_SUFFIX: &str = "-backup";
/// kubeadm's name for both the ClusterRole and its binding.
const KUBEADM_ROLE: &str = "system:coredns";
