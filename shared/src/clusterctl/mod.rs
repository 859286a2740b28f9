//! clusterctl's formats: its configuration, repositories and labels, and how it turns a release's
//! file into objects. Sharing them is what lets each tool see the other's installs as its own.

pub mod catalog;
pub mod codes;
pub mod components;
pub mod config;
pub mod images;
mod namespace;
pub mod placeholders;
pub mod provider;
pub mod release;
pub mod repository;
pub mod variables;

/// On everything that clusterctl installs, with an empty value.
pub const LABEL: &str = "clusterctl.cluster.x-k8s.io";
/// Marks clusterctl's own parts: `cert-manager` or `inventory`.
pub const CORE_LABEL: &str = "clusterctl.cluster.x-k8s.io/core";
/// Names the provider that an object belongs to.
pub const PROVIDER_LABEL: &str = "cluster.x-k8s.io/provider";
/// On every object of cert-manager, with the release that wrote it.
pub const CERT_MANAGER_VERSION: &str = "cert-manager.clusterctl.cluster.x-k8s.io/version";
/// cert-manager's name in labels, repositories and image overrides.
pub const CERT_MANAGER: &str = "cert-manager";

/// The rows of `data/clusterctl/releases.txt` that start with `key`, without it.
fn facts(key: &str) -> impl Iterator<Item = Vec<&'static str>> {
    crate::table::rows(include_str!("../../data/clusterctl/releases.txt"))
        .filter(move |row| row[0] == key)
        .map(|row| row[1..].to_vec())
}

pub(crate) fn fact(key: &str) -> Vec<&'static str> {
    facts(key).next().expect("a row that the tests read")
}
