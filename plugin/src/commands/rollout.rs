//! `rollout-plan`.

use std::{iter::zip, path::PathBuf};

use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use jiff::Timestamp;
use kcp_shared::{
    cluster_api::{ControlPlanes, Releases, Scope},
    kubernetes::{ApiServer, ServerError, Snapshot},
    plan::{Plan, Severity, Status},
    rollout::{
        self, DryRun, Proposal, RolloutFacts, RolloutRequest,
        proposal::{self, Edit},
    },
};

use crate::{
    arguments::{Format, Global, PlanArgs},
    cluster::{Call, Cluster, MERGE_PATCH},
    files,
    management_cluster::ManagementCluster,
    outcome::{Exit, Failure, Result},
    render::{self, text},
    terminal,
};

const CONCURRENT_DRY_RUNS: usize = 8;

/// Show which control-plane Machines a KubeadmControlPlane will replace, and why. Writes nothing
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  # Before applying an edit:
  kubectl kcp rollout-plan -n fleet --proposed prod-cp.yaml
  # Before upgrading Cluster API:
  kubectl kcp rollout-plan -A --capi-version v1.12.2
  kubectl kcp rollout-plan prod-cp -f dump/ --kubernetes-version v1.34.1")]
#[command(mut_arg("output", crate::arguments::without_manifests))]
pub(crate) struct PlanCommand {
    /// The KubeadmControlPlane [default: those that --proposed bears on, else all in the namespace]
    #[arg(value_name = "KCP", value_parser = super::control_plane_name)]
    control_plane: Option<String>,
    /// Plan for every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Manifests as you would apply them: a file, a folder, or - for standard input (repeatable)
    #[arg(long, value_name = "FILE")]
    proposed: Vec<PathBuf>,
    /// The Cluster API release to plan for [default: the installed one]
    #[arg(long, value_name = "VERSION")]
    capi_version: Option<Releases>,
    #[command(flatten)]
    plan: PlanArgs,
}

impl PlanCommand {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        if self.plan.output.output == Format::Manifests {
            return Err(Failure::new("rollout-plan changes no object, so it has no manifests")
                .with_fix("use -o json or -o yaml"));
        }
        if [&self.proposed, &self.plan.files.paths].iter().all(|paths| paths.iter().any(|path| files::is_stdin(path))) {
            return Err(Failure::new("-f and --proposed cannot both read standard input")
                .with_fix("save one of them to a file"));
        }
        let manifests = match self.proposed.as_slice() {
            [] => None,
            paths => Some(Snapshot::of_files(self.plan.files.folders.read_objects(paths)?)),
        };
        let mut scope = Scope { namespace: global.connection.namespace.clone(), name: self.control_plane.clone() };
        let mut all_namespaces = self.all_namespaces;
        if !all_namespaces && let Some(manifests) = &manifests {
            all_namespaces = proposal::narrow(&mut scope, manifests);
        }
        let mut management =
            ManagementCluster::open(&self.plan.files, &global.connection, scope, all_namespaces).await?;
        let proposals = match &manifests {
            Some(manifests) => Some(propose(&mut management, manifests).await?),
            None => None,
        };

        let (controller, control_planes) = management.control_planes()?;
        let request = RolloutRequest {
            knowledge: global.knowledge()?,
            now: Timestamp::now(),
            controller,
            capi_version: self.capi_version,
            kubernetes_version: global.kubernetes_version_as_written.as_deref(),
        };
        let mut plans: Vec<_> = match &proposals {
            None => control_planes.iter().map(|control_plane| rollout::plan(control_plane, None, &request)).collect(),
            Some(proposals) => zip(&control_planes, proposals)
                .filter_map(|(kcp, proposal)| Some(rollout::plan(kcp, Some(proposal.as_ref()?), &request)))
                .collect(),
        };
        if plans.is_empty() {
            let found = &control_planes[0].reference;
            return Err(Failure::new(format!("nothing in --proposed is for {found}, or for another that was found"))
                .with_fix("it must hold the KubeadmControlPlane or its Cluster, under the same name and namespace"));
        }
        if self.control_plane.is_none()
            && let Some(manifests) = &manifests
        {
            let is_live = management.source.cluster.is_some();
            plans.extend(rollout::not_found(manifests, &control_planes, &management.scope, is_live));
        }

        let exit = Exit::of(&plans, self.plan.exit_code);
        match self.plan.output.output {
            Format::Text if plans.len() > 1 => terminal::to_stdout(&overview(&plans)),
            _ => render::print_plans(&Vec::from_iter(plans.into_iter().map(Plan::erased)), self.plan.output)?,
        }
        Ok(exit)
    }
}

/// What the manifests mean for each of the management cluster's KCPs, in their order.
async fn propose(management: &mut ManagementCluster, manifests: &Snapshot) -> Result<Vec<Option<Proposal>>> {
    let proposals = management.source.plan(|snapshot| {
        let control_planes =
            ControlPlanes::read(snapshot, &management.scope).control_planes.into_present().unwrap_or_default();
        Vec::from_iter(control_planes.iter().map(|control_plane| Proposal::of(manifests, control_plane, snapshot)))
    });
    let mut proposals = proposals.await?;
    if let Some(cluster) = &management.source.cluster {
        let edits = proposals.iter_mut().flatten().filter_map(|proposal| proposal.edit.as_mut());
        let dry_runs = stream::iter(edits.map(|edit| dry_run(cluster, edit)));
        dry_runs.buffer_unordered(CONCURRENT_DRY_RUNS).try_collect::<()>().await?;
    }
    Ok(proposals)
}

/// Lets the server add its defaults, and its webhooks have their say.
async fn dry_run(cluster: &Cluster, edit: &mut Edit) -> Result<()> {
    let path = cluster.path(&edit.object).await.map_err(|error| cluster.failure(&error))?;
    let call = Call::patch(path, MERGE_PATCH, &edit.patch).with_query("dryRun", "All");
    match cluster.read(&call.with_query("fieldValidation", "Strict")).await.and_then(|reply| reply.json()) {
        Ok(stored) => (edit.result, edit.dry_run) = (stored, DryRun::Admitted),
        Err(error) => {
            edit.dry_run = match (error.status(), error.to_string()) {
                (None | Some(401), _) => return Err(cluster.failure(&error)),
                (Some(403), message) if message.contains("cannot patch resource") => {
                    DryRun::Unavailable("that takes the right to patch it".to_owned())
                }
                (Some(404), _) => DryRun::refused(&format!("it does not serve {}", edit.object.kind.api_version)),
                (_, message) if error.is_transient() => DryRun::Unavailable(message),
                (_, message) => DryRun::refused(&message),
            };
        }
    }
    Ok(())
}

/// A line for each KCP with nothing to heed, then the others in full, then the count.
fn overview(plans: &[Plan<RolloutFacts>]) -> String {
    let (quiet, notable): (Vec<_>, Vec<_>) =
        plans.iter().partition(|plan| plan.findings.iter().all(|finding| finding.severity == Severity::Info));
    let mut text: String = quiet.into_iter().map(text::verdict).collect();
    text.extend(notable.into_iter().map(|plan| format!("\n{}", text::plan(plan))));
    let with = |status| plans.iter().filter(|plan| plan.status == status).count();
    let machines: usize = plans.iter().flat_map(|plan| &plan.facts.forecast).map(|forecast| forecast.replaced).sum();
    let is_exact = |plan: &Plan<RolloutFacts>| match &plan.facts.forecast {
        Some(forecast) => plan.status != Status::Unknown && forecast.unknown == 0,
        None => plan.status == Status::Skipped,
    };
    let doubt = if plans.iter().all(is_exact) { "" } else { ", and maybe more" };
    let counts = [Status::UpToDate, Status::Ready, Status::Blocked, Status::Unknown, Status::Skipped].map(with);
    let counts = counts.into_iter().zip(["up to date", "with a rollout", "blocked", "unknown", "skipped"]);
    let counts = counts.filter(|(count, _)| *count > 0).map(|(count, state)| format!("{count} {state}")).join(", ");
    let (text, total) = (text.trim_start(), plans.len());
    format!("{text}\n{total} KubeadmControlPlanes: {counts}. Machines to replace: {machines}{doubt}\n")
}
