//! Every rule and planner of kubectl-kcp, as pure functions: no network, files, clock or async.
//!
//! A planner reads a [`snapshot::Snapshot`] of objects and returns a [`plan::Plan`] of
//! [`finding::Finding`]s and steps. The plugin and the webhook share these rules, so they describe
//! the same change in the same words.

pub mod budget;
pub mod catalogue;
pub mod cert_manager;
pub mod clusterctl;
pub mod coredns;
pub mod corefile;
pub mod finding;
pub mod fleet;
pub mod install;
pub mod nodes;
pub mod object;
pub mod owner;
pub mod patch;
pub mod plan;
pub mod post_upgrade;
pub mod providers;
pub mod rollout;
pub mod secrets;
pub mod snapshot;
pub mod table;
pub mod text;
pub mod upstream;
pub mod version;
mod view;
pub mod yaml;
