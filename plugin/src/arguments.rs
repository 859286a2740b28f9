//! The groups of arguments that commands share.

use std::{path::PathBuf, time::Duration};

use clap::{
    Arg, Args, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use kcp_shared::{corefile::Knowledge, duration, version::Version};

use crate::{
    connection::ConnectionArgs,
    files,
    manifests::ManifestArgs,
    outcome::{Failure, Result},
};

/// Accepted before or after any command.
#[derive(Args, Clone)]
pub(crate) struct Global {
    /// The Kubernetes version to plan for [default: the KCP's, else the API server's, else kubeadm-config's]
    #[arg(long, global = true, value_name = "VERSION", value_parser = Version::parse_allowing_minor, display_order = 900)]
    pub kubernetes_version: Option<Version>,
    /// With any vendor's suffix, which counts when a KCP compares versions.
    #[arg(skip)]
    pub kubernetes_version_as_written: Option<String>,
    /// A file that describes CoreDNS releases or plugins beyond the built-in data
    #[arg(long, global = true, value_name = "FILE", env = "KUBECTL_KCP_DATA", display_order = 900)]
    pub data: Option<PathBuf>,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

impl Global {
    pub(crate) fn knowledge(&self) -> Result<&'static Knowledge> {
        let Some(path) = &self.data else { return Ok(Knowledge::builtin()) };
        let knowledge = Knowledge::with_overlay(&files::read_text(path)?).map_err(|error| {
            Failure::new(format!("{}: {error}", path.display())).with_fix("docs/corefile-data.md describes the format")
        })?;
        Ok(Box::leak(Box::new(knowledge)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Yaml,
    /// The changed objects as they will be, for a Git repository
    Manifests,
}

#[derive(Args, Clone, Copy, Debug)]
pub(crate) struct OutputArgs {
    /// The form of the output
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    pub output: Format,
    /// Print patches and manifests that hold credentials, which are otherwise withheld
    #[arg(long)]
    pub show_secrets: bool,
}

/// Of every `-plan` command.
#[derive(Args, Clone, Debug)]
pub(crate) struct PlanArgs {
    #[command(flatten)]
    pub files: ManifestArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Exit with 3 when changes are pending
    #[arg(long)]
    pub exit_code: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum DryRun {
    None,
    Server,
}

/// Of every command that writes to a cluster.
#[derive(Args, Clone, Debug)]
#[command(mut_arg("output", without_manifests))]
pub(crate) struct ApplyArgs {
    /// Do not ask before writing; required off a terminal
    #[arg(short, long)]
    pub yes: bool,
    /// Check permissions and try the writes on the server, changing nothing
    #[arg(long, value_enum, default_value = "none", default_missing_value = "server", num_args = 0..=1, require_equals = true, value_name = "MODE")]
    pub dry_run: DryRun,
    /// How long the whole run may take. Going back after a failure gets as long again [default: 10m]
    #[arg(long, value_parser = positive_duration, value_name = "DURATION")]
    pub timeout: Option<Duration>,
    /// Wait for the final rollout. Waits that safety needs are never skipped
    #[arg(long, default_value_t = true, default_missing_value = "true", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set, value_name = "BOOL")]
    pub wait: bool,
    /// How long new pods must run without a restart once they are ready
    #[arg(long, default_value = "30s", value_parser = duration::of_flag, value_name = "DURATION")]
    pub settle: Duration,
    /// Leave things as they are if the new pods fail, instead of going back
    #[arg(long)]
    pub no_rollback: bool,
    /// A plan saved with -o json: refuse unless today's plan has the same steps
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
    #[command(flatten)]
    pub output: OutputArgs,
}

/// Keeps out of a command's help the shared flags that mean nothing for its plans.
pub(crate) fn hiding(ids: &'static [&str]) -> impl Fn(Arg) -> Arg {
    |flag| if ids.contains(&flag.get_id().as_str()) { flag.hide(true) } else { flag }
}

/// Keeps `manifests` out of the help of a command that explains why it has none.
pub(crate) fn without_manifests(output: Arg) -> Arg {
    let shown = |format: &Format| Some(format.to_possible_value()?.hide(*format == Format::Manifests));
    let formats = Format::value_variants().iter().filter_map(shown);
    output.value_parser(PossibleValuesParser::new(formats).try_map(|name| Format::from_str(&name, false)))
}

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

impl ApplyArgs {
    pub(crate) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// Whether a run with nothing to write should still wait for what an earlier run started.
    pub(crate) fn awaits_unchanged(&self) -> bool {
        self.wait && self.dry_run == DryRun::None && self.plan.is_none()
    }
}

pub(crate) fn positive_duration(text: &str) -> Result<Duration, String> {
    let duration = duration::of_flag(text)?;
    if duration.is_zero() { Err("expected more than no time".to_owned()) } else { Ok(duration) }
}
