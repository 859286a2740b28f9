//! clusterctl's formats: its configuration, repositories and labels, and how it turns a release's
//! file into objects. Sharing them is what lets each tool see the other's installs as its own.

mod catalog;
pub(crate) mod codes;
pub(crate) mod components;
mod config;
pub(crate) mod images;
mod namespace;
pub(crate) mod placeholders;
mod provider;
pub(crate) mod release;
mod repository;
mod variables;

pub(crate) use self::catalog::NOT_FETCHED;
pub use self::{
    catalog::{Catalog, CatalogQuery, FetchFailure, Halt, Source},
    components::{Component, Components, Package},
    config::Config,
    placeholders::Placeholder,
    provider::{Named, Provider, Type, is_dns_label},
    release::{Tag, Wanted},
    repository::Place,
};

/// On everything that clusterctl installs, with an empty value.
pub const LABEL: &str = "clusterctl.cluster.x-k8s.io";
/// Marks clusterctl's own parts: `cert-manager` or `inventory`.
pub(crate) const CORE_LABEL: &str = "clusterctl.cluster.x-k8s.io/core";
/// Names the provider that an object belongs to.
pub(crate) const PROVIDER_LABEL: &str = "cluster.x-k8s.io/provider";
/// On every object of cert-manager, with the release that wrote it.
pub(crate) const CERT_MANAGER_VERSION: &str = "cert-manager.clusterctl.cluster.x-k8s.io/version";
/// cert-manager's name in labels, repositories and image overrides.
pub const CERT_MANAGER: &str = "cert-manager";

/// The rows of `data/clusterctl/releases.txt` that start with `key`, without it.
fn facts(key: &str) -> impl Iterator<Item = Vec<&'static str>> {
    let rows = crate::table::rows(include_str!("../../data/clusterctl/releases.txt"));
    rows.filter(move |row| row[0] == key).map(|row| row[1..].to_vec())
}

pub(crate) fn fact(key: &str) -> Vec<&'static str> {
    facts(key).next().expect("a row that the tests read")
}
