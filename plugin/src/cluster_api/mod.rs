//! A management cluster, or files from one: its KCPs, and the way to each one's workload cluster.

pub mod workload;

use std::path::PathBuf;

use kcp_shared::{
    object::Input,
    rollout::{ControlPlane, Controller, Fleet, Scope},
    snapshot::Snapshot,
};

use crate::{
    cluster::{Cluster, ConnectionArgs},
    outcome::{Failure, Result},
    source::{Source, plan_live},
};

/// What has been read of a management cluster.
pub struct Management {
    /// `None` for files.
    pub cluster: Option<Cluster>,
    pub snapshot: Snapshot,
    pub scope: Scope,
}

impl Management {
    /// As with kubectl, a cluster is searched in the context's namespace. Files are searched whole.
    pub async fn open(
        files: &[PathBuf],
        connection: &ConnectionArgs,
        scope: Scope,
        all_namespaces: bool,
    ) -> Result<Self> {
        let (cluster, snapshot) = match Source::open(files, connection).await? {
            Source::Files(snapshot) => (None, snapshot),
            Source::Cluster(cluster) => (Some(cluster), Snapshot::of_cluster()),
        };
        let namespace = scope.namespace.or_else(|| Some(cluster.as_ref()?.default_namespace().to_owned()));
        let scope = Scope { namespace: namespace.filter(|_| !all_namespaces), ..scope };
        let mut management = Self { cluster, snapshot, scope };
        management.read_fleet().await?;
        Ok(management)
    }

    /// The same KCPs, as they are now.
    pub async fn afresh(cluster: &Cluster, scope: &Scope) -> Result<Self> {
        let mut management =
            Self { cluster: Some(cluster.clone()), snapshot: Snapshot::of_cluster(), scope: scope.clone() };
        management.read_fleet().await?;
        Ok(management)
    }

    async fn read_fleet(&mut self) -> Result<()> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        plan_live(cluster, &mut self.snapshot, |snapshot| drop(Fleet::read(snapshot, &self.scope))).await
    }

    /// Runs a planner that may ask for more than [`Self::open`] has read.
    pub async fn plan<T>(&mut self, planner: impl Fn(&Snapshot, &Scope) -> T) -> Result<T> {
        match &self.cluster {
            Some(cluster) => plan_live(cluster, &mut self.snapshot, |snapshot| planner(snapshot, &self.scope)).await,
            None => Ok(planner(&self.snapshot, &self.scope)),
        }
    }

    /// At least one, and exactly one if the scope has a name.
    pub fn control_planes(&self) -> Result<(Controller, Vec<ControlPlane<'_>>)> {
        let Fleet { controller, control_planes } = Fleet::read(&self.snapshot, &self.scope);
        let Scope { namespace, name } = &self.scope;
        let wanted =
            name.as_ref().map_or("KubeadmControlPlane".to_owned(), |name| format!("KubeadmControlPlane {name}"));
        let wanted =
            namespace.as_ref().map_or(wanted.clone(), |namespace| format!("{wanted} in the namespace {namespace}"));
        match (control_planes, &self.cluster) {
            (Input::Present(found), _) if name.is_some() && found.len() > 1 => {
                Err(Failure::new(format!("several namespaces have a {wanted}")).with_fix("choose one with -n"))
            }
            (Input::Present(found), _) if !found.is_empty() => Ok((controller, found)),
            (Input::Present(_) | Input::NotSupplied, None) => Err(Failure::new(format!("the files hold no {wanted}"))
                .with_fix("export it with its Machines: clusterctl move --to-directory DIR")),
            (Input::Present(_) | Input::Absent, Some(cluster)) => Err(Failure::new(format!(
                "{} has no {wanted}",
                cluster.name()
            ))
            .with_fix(
                "check that --context is the management cluster's; `kubectl get kubeadmcontrolplanes -A` lists them",
            )),
            (unread, _) => {
                let gap = unread.gap(&wanted).expect("only files and clusters lack objects");
                Err(Failure::new(gap.reason).with_fix(gap.remedy))
            }
        }
    }
}
