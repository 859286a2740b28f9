//! A management cluster, or files from one: its KCPs, and the way to each one's workload cluster.

pub(crate) mod workload;

use std::path::Path;

use kcp_shared::{
    cluster_api::{ControlPlane, ControlPlanes, Controller, Scope, control_planes},
    hint::{Command, Fix},
    kubernetes::{Input, Snapshot},
    text::some_of,
};

use crate::{
    cluster::Cluster,
    connection::ConnectionArgs,
    manifests::ManifestArgs,
    outcome::{Failure, Result},
    source::Source,
};

/// What has been read of a management cluster.
pub(crate) struct ManagementCluster {
    pub source: Source,
    pub scope: Scope,
}

impl ManagementCluster {
    /// As with kubectl, a cluster is searched in the context's namespace. Files are searched whole.
    pub(crate) async fn open(
        files: &ManifestArgs,
        flags: &ConnectionArgs,
        scope: Scope,
        all_namespaces: bool,
    ) -> Result<Self> {
        let source = Source::open(files, flags).await?;
        let namespace = scope.namespace.or_else(|| Some(source.cluster.as_ref()?.default_namespace().to_owned()));
        Self::read(source, Scope { namespace: if all_namespaces { None } else { namespace }, ..scope }).await
    }

    pub(crate) async fn read(mut source: Source, scope: Scope) -> Result<Self> {
        let ask = |snapshot: &Snapshot| {
            if snapshot.is_live() && matches!(ControlPlanes::read(snapshot, &scope).control_planes, Input::Absent) {
                control_planes::alternatives(snapshot, &scope);
            }
        };
        source.plan(ask).await?;
        Ok(Self { source, scope })
    }

    pub(crate) fn found(&self) -> ControlPlanes<'_> {
        ControlPlanes::read(&self.source.snapshot, &self.scope)
    }

    /// At least one, and exactly one if the scope has a name.
    pub(crate) fn control_planes(&self) -> Result<(Controller, Vec<ControlPlane<'_>>)> {
        let ControlPlanes { controller, control_planes } = self.found();
        let Self { source: Source { snapshot, cluster }, scope } = self;
        let Scope { namespace, name } = scope;
        let mut wanted = "KubeadmControlPlane".to_owned();
        wanted.extend(name.iter().map(|name| format!(" {name}")));
        wanted.extend(namespace.iter().map(|namespace| format!(" in the namespace {namespace}")));
        let missing = |message: String, usual_fix: Fix| match control_planes::alternatives(snapshot, scope).as_slice() {
            [] => Failure::new(message).with_fix(usual_fix),
            names => Failure::new(message).with_fix(format!("use the name of one that is there: {}", some_of(names))),
        };
        match (control_planes, cluster) {
            (Input::Present(found), _) if name.is_some() && found.len() > 1 => {
                Err(Failure::new(format!("several namespaces have a {wanted}")).with_fix("choose one with -n"))
            }
            (Input::Present(found), _) if !found.is_empty() => Ok((controller, found)),
            (Input::Present(_) | Input::NotSupplied, None) => {
                let fix = "export it with its Machines: clusterctl move --to-directory DIR";
                Err(missing(format!("the files hold no {wanted}"), fix.into()))
            }
            (Input::Present(_) | Input::Absent, Some(cluster)) => {
                let list = Command::kubectl(["get", "kubeadmcontrolplanes", "-A"]);
                let fix = Fix::run("check -n, and that --context is the management cluster's: ", list);
                Err(missing(format!("{} has no {wanted}", cluster.name()), fix))
            }
            (unread, _) => {
                let gap = unread.gap(&wanted).expect("only files and clusters lack objects");
                Err(Failure::new(gap.reason).with_fix(gap.remedy))
            }
        }
    }

    /// The named KCP's workload cluster, through `kubeconfig` if there is one. `None` if the files are to hold its
    /// objects too.
    pub(crate) async fn workload(&self, kubeconfig: Option<&Path>, flags: &ConnectionArgs) -> Result<Option<Cluster>> {
        let (_, control_plane) = self.control_plane()?;
        match (kubeconfig, &self.source.cluster) {
            (Some(path), _) => workload::through_file(path, &control_plane, flags).await.map(Some),
            (None, Some(cluster)) => workload::through_secret(cluster, &control_plane, flags).await.map(Some),
            (None, None) => Ok(None),
        }
    }

    /// The KCP that the scope names.
    pub(crate) fn control_plane(&self) -> Result<(Controller, ControlPlane<'_>)> {
        self.control_planes().map(|(controller, mut found)| (controller, found.swap_remove(0)))
    }
}
