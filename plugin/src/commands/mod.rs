//! The commands, each named `<subject>-<verb>`.

mod control_plane;
pub mod coredns;
mod corefile;
mod explain;
mod install;
pub mod post_upgrade;
pub mod rollout;
mod upgrade;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use kcp_shared::{corefile::knowledge::Knowledge, upstream::Upstream};

use crate::{
    arguments::Global,
    completion, invocation,
    outcome::{Exit, Result},
    render,
    runtime::block_on,
};

const HELP_WIDTH: usize = 110;

/// Shows what an upgrade of a kubeadm or Cluster API cluster will do, and carries it out without
/// losing anything.
#[derive(Parser)]
#[command(
    version,
    args_override_self = true,
    max_term_width = HELP_WIDTH,
    after_help = "Examples:
  kubectl kcp upgrade-plan --kubernetes-version 1.35.5
  kubectl kcp coredns-plan --to v1.12.4
  kubectl kcp coredns-apply --to v1.12.4
  kubectl kcp explain coredns-downgrade"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    UpgradePlan(upgrade::PlanCommand),
    CorednsPlan(coredns::PlanCommand),
    CorednsApply(coredns::ApplyCommand),
    CorednsRollback(coredns::RollbackCommand),
    CorefileCheck(corefile::CheckCommand),
    CorefileMigrate(corefile::MigrateCommand),
    RolloutPlan(rollout::PlanCommand),
    CertManagerPlan(install::CertManagerPlan),
    CertManagerApply(install::CertManagerApply),
    ProvidersPlan(install::ProvidersPlan),
    ProvidersApply(install::ProvidersApply),
    PostUpgradePlan(post_upgrade::PlanCommand),
    PostUpgradeApply(post_upgrade::ApplyCommand),
    Explain(explain::Command),
}

fn version() -> String {
    format!(
        "{}\nKnows up to CoreDNS {}, Cluster API v{} and Kubernetes {}",
        env!("CARGO_PKG_VERSION"),
        Knowledge::builtin().newest(),
        Upstream::ClusterApi.newest(),
        Upstream::Kubernetes.newest()
    )
}

/// With examples that call this program by the name under which it was installed.
fn renamed(command: clap::Command) -> clap::Command {
    let examples = command.get_after_help().map(|examples| render::style::hint(&examples.to_string()));
    examples.into_iter().fold(command, clap::Command::after_help).mut_subcommands(renamed)
}

/// Defining every command, and copying the global flags into each, takes longer than checking a
/// Corefile. So a run that starts with a command's name defines only that one.
fn definition(first_word: &str) -> clap::Command {
    let root = || clap::Command::new(env!("CARGO_PKG_NAME")).max_term_width(HELP_WIDTH).args_override_self(true);
    match Command::augment_subcommands(root()).find_subcommand(first_word) {
        Some(named) => Global::augment_args(root())
            .bin_name(&*invocation::NAME)
            .disable_help_subcommand(true)
            .subcommand(named.clone()),
        None => {
            let mut whole = Cli::command().bin_name(&*invocation::NAME);
            whole.build();
            whole
        }
    }
}

pub fn parse() -> Cli {
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    if words.first().is_some_and(|word| word == completion::REQUEST) {
        render::to_stdout(&completion::answer(Cli::command(), &words[1..]));
        std::process::exit(0);
    }
    let mut cli = definition(words.first().map_or("", String::as_str));
    if words.iter().any(|word| ["--version", "-V"].contains(&word.as_str())) {
        cli = cli.version(version());
    }
    if *invocation::NAME != invocation::USUAL_NAME {
        cli.build();
        cli = renamed(cli);
    }
    let matches = cli.get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    cli.global.connection.drop_empty_values();
    invocation::CONNECTION_FLAGS.get_or_init(|| cli.global.connection.as_flags());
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

pub fn run(Cli { command, global }: Cli) -> Result<Exit> {
    match command {
        Command::UpgradePlan(command) => block_on(|| command.run(&global)),
        Command::CorednsPlan(command) => block_on(|| command.run(&global)),
        Command::CorednsApply(command) => block_on(|| command.run(&global)),
        Command::CorednsRollback(command) => block_on(|| command.run(&global)),
        Command::CorefileCheck(command) => command.run(&global),
        Command::CorefileMigrate(command) => command.run(&global),
        Command::RolloutPlan(command) => block_on(|| command.run(&global)),
        Command::CertManagerPlan(command) => block_on(|| command.run(&global)),
        Command::CertManagerApply(command) => block_on(|| command.run(&global)),
        Command::ProvidersPlan(command) => block_on(|| command.run(&global)),
        Command::ProvidersApply(command) => block_on(|| command.run(&global)),
        Command::PostUpgradePlan(command) => block_on(|| command.run(&global)),
        Command::PostUpgradeApply(command) => block_on(|| command.run(&global)),
        Command::Explain(command) => command.run(),
    }
}
