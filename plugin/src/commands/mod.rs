//! The commands, each named `<subject>-<verb>`.

pub mod coredns;
mod corefile;
mod management;
pub mod post_upgrade;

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
#[allow(clippy::enum_variant_names, reason = "variants are the commands' names")]
enum Command {
    CorednsPlan(coredns::PlanCommand),
    CorednsApply(coredns::ApplyCommand),
    CorednsRollback(coredns::RollbackCommand),
    CorefileCheck(corefile::CheckCommand),
    CorefileMigrate(corefile::MigrateCommand),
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
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

pub async fn run(Cli { command, global }: Cli) -> Result<Exit> {
    match command {
        Command::CorednsPlan(command) => command.run(&global).await,
        Command::CorednsApply(command) => command.run(&global).await,
        Command::CorednsRollback(command) => command.run(&global).await,
        Command::CorefileCheck(command) => command.run(&global).await,
        Command::CorefileMigrate(command) => command.run(&global),
        Command::CertManagerPlan(command) => command.run(&global).await,
        Command::CertManagerApply(command) => command.run(&global).await,
        Command::ProvidersPlan(command) => command.run(&global).await,
        Command::ProvidersApply(command) => command.run(&global).await,
        Command::PostUpgradePlan(command) => command.run(&global).await,
        Command::PostUpgradeApply(command) => command.run(&global).await,
    }
}
