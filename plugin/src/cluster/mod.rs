//! Talks to an API server in untyped JSON, so that no field is ever lost.

mod reading;
mod request;

use std::sync::Arc;

use kcp_shared::kubernetes::Resources;

use crate::{
    connection::{Connection, ConnectionArgs, Destination},
    outcome::Result,
};

pub(crate) use self::request::{ApiError, Call, JSON_PATCH, MERGE_PATCH, Reply};

/// Cheap to clone; clones share their connections.
#[derive(Clone)]
pub(crate) struct Cluster {
    connection: Arc<Connection>,
    resources: Arc<Resources>,
}

impl Cluster {
    /// The cluster that kubectl would reach with these flags.
    pub(crate) async fn chosen_by(flags: &ConnectionArgs) -> Result<Self> {
        Self::at(Destination::choose(&flags.read_kubeconfig()?, flags)?, flags).await
    }

    /// Of the flags, only the timeout and the verbosity count.
    pub(crate) async fn at(destination: Destination, flags: &ConnectionArgs) -> Result<Self> {
        Ok(Self { connection: Arc::new(Connection::open(destination, flags).await?), resources: Arc::default() })
    }

    pub(crate) fn name(&self) -> &str {
        &self.connection.destination.name
    }

    /// That of `-n`, or else of the kubeconfig's context.
    pub(crate) fn default_namespace(&self) -> &str {
        &self.connection.destination.namespace
    }
}
