//! `corefile-trace`.

use std::{net::IpAddr, path::PathBuf};

use clap::Args;
use itertools::Itertools;
use kcp_shared::{
    coredns::{
        NAME,
        files::answers::{TraceFacts, asking},
        plan,
    },
    corefile::resolution::{self, Outcome, Query, Route},
    plan::Plan,
};

use super::{ReaderArgs, asked::Asked, live::Live};
use crate::{
    arguments::Global,
    manifests::FolderArgs,
    outcome::{Exit, Result},
    render::{self, envelope},
    runtime::block_on,
    terminal::{self, style, wrap},
};

/// Show who answers a name, line by line
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  # In the cluster's Corefile:
  kubectl kcp corefile-trace db.prod.svc.cluster.local
  kubectl kcp corefile-trace git.corp.example Corefile --type AAAA
  # The name of an address:
  kubectl kcp corefile-trace 10.96.0.1")]
pub(crate) struct TraceCommand {
    /// The whole name, as CoreDNS gets it, or an address
    #[arg(value_name = "NAME", value_parser = resolution::query_name)]
    name: String,
    /// A Corefile, the manifests that hold one, or - for standard input [default: the cluster's]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The same as FILE, for the habit of kubectl
    #[arg(short = 'f', long = "filename", value_name = "FILE", hide = true)]
    more_files: Vec<PathBuf>,
    #[command(flatten)]
    folders: FolderArgs,
    /// The type of record [default: A, or PTR for an address]
    #[arg(long = "type", value_name = "TYPE", value_parser = resolution::record_type)]
    record_type: Option<String>,
    /// The address that asks [default: each kind of client that the Corefile tells apart]
    #[arg(long, value_name = "IP")]
    client: Option<IpAddr>,
    /// The port that is asked [default: the one that the Service leads to, else 53]
    #[arg(long, value_name = "PORT")]
    port: Option<u16>,
    /// The release that answers [default: the image's, else the newest known]
    #[arg(long, value_name = "VERSION")]
    coredns_version: Option<String>,
    #[command(flatten)]
    reader: ReaderArgs,
    /// The name of CoreDNS's Deployment in the cluster, in kube-system unless -n says otherwise
    #[arg(long, default_value = NAME, value_name = "NAME", conflicts_with_all = ["files", "more_files"])]
    deployment: String,
    /// The form of the output
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Yaml,
}

impl TraceCommand {
    pub(crate) fn run(self, global: &Global) -> Result<Exit> {
        let request = self.reader.request(global, "--coredns-version", self.coredns_version.as_deref())?;
        let usual = self.name.parse().map_or_else(|_| Query::new(&self.name, "A"), Query::reverse);
        let record_type = self.record_type.clone().unwrap_or(usual.record_type);
        let query = Query { name: usual.name, record_type, client: self.client, port: self.port };
        let paths = [&self.files[..], &self.more_files].concat();
        let plan = if paths.is_empty() {
            self.reader.refuse_what_a_pod_says()?;
            let live = Live::new(global, &self.deployment, request);
            block_on(live.plan(|snapshot| asking(&plan::open(snapshot, &live.request, None), |it| it.trace(&query))))?
        } else {
            asking(&Asked::read(&paths, &self.folders, &self.reader)?.open(request)?, |it| it.trace(&query))
        };
        let plans = [plan];
        match self.output {
            Format::Text => terminal::to_stdout(&text(&plans[0])),
            Format::Json => render::print_envelope(&envelope::of(&plans, false), crate::arguments::Format::Json)?,
            Format::Yaml => render::print_envelope(&envelope::of(&plans, false), crate::arguments::Format::Yaml)?,
        }
        Ok(Exit::of(&plans, false))
    }
}

fn text(plan: &Plan<TraceFacts>) -> String {
    if plan.facts.routes.is_empty() {
        return super::report::text(std::slice::from_ref(plan));
    }
    let cluster = if plan.cluster.is_empty() { String::new() } else { format!(" ({})", plan.cluster) };
    let mut text = line("", &format!("{}{cluster}", plan.summary));
    text.extend(plan.facts.routes.iter().map(|route| format!("\n{}", route_text(route))));
    text.extend(plan.findings.iter().map(|finding| format!("\n{}", render::text::finding(finding))));
    text
}

/// Wrapped so that later lines stand clear of the `lead`.
fn line(lead: &str, words: &str) -> String {
    let (width, words) = (lead.chars().count(), style::plain(words));
    let lines = wrap::lines(&words, wrap::terminal_width(), width, width + 2);
    format!("{lead}{}\n", lines.join(&format!("\n{}", " ".repeat(width + 2))))
}

fn route_text(route: &Route) -> String {
    let mut text = route.clients.iter().map(|clients| line("", &format!("If {clients}:"))).join("");
    let has_imports = !route.touches.iter().map(|touch| &touch.location.file).all_equal();
    for touches in route.touches.chunk_by(|one, next| one.location == next.location) {
        let (touch, did) = (&touches[0], touches.iter().map(|touch| &touch.did).join(", else "));
        let file = if has_imports { format!(" ({})", touch.location.file) } else { String::new() };
        text += &line(&format!("{:>4} | ", touch.location.line), &format!("{}{file}: {did}", touch.text));
    }
    for (index, outcome) in route.outcomes.iter().enumerate() {
        let reason = route.reason.as_ref().filter(|_| index + 1 == route.outcomes.len());
        let words = outcome_text(outcome) + &reason.map(|reason| format!(", as {reason}")).unwrap_or_default();
        text += &line(if index == 0 { "Result " } else { "  else " }, &words);
    }
    text
}

fn outcome_text(outcome: &Outcome) -> String {
    let mut words = outcome.brief();
    words.extend(outcome.unknown.iter().map(|why| format!(": {why}")));
    words.extend(outcome.answered_as.iter().map(|name| format!(", answered as {name}")));
    words.extend(outcome.when.iter().map(|condition| format!(", if {condition}")));
    words
}
