//! CoreDNS as a cluster runs it: its image, pod and permissions, and how to change them safely.

pub mod codes;
pub mod commands;
pub mod container;
pub mod files;
pub mod image_features;
pub mod kcp_owner;
pub mod kcp_tag;
pub mod mounts;
pub mod overrides;
pub mod plan;
pub mod pod;
pub mod published_images;
pub mod record;
pub mod stock_corefile;
pub mod tolerations;
pub mod versions;

/// kubeadm's name for the Deployment, its container and its ConfigMap.
pub const NAME: &str = "coredns";
/// The ConfigMap key of the Corefile.
pub const COREFILE_KEY: &str = "Corefile";
/// What upgrades, ours and upstream's, add to that key to name the Corefile's backup.
pub const BACKUP_SUFFIX: &str = "-backup";
/// kubeadm's name for both the ClusterRole and its binding.
pub const KUBEADM_ROLE: &str = "system:coredns";
