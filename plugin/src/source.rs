//! Feeds a planner from files or from a cluster.

use futures::{StreamExt, TryStreamExt, stream};
use kcp_shared::kubernetes::Snapshot;

use crate::{cluster::Cluster, connection::ConnectionArgs, manifests::ManifestArgs, outcome::Result};

const CONCURRENT_READS: usize = 16;

pub enum Source {
    Files(Snapshot),
    Cluster(Cluster),
}

impl Source {
    pub async fn open(files: &ManifestArgs, connection: &ConnectionArgs) -> Result<Self> {
        Ok(if files.is_empty() {
            Self::Cluster(Cluster::chosen_by(connection).await?)
        } else {
            Self::Files(Snapshot::of_files(files.folders.read_objects(&files.paths)?))
        })
    }

    /// For a plan's `cluster`.
    pub fn name(&self) -> &str {
        match self {
            Self::Files(_) => "",
            Self::Cluster(cluster) => cluster.name(),
        }
    }

    pub async fn plan<T>(&self, planner: impl Fn(&Snapshot) -> T) -> Result<T> {
        match self {
            Self::Files(snapshot) => Ok(planner(snapshot)),
            Self::Cluster(cluster) => plan_live(cluster, &mut Snapshot::of_cluster(), planner).await,
        }
    }
}

/// Runs the planner until the snapshot holds all that it asks for. Planners that share a snapshot
/// share its reads.
pub async fn plan_live<T>(cluster: &Cluster, snapshot: &mut Snapshot, planner: impl Fn(&Snapshot) -> T) -> Result<T> {
    loop {
        let result = planner(snapshot);
        if !answer_questions(cluster, snapshot).await? {
            return Ok(result);
        }
    }
}

/// Reads all that planners have asked of the snapshot, and says whether there was anything.
pub async fn answer_questions(cluster: &Cluster, snapshot: &mut Snapshot) -> Result<bool> {
    let questions = snapshot.take_questions().into_iter();
    let reads = questions.map(|query| async move { cluster.answer(&query).await.map(|answer| (query, answer)) });
    let answers: Vec<_> = stream::iter(reads)
        .buffer_unordered(CONCURRENT_READS)
        .try_collect()
        .await
        .map_err(|error| cluster.failure(&error))?;
    let any = !answers.is_empty();
    answers.into_iter().for_each(|(query, answer)| snapshot.answer(query, answer));
    Ok(any)
}
