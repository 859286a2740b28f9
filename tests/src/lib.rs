//! The harness behind the end-to-end tests and benchmarks: real etcd, kube-apiserver, kubeadm and
//! kubectl on loopback.
//!
//! Helpers panic with the cause when a step fails, as an assertion would.

mod api;
mod cluster;
pub mod cluster_api;
pub mod costly;
pub mod fleet;
pub mod http;
mod kubeadm;
pub mod kubelet;
pub mod load;
pub mod management;
pub mod pki;
mod port;
pub mod post_upgrade;
mod process;
pub mod proxy;
pub mod random;
pub mod relay;
pub mod reviews;
pub mod terminal;
pub mod timing;
pub mod tools;
mod users;
mod wait;
mod webhook;

pub use api::paths;
pub use cluster::Cluster;
pub use port::Port;
pub use process::{Daemon, Output, Run};
pub use tools::{Kubernetes, repository_path, shared_path};
pub use wait::{wait_for, wait_until};
pub use webhook::{REGISTRATIONS, Webhook};
