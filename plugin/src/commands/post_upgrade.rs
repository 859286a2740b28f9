//! `post-upgrade-plan` and `post-upgrade-apply`.

use clap::{Args, builder::PossibleValuesParser};
use kcp_shared::{
    plan::Plan,
    post_upgrade::{self, MIGRATIONS, Migration, Request},
    snapshot::Snapshot,
};

use crate::{
    arguments::{ApplyArgs, Global, PlanArgs},
    execute::{self, Clusters},
    outcome::{Exit, Failure, Result},
    render,
    source::{Source, plan_live},
};

fn migration_names() -> PossibleValuesParser {
    PossibleValuesParser::new(MIGRATIONS.iter().map(Migration::name))
}

#[derive(Args, Debug)]
struct ChoiceArgs {
    /// Only these migrations, including any that is otherwise held back
    #[arg(long, value_delimiter = ',', value_name = "A,B", value_parser = migration_names())]
    only: Vec<String>,
    /// Every migration but these
    #[arg(long, value_delimiter = ',', value_name = "A,B", value_parser = migration_names(), hide_possible_values = true)]
    skip: Vec<String>,
}

impl ChoiceArgs {
    fn request<'a>(&'a self, global: &Global, arguments: &'a str) -> Result<Request<'a>> {
        if let Some(name) = self.only.iter().find(|name| self.skip.contains(name)) {
            return Err(Failure::new(format!("{name} is in both --only and --skip")).with_fix("remove it from one"));
        }
        let (only, skip, kubernetes) = (&self.only, &self.skip, global.kubernetes_version);
        Ok(Request { kubernetes, only, skip, arguments, control_plane: None, lists_workloads: true })
    }
}

/// Show the changes of `kubeadm upgrade` that a cluster has missed. Writes nothing
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  kubectl kcp post-upgrade-plan
  kubectl kcp post-upgrade-plan --kubernetes-version 1.35.5  # before upgrading
  kubectl kcp post-upgrade-plan --only master-label,master-taint")]
pub struct PlanCommand {
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    plan: PlanArgs,
}

impl PlanCommand {
    pub async fn run(self, global: &Global) -> Result<Exit> {
        let arguments = global.connection.as_flags();
        let request = self.choice.request(global, &arguments)?;
        let source = Source::open(&self.plan.files, &global.connection).await?;
        let plan = source.plan(|snapshot| post_upgrade::plan(snapshot, &request)).await?;
        render::finish_plan_command(
            &[Plan { cluster: source.name().to_owned(), ..plan }],
            &self.plan,
            post_upgrade::SUBJECT,
        )
    }
}

/// Make the changes of `kubeadm upgrade` that a cluster has missed
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  kubectl kcp post-upgrade-apply
  kubectl kcp post-upgrade-apply --kubernetes-version 1.35.5 --yes
  kubectl kcp post-upgrade-apply --only master-taint --dry-run=server")]
pub struct ApplyCommand {
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    apply: ApplyArgs,
}

impl ApplyCommand {
    pub async fn run(self, global: &Global) -> Result<Exit> {
        let arguments = global.connection.as_flags();
        let request = self.choice.request(global, &arguments)?;
        let cluster = global.connection.connect().await?;
        execute::apply(&self.apply, &Clusters::only(cluster.clone()), async || {
            let planner = |snapshot: &Snapshot| post_upgrade::plan(snapshot, &request);
            let plan = plan_live(&cluster, &mut Snapshot::of_cluster(), planner).await?;
            Ok(Plan { cluster: cluster.name().to_owned(), ..plan })
        })
        .await
    }
}
