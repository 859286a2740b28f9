//! Talks to an API server in untyped JSON, so that no field is ever lost.

mod connection;
mod reading;
mod request;
mod transport;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

pub use self::{
    connection::ConnectionArgs,
    request::{ApiError, Call, Reply, plural},
};

/// Cheap to clone; clones share their connections.
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

struct Inner {
    client: kube::Client,
    name: String,
    server: String,
    request_timeout: Duration,
    /// The version that the server prefers, for each API group that was asked about.
    preferred_versions: Mutex<HashMap<String, String>>,
}

impl Cluster {
    /// The kubeconfig context, or the name given to [`Self::from_config`].
    pub fn name(&self) -> &str {
        &self.0.name
    }
}
