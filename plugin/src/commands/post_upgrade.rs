//! `post-upgrade-plan` and `post-upgrade-apply`.

use std::path::PathBuf;

use clap::{Args, builder::PossibleValuesParser};
use kcp_shared::{
    cluster_api::Scope,
    kubernetes::{ObjectRef, Snapshot},
    plan::Plan,
    post_upgrade::{self, MIGRATIONS, Migration, RepairRequest},
};
use serde_json::Value;

use crate::{
    arguments::{ApplyArgs, Global, PlanArgs, hiding},
    execute::{self, Clusters},
    management_cluster::ManagementCluster,
    manifests::ManifestArgs,
    outcome::{Exit, Failure, Result},
    render,
    source::Source,
};

fn migration_names() -> PossibleValuesParser {
    PossibleValuesParser::new(MIGRATIONS.iter().map(Migration::name))
}

#[derive(Args, Debug)]
struct ChoiceArgs {
    /// A KubeadmControlPlane of this management cluster, to act on its workload cluster
    #[arg(value_name = "KCP", value_parser = super::control_plane_name)]
    control_plane: Option<String>,
    /// With a KCP, the workload cluster's kubeconfig [default: the one in its Secret]
    #[arg(long, value_name = "FILE", requires = "control_plane")]
    workload_kubeconfig: Option<PathBuf>,
    /// Only these migrations, including any that is otherwise held back
    #[arg(long, value_delimiter = ',', value_name = "A,B", value_parser = migration_names())]
    only: Vec<String>,
    /// Every migration but these
    #[arg(long, value_delimiter = ',', value_name = "A,B", value_parser = migration_names(), hide_possible_values = true)]
    skip: Vec<String>,
}

/// The cluster to repair.
struct RepairedCluster {
    source: Source,
    name: String,
    control_plane: Option<(ObjectRef, Value)>,
}

impl ChoiceArgs {
    async fn open(&self, global: &Global, files: &ManifestArgs) -> Result<RepairedCluster> {
        if let Some(name) = self.only.iter().find(|name| self.skip.contains(name)) {
            return Err(Failure::new(format!("{name} is in both --only and --skip")).with_fix("remove it from one"));
        }
        if self.control_plane.is_none() {
            let source = Source::open(files, &global.connection).await?;
            return Ok(RepairedCluster { name: source.name(), source, control_plane: None });
        }
        let scope = Scope { namespace: global.connection.namespace.clone(), name: self.control_plane.clone() };
        let management = ManagementCluster::open(files, &global.connection, scope, false).await?;
        let (_, found) = management.control_plane()?;
        let cluster = management.workload(self.workload_kubeconfig.as_deref(), &global.connection).await?;
        let (name, control_plane) = (found.name_of_cluster().to_owned(), Some((found.reference, found.raw.clone())));
        Ok(RepairedCluster { source: cluster.as_ref().map_or(management.source, Source::of), name, control_plane })
    }

    async fn plan(&self, global: &Global, subject: &RepairedCluster) -> Result<Plan> {
        let control_plane = subject.control_plane.as_ref().map(|(reference, kcp)| (reference, kcp));

        let kubernetes =
            global.kubernetes_version.or_else(|| control_plane?.1["spec"]["version"].as_str()?.parse().ok());
        let (only, skip) = (&self.only, &self.skip);
        let request = RepairRequest { kubernetes, only, skip, control_plane, lists_workloads: true };
        let planner = |snapshot: &Snapshot| post_upgrade::plan(snapshot, &request).erased();
        let plan = match &subject.source.cluster {
            Some(cluster) => Source::of(cluster).plan(planner).await?,
            None => planner(&subject.source.snapshot),
        };
        Ok(Plan { cluster: subject.name.clone(), ..plan })
    }
}

/// Show the changes of `kubeadm upgrade` that a cluster has missed. Writes nothing
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  kubectl kcp post-upgrade-plan
  kubectl kcp post-upgrade-plan --kubernetes-version 1.35.5  # before upgrading
  kubectl kcp post-upgrade-plan --only master-label,master-taint")]
pub(crate) struct PlanCommand {
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    plan: PlanArgs,
}

impl PlanCommand {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let subject = self.choice.open(global, &self.plan.files).await?;
        let plan = self.choice.plan(global, &subject).await?;
        render::finish_plan_command(plan, &self.plan, subject.control_plane.as_ref().map(|(kcp, _)| kcp))
    }
}

/// Make the changes of `kubeadm upgrade` that a cluster has missed
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  kubectl kcp post-upgrade-apply
  kubectl kcp post-upgrade-apply --kubernetes-version 1.35.5 --yes
  kubectl kcp post-upgrade-apply prod-cp -n fleet
  kubectl kcp post-upgrade-apply --only master-taint --dry-run=server")]
#[command(mut_args = hiding(&["wait", "settle", "no_rollback"]))]
pub(crate) struct ApplyCommand {
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    apply: ApplyArgs,
}

impl ApplyCommand {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let subject = self.choice.open(global, &ManifestArgs::default()).await?;
        let cluster = subject.source.cluster.as_ref().expect("without files there is a cluster");
        execute::apply(&self.apply, &Clusters::only(cluster.clone()), async || self.choice.plan(global, &subject).await)
            .await
    }
}
