//! The forms of the CoreDNS commands that name a KubeadmControlPlane.

use std::{collections::HashMap, path::PathBuf};

use clap::Args;
use jiff::Timestamp;
use kcp_shared::{
    cluster_api::{Releases, Scope},
    coredns::{CorednsFacts, CorednsRequest, Operation},
    coredns_via_kcp,
    kubernetes::Snapshot,
    plan::Plan,
};

use crate::{
    arguments::{ApplyArgs, Global},
    cluster::Cluster,
    execute::{self, Clusters},
    management_cluster::ManagementCluster,
    manifests::ManifestArgs,
    outcome::{Exit, Result},
    source::Source,
};

#[derive(Args, Debug)]
pub(crate) struct ControlPlaneArgs {
    /// A KubeadmControlPlane of this management cluster, to act on its workload cluster
    #[arg(value_name = "KCP", value_parser = super::control_plane_name)]
    control_plane: Option<String>,
    /// The workload cluster's kubeconfig [default: the one in its Secret]
    #[arg(long, value_name = "FILE", requires = "control_plane", help_heading = "With a KCP")]
    workload_kubeconfig: Option<PathBuf>,
    /// The Cluster API release that runs, if it cannot be found
    #[arg(long, value_name = "VERSION", requires = "control_plane", help_heading = "With a KCP")]
    capi_version: Option<Releases>,
    /// Leave the skip-coredns annotation on for good, so that the KCP need not compute the same image
    #[arg(long, requires = "control_plane", help_heading = "With a KCP")]
    keep_skip_annotation: bool,
}

impl ControlPlaneArgs {
    pub(crate) fn is_named(&self) -> bool {
        self.control_plane.is_some()
    }

    pub(crate) async fn plan(
        &self,
        global: &Global,
        files: &ManifestArgs,
        request: &CorednsRequest<'_>,
    ) -> Result<Plan<CorednsFacts>> {
        let (management, workload) = self.open(global, files).await?;
        self.plan_with(Operation::Upgrade, &management, workload.as_ref(), request).await
    }

    pub(crate) async fn apply(
        &self,
        operation: Operation,
        global: &Global,
        arguments: &ApplyArgs,
        request: &CorednsRequest<'_>,
    ) -> Result<Exit> {
        let (management, workload) = self.open(global, &ManifestArgs::default()).await?;
        let clusters = management.source.cluster.clone().zip(workload);
        let (main, workload) = clusters.expect("without files there are clusters");
        let named = HashMap::from([(management.control_plane()?.1.name_of_cluster().to_owned(), workload.clone())]);
        execute::apply(arguments, &Clusters { main: main.clone(), named }, async || {
            let now = ManagementCluster::read(Source::of(&main), management.scope.clone()).await?;
            Ok(self.plan_with(operation, &now, Some(&workload), request).await?.erased())
        })
        .await
    }

    /// The management cluster, and the KCP's workload cluster unless files stand in for it.
    async fn open(&self, global: &Global, files: &ManifestArgs) -> Result<(ManagementCluster, Option<Cluster>)> {
        let scope = Scope { namespace: global.connection.namespace.clone(), name: self.control_plane.clone() };
        let management = ManagementCluster::open(files, &global.connection, scope, false).await?;
        let workload = management.workload(self.workload_kubeconfig.as_deref(), &global.connection).await?;
        Ok((management, workload))
    }

    async fn plan_with(
        &self,
        operation: Operation,
        management: &ManagementCluster,
        workload: Option<&Cluster>,
        request: &CorednsRequest<'_>,
    ) -> Result<Plan<CorednsFacts>> {
        let (controller, control_plane) = management.control_plane()?;
        let side = coredns_via_kcp::KcpSide {
            control_plane: &control_plane,
            releases: controller.assuming(self.capi_version).releases,
            now: Timestamp::now(),
            keeps_annotation: self.keep_skip_annotation,
        };
        let planner = |snapshot: &Snapshot| coredns_via_kcp::plan(operation, side, snapshot, request);
        match workload {
            Some(cluster) => Source::of(cluster).plan(planner).await,
            None => Ok(planner(&management.source.snapshot)),
        }
    }
}
