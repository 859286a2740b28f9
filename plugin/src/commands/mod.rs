//! The commands, each named `<subject>-<verb>`.

mod control_plane;
pub(crate) mod coredns;
mod corefile;
mod explain;
mod install;
pub(crate) mod post_upgrade;
pub(crate) mod rollout;
mod upgrade;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand, parser::ValueSource};
use kcp_shared::{corefile::Knowledge, hint::Flag, upstream::Upstream};

use crate::{
    arguments::Global,
    completion, invocation,
    outcome::{Exit, Result},
    runtime::block_on,
    terminal,
};

/// Shows what an upgrade of a kubeadm or Cluster API cluster will do, and carries it out without
/// losing anything.
#[derive(Parser)]
#[command(
    version,
    args_override_self = true,
    max_term_width = 110,
    after_help = "Examples:
  kubectl kcp upgrade-plan --kubernetes-version 1.35.5
  kubectl kcp coredns-plan --to v1.12.4
  kubectl kcp coredns-apply --to v1.12.4
  kubectl kcp explain coredns-downgrade"
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    UpgradePlan(upgrade::PlanCommand),
    CorednsPlan(coredns::PlanCommand),
    CorednsApply(coredns::ApplyCommand),
    CorednsRollback(coredns::RollbackCommand),
    CorefileCheck(corefile::CheckCommand),
    CorefileTrace(corefile::TraceCommand),
    CorefileDiff(corefile::DiffCommand),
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
    let (own, coredns) = (env!("CARGO_PKG_VERSION"), Knowledge::builtin().newest());
    let (capi, kubernetes) = (Upstream::ClusterApi.newest(), Upstream::Kubernetes.newest());
    format!("{own}\nKnows up to CoreDNS {coredns}, Cluster API v{capi} and Kubernetes {kubernetes}")
}

/// With examples that call this program by the name under which it was installed.
fn renamed(command: clap::Command) -> clap::Command {
    let examples = command.get_after_help().map(|examples| invocation::with_own_name(&examples.to_string()));
    examples.into_iter().fold(command, clap::Command::after_help).mut_subcommands(renamed)
}

/// The flags with which the user chose what to read, for hints to repeat.
fn input_flags(matches: &ArgMatches) -> Vec<Flag> {
    const IDS: [(&str, &str); 8] = [
        ("files", "-f"),
        ("exclude", "--exclude"),
        ("workload_kubeconfig", "--workload-kubeconfig"),
        ("capi_version", "--capi-version"),
        ("data", "--data"),
        ("from", "--from"),
        ("extra_plugins", "--extra-plugins"),
        ("config", "--config"),
    ];
    let Some((_, given)) = matches.subcommand() else { return Vec::new() };
    let is_typed =
        |id: &str| given.ids().any(|known| known == id) && given.value_source(id) == Some(ValueSource::CommandLine);
    let flags = IDS.into_iter().filter(|(id, _)| is_typed(id)).flat_map(|(id, name)| {
        given.get_raw(id).into_iter().flatten().map(move |value| Flag::new(name, value.to_string_lossy()))
    });
    flags.collect()
}

pub(crate) fn parse() -> Cli {
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    if words.first().is_some_and(|word| word == completion::REQUEST) {
        terminal::to_stdout(&completion::answer(Cli::command(), &words[1..]));
        std::process::exit(0);
    }
    let mut cli = Cli::command().bin_name(&*invocation::NAME);
    if words.iter().any(|word| ["--version", "-V"].contains(&word.as_str())) {
        cli = cli.version(version());
    }
    let matches = renamed(cli).get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    cli.global.connection.drop_empty_values();
    invocation::remember(cli.global.connection.as_flags(), input_flags(&matches));
    let written = matches.get_raw("kubernetes_version").and_then(Iterator::last);
    cli.global.kubernetes_version_as_written = written.map(|text| text.to_string_lossy().into_owned());
    cli
}

/// A KCP's name, also as `kubectl get -o name` prints it.
fn control_plane_name(text: &str) -> Result<String, &'static str> {
    const KINDS: [&str; 3] = ["kcp", "kubeadmcontrolplane", "kubeadmcontrolplanes"];
    let is_kcp = |kind: &str| KINDS.contains(&kind.split('.').next().unwrap_or(kind));
    match text.split_once('/') {
        None if !text.is_empty() => Ok(text.to_owned()),
        Some((kind, name)) if is_kcp(&kind.to_lowercase()) => control_plane_name(name),
        _ => Err("expected the name of a KubeadmControlPlane; its namespace goes in -n"),
    }
}

pub(crate) fn run(Cli { command, global }: Cli) -> Result<Exit> {
    match command {
        Command::UpgradePlan(command) => block_on(command.run(&global)),
        Command::CorednsPlan(command) => block_on(command.run(&global)),
        Command::CorednsApply(command) => block_on(command.run(&global)),
        Command::CorednsRollback(command) => block_on(command.run(&global)),
        Command::CorefileCheck(command) => command.run(&global),
        Command::CorefileTrace(command) => command.run(&global),
        Command::CorefileDiff(command) => command.run(&global),
        Command::CorefileMigrate(command) => command.run(&global),
        Command::RolloutPlan(command) => block_on(command.run(&global)),
        Command::CertManagerPlan(command) => block_on(command.run(&global)),
        Command::CertManagerApply(command) => block_on(command.run(&global)),
        Command::ProvidersPlan(command) => block_on(command.run(&global)),
        Command::ProvidersApply(command) => block_on(command.run(&global)),
        Command::PostUpgradePlan(command) => block_on(command.run(&global)),
        Command::PostUpgradeApply(command) => block_on(command.run(&global)),
        Command::Explain(command) => command.run(),
    }
}
