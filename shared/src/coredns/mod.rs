//! CoreDNS as a cluster runs it: its image, pod and permissions, and how to change them safely.

pub mod codes;
pub(crate) mod commands;
pub mod container;
pub mod files;
mod image_features;
mod installer;
pub(crate) mod kcp_owner;
pub(crate) mod kcp_tag;
mod mounts;
pub mod network;
mod node_cache;
pub(crate) mod overrides;
pub mod plan;
pub(crate) mod pod;
mod published_images;
pub(crate) mod record;
pub mod stock_corefile;
pub(crate) mod tolerations;
pub mod versions;

pub use self::{
    image_features::ImageFeature,
    installer::Maker,
    mounts::{ConfigMaps, MountedKey, Mounts, Resolution},
    plan::{CorednsFacts, CorednsRequest, Declared, ImageChange, Keep, Operation, Wanted},
    pod::{Coverage, Inspection, Pod},
    published_images::CorednsImage,
    record::Record,
    tolerations::TolerationChange,
    versions::Release,
};

/// kubeadm's name for the Deployment, its container and its ConfigMap.
pub const NAME: &str = "coredns";
/// The ConfigMap key of the Corefile.
pub(crate) const COREFILE_KEY: &str = "Corefile";
/// What upgrades, ours and upstream's, add to that key to name the Corefile's backup.
pub(crate) const BACKUP_SUFFIX: &str = "-backup";
/// kubeadm's name for both the ClusterRole and its binding.
pub(crate) const KUBEADM_ROLE: &str = "system:coredns";
