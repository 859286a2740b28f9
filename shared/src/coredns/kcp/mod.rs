//! CoreDNS under a KubeadmControlPlane (KCP), which has an upgrade of its own and enforces its `dns` fields.

pub mod codes;
mod settings;
pub mod tags;

pub use self::settings::{SKIP_ANNOTATION, Settings};
