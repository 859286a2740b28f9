//! `upgrade-plan`.

mod gather;

use std::{num::NonZeroUsize, time::Duration};

use clap::{Args, ValueEnum};

use crate::{
    arguments::{self, Format, Global},
    manifests::ManifestArgs,
    outcome::{Exit, Result},
    render::{self, envelope, report},
    terminal,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum ReportFormat {
    Text,
    Json,
    Yaml,
    /// For a change ticket
    Markdown,
}

/// Report what stands between your clusters and a Kubernetes version, or what is wrong now. Writes nothing
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  kubectl kcp upgrade-plan -A
  kubectl kcp upgrade-plan -A --kubernetes-version 1.35.5 -o markdown
  kubectl kcp upgrade-plan --contexts edge-1,edge-2")]
pub(crate) struct PlanCommand {
    /// One KubeadmControlPlane [default: all in the namespace, else the cluster itself]
    #[arg(value_name = "KCP", value_parser = super::control_plane_name)]
    control_plane: Option<String>,
    /// The KubeadmControlPlanes of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Several kubeconfig contexts, each a kubeadm cluster or a management cluster
    #[arg(long, value_delimiter = ',', value_name = "A,B", conflicts_with = "files")]
    contexts: Vec<String>,
    #[command(flatten)]
    files: ManifestArgs,
    /// The form of the output
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: ReportFormat,
    /// Exit with 3 when changes are pending
    #[arg(long)]
    exit_code: bool,
    /// How many clusters to read at a time
    #[arg(long, default_value = "32", value_name = "COUNT")]
    concurrency: NonZeroUsize,
    /// How long reading one cluster may take
    #[arg(long, default_value = "20s", value_parser = arguments::positive_duration, value_name = "DURATION")]
    timeout: Duration,
    /// clusterctl's configuration: a path or a URL [default: where clusterctl looks for clusterctl.yaml]
    #[arg(long, value_name = "FILE")]
    config: Option<String>,
    /// Look for newer providers in remote repositories too
    #[arg(long)]
    online: bool,
    /// Outside names are not meant to resolve
    #[arg(long)]
    air_gapped: bool,
}

impl PlanCommand {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let reports = gather::reports(&self, global).await?;
        let exit = Exit::of_statuses(reports.iter().map(|report| report.status), self.exit_code);
        match self.output {
            ReportFormat::Text => terminal::to_stdout(&report::text(&reports)),
            ReportFormat::Markdown => {
                terminal::data_to_stdout(report::markdown(&reports, global.kubernetes_version).as_bytes())?;
            }
            form => {
                let plans: Vec<_> = reports.into_iter().flat_map(|it| it.into_plans(report::script_line)).collect();
                let format = if form == ReportFormat::Yaml { Format::Yaml } else { Format::Json };
                render::print_envelope(&envelope::of(&plans, false), format)?;
            }
        }
        Ok(exit)
    }
}
