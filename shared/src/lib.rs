//! Every rule and planner of kubectl-kcp, as pure functions: no network, files, clock or runtime.
//!
//! A planner reads a [`kubernetes::Snapshot`] of objects and returns a [`plan::Plan`] of
//! [`plan::Finding`]s and steps. The plugin and the webhook share these rules, so they describe
//! the same change in the same words.

#![warn(unreachable_pub)]

pub mod admission;
pub mod budget;
pub mod catalogue;
pub mod cert_manager;
pub mod cluster_api;
pub mod clusterctl;
pub mod coredns;
pub mod coredns_via_kcp;
pub mod corefile;
pub mod duration;
pub mod hint;
pub mod install;
pub mod kubeadm;
pub mod kubernetes;
pub mod plan;
pub mod post_upgrade;
pub mod providers;
pub mod questions;
pub mod readiness;
pub mod rollout;
pub mod secrets;
pub mod table;
pub mod text;
pub mod upstream;
pub mod version;
pub mod yaml;
