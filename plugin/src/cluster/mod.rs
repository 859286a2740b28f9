//! Talks to an API server in untyped JSON, so that no field is ever lost.

mod connection;
mod discovery;
mod reading;
mod request;
mod transport;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use kcp_shared::object::Kind;

pub use self::{
    connection::{ConnectionArgs, not_in_kubeconfig, unusable_kubeconfig},
    discovery::plural,
    request::{ApiError, Call, Reply},
};

/// Cheap to clone; clones share their connections.
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

struct Inner {
    client: kube::Client,
    name: String,
    server: String,
    request_timeout: Duration,
    /// How the server serves each kind that was asked about.
    served_versions: Mutex<HashMap<Kind, discovery::Resource>>,
}

impl Cluster {
    /// The kubeconfig context, or the name given to [`Self::from_config`].
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// That of `-n`, or else of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.0.client.default_namespace()
    }
}
