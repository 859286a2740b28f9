//! Talks to an API server in untyped JSON, so that no field is ever lost.

mod discovery;
mod page;
mod reading;
mod request;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use kcp_shared::kubernetes::Kind;

use crate::{
    connection::{Connection, ConnectionArgs, Destination},
    outcome::Result,
};

pub use self::request::{ApiError, Call, Reply};

/// Cheap to clone; clones share their connections.
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

struct Inner {
    connection: Connection,
    /// How the server serves each kind that was asked about.
    served_versions: Mutex<HashMap<Kind, discovery::Resource>>,
}

impl Cluster {
    /// The cluster that kubectl would reach with these flags.
    pub async fn chosen_by(flags: &ConnectionArgs) -> Result<Self> {
        Self::at(Destination::choose(&flags.read_kubeconfig()?, flags)?, flags).await
    }

    /// Of the flags, only the timeout and the verbosity count.
    pub async fn at(destination: Destination, flags: &ConnectionArgs) -> Result<Self> {
        let connection = Connection::open(destination, flags).await?;
        Ok(Self(Arc::new(Inner { connection, served_versions: Mutex::default() })))
    }

    pub fn name(&self) -> &str {
        &self.0.connection.destination().name
    }

    /// That of `-n`, or else of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        &self.0.connection.destination().namespace
    }
}
