//! The commands, each named `<subject>-<verb>`.

mod control_plane;
pub mod coredns;
mod corefile;
mod management;
pub mod post_upgrade;
pub mod rollout;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{
    arguments::Global,
    invocation,
    outcome::{Exit, Result},
};

/// Shows what an upgrade of a kubeadm or Cluster API cluster will do, and carries it out without
/// losing anything.
#[derive(Parser)]
#[command(version, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    CorednsPlan(coredns::PlanCommand),
    CorednsApply(coredns::ApplyCommand),
    CorednsRollback(coredns::RollbackCommand),
    CorefileCheck(corefile::CheckCommand),
    CorefileMigrate(corefile::MigrateCommand),
    RolloutPlan(rollout::PlanCommand),
    CertManagerPlan(management::CertManagerPlan),
    CertManagerApply(management::CertManagerApply),
    ProvidersPlan(management::ProvidersPlan),
    ProvidersApply(management::ProvidersApply),
    PostUpgradePlan(post_upgrade::PlanCommand),
    PostUpgradeApply(post_upgrade::ApplyCommand),
}

pub fn parse() -> Cli {
    let mut cli = Cli::command().bin_name(&*invocation::NAME);
    // Defining every command takes longer than checking a Corefile, and only the list of them needs it.
    if std::env::args_os().nth(1).is_none_or(|word| cli.find_subcommand(word).is_none()) {
        cli.build();
    }
    let matches = cli.get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let written = matches.get_raw("kubernetes_version").and_then(Iterator::last);
    cli.global.kubernetes_version_as_written = written.map(|text| text.to_string_lossy().into_owned());
    cli
}

/// A KCP's name, also as `kubectl get -o name` prints it.
fn control_plane_name(text: &str) -> Result<String, &'static str> {
    let is_kcp = |kind: &str| {
        ["kcp", "kubeadmcontrolplane", "kubeadmcontrolplanes"].contains(&kind.split('.').next().unwrap_or(kind))
    };
    match text.split_once('/') {
        None if !text.is_empty() => Ok(text.to_owned()),
        Some((kind, name)) if is_kcp(&kind.to_lowercase()) => control_plane_name(name),
        _ => Err("expected the name of a KubeadmControlPlane; its namespace goes in -n"),
    }
}

pub async fn run(Cli { command, global }: Cli) -> Result<Exit> {
    match command {
        Command::CorednsPlan(command) => command.run(&global).await,
        Command::CorednsApply(command) => command.run(&global).await,
        Command::CorednsRollback(command) => command.run(&global).await,
        Command::CorefileCheck(command) => command.run(&global).await,
        Command::CorefileMigrate(command) => command.run(&global),
        Command::RolloutPlan(command) => command.run(&global).await,
        Command::CertManagerPlan(command) => command.run(&global).await,
        Command::CertManagerApply(command) => command.run(&global).await,
        Command::ProvidersPlan(command) => command.run(&global).await,
        Command::ProvidersApply(command) => command.run(&global).await,
        Command::PostUpgradePlan(command) => command.run(&global).await,
        Command::PostUpgradeApply(command) => command.run(&global).await,
    }
}
