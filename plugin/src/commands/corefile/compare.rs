//! `corefile-diff`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use kcp_shared::{
    coredns::{
        CorednsRequest, NAME,
        files::{
            FileRequest,
            answers::{DiffFacts, Opened, asking},
        },
        plan,
    },
    plan::Plan,
    version::Version,
};

use super::{ReaderArgs, asked::Asked, changes, live::Live, version_named};
use crate::{
    arguments::{self, Global},
    files,
    manifests::FolderArgs,
    outcome::{Exit, Failure, Result},
    render::{self, envelope},
    runtime::block_on,
    terminal,
};

/// List the names that two Corefiles, or two releases, resolve differently
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  # Against the cluster's:
  kubectl kcp corefile-diff Corefile
  kubectl kcp corefile-diff old/Corefile Corefile -o markdown
  # One file on two releases:
  kubectl kcp corefile-diff Corefile Corefile --from 1.12.1 --to 1.14.7")]
pub(crate) struct DiffCommand {
    /// OLD and NEW, or only NEW to compare with the cluster: each a Corefile, a manifest, a folder, or -
    #[arg(value_name = "FILE", required = true, num_args = 1..=2)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    folders: FolderArgs,
    /// The release that reads OLD [default: its image's, else the newest known]
    #[arg(long, visible_alias = "coredns-version", value_name = "VERSION")]
    from: Option<String>,
    /// The release that reads NEW [default: its image's, else that of OLD]
    #[arg(long, value_name = "VERSION")]
    to: Option<String>,
    #[command(flatten)]
    reader: ReaderArgs,
    /// The name of CoreDNS's Deployment in the cluster, in kube-system unless -n says otherwise
    #[arg(long, default_value = NAME, value_name = "NAME")]
    deployment: String,
    /// Exit with 3 when names resolve differently
    #[arg(long)]
    exit_code: bool,
    /// The form of the output
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Yaml,
    /// A table for a pull request
    Markdown,
}

fn diff(old: &Opened, new: &Opened) -> Plan<DiffFacts> {
    asking(old, |old| asking(new, |new| old.diff(new)))
}

impl DiffCommand {
    pub(crate) fn run(self, global: &Global) -> Result<Exit> {
        let request = self.reader.request(global, "--from", self.from.as_deref())?;
        let to = self.to.as_deref().map(|to| version_named(request.knowledge, "--to", to)).transpose()?;
        if self.files.iter().filter(|path| files::is_stdin(path)).count() > 1 {
            return Err(
                Failure::new("standard input cannot be both OLD and NEW").with_fix("save one of them to a file")
            );
        }
        let sides = self.files.chunks(1).map(|path| Asked::read(path, &self.folders, &self.reader));
        let plans = [match &sides.collect::<Result<Vec<_>>>()?[..] {
            [old, new] => of_files(old, new, request, to)?,
            [new] => self.against_cluster(global, new, request, to)?,
            _ => return Err(Failure::new("corefile-diff takes one file or two")),
        }];
        match self.output {
            Format::Text => terminal::to_stdout(&changes::text(&plans[0])),
            Format::Json => render::print_envelope(&envelope::of(&plans, false), arguments::Format::Json)?,
            Format::Yaml => render::print_envelope(&envelope::of(&plans, false), arguments::Format::Yaml)?,
            Format::Markdown => terminal::data_to_stdout(changes::markdown(&plans[0]).as_bytes())?,
        }
        Ok(Exit::of(&plans, self.exit_code))
    }

    fn against_cluster(
        &self,
        global: &Global,
        new: &Asked,
        request: FileRequest,
        to: Option<Version>,
    ) -> Result<Plan<DiffFacts>> {
        let live = Live::new(global, &self.deployment, request);
        let old = |snapshot: &_| plan::open(snapshot, &live.request, None);
        let Some(proposed) = new.proposed(request)? else {
            let new = new.open(FileRequest { version: to, ..request })?;
            return block_on(live.plan(|snapshot| diff(&old(snapshot), &new)));
        };
        let target = CorednsRequest { from: to.or(request.version), ..live.request.clone() };
        block_on(live.plan(|snapshot| diff(&old(snapshot), &plan::open(snapshot, &target, Some(&proposed)))))
    }
}

fn of_files(old: &Asked, new: &Asked, request: FileRequest, to: Option<Version>) -> Result<Plan<DiffFacts>> {
    let (of_old, of_new) = (old.image_version(request)?, new.image_version(request)?);
    let from = request.version.or(of_old).or(of_new);
    if from.is_none() && to.is_some() {
        return Err(Failure::new("no image says which release reads OLD").with_fix("name it with --from"));
    }
    // An image that stays as it is yields to --from on both sides.
    let to = to.or(of_new.filter(|_| of_new != of_old)).or(from);
    let open = |side: &Asked, version| side.open(FileRequest { version, ..request });
    Ok(diff(&open(old, from)?, &open(new, to)?))
}
