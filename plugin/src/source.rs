//! Feeds a planner from files or from a cluster.

use kcp_shared::{
    kubernetes::{ApiServer, Snapshot},
    questions::until_answered,
};

use crate::{cluster::Cluster, connection::ConnectionArgs, manifests::ManifestArgs, outcome::Result};

pub(crate) struct Source {
    /// `None` for files.
    pub cluster: Option<Cluster>,
    /// The files' objects, or what has been read of the cluster.
    pub snapshot: Snapshot,
}

impl Source {
    pub(crate) async fn open(files: &ManifestArgs, connection: &ConnectionArgs) -> Result<Self> {
        if files.is_empty() {
            return Ok(Self::of(&Cluster::chosen_by(connection).await?));
        }
        Ok(Self { cluster: None, snapshot: Snapshot::of_files(files.folders.read_objects(&files.paths)?) })
    }

    /// With nothing read yet.
    pub(crate) fn of(cluster: &Cluster) -> Self {
        Self { cluster: Some(cluster.clone()), snapshot: Snapshot::of_cluster() }
    }

    pub(crate) fn empty() -> Self {
        Self { cluster: None, snapshot: Snapshot::of_files([]) }
    }

    /// For a plan's `cluster`.
    pub(crate) fn name(&self) -> String {
        self.cluster.as_ref().map_or("", Cluster::name).to_owned()
    }

    /// Runs the planner until it has all that it asks for. What was read before is not read again.
    pub(crate) async fn plan<T>(&mut self, planner: impl Fn(&Snapshot) -> T) -> Result<T> {
        let Some(cluster) = &self.cluster else { return Ok(planner(&self.snapshot)) };
        let planned =
            until_answered(&mut self.snapshot, async |it| planner(it), async |it| cluster.answer_questions(it).await);
        planned.await.map_err(|error| cluster.failure(&error))
    }
}
