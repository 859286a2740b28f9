//! `corefile-check`.

use std::path::{Path, PathBuf};

use clap::Args;
use kcp_shared::{
    admission::commit,
    coredns::{
        NAME,
        files::{
            FileFacts, FileRequest, Inventory,
            checked::{self, Checked},
        },
        plan,
        versions::unknown_release,
    },
    corefile::{Knowledge, file},
    plan::{Finding, Plan, Severity},
};
use serde_json::json;

use super::{
    ReaderArgs,
    environment::Local,
    gather::Gathered,
    input,
    live::Live,
    overlays::as_warning,
    report::{self, Format},
};
use crate::{
    arguments::{self, Global},
    files,
    manifests::FolderArgs,
    outcome::{Exit, Failure, Result},
    render,
    runtime::block_on,
    terminal,
};

/// Tell whether a Corefile loads on a CoreDNS release, without starting it
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  # The cluster's, on the running release:
  kubectl kcp corefile-check
  kubectl kcp corefile-check Corefile --coredns-version 1.12.4
  helm template coredns coredns/coredns | kubectl kcp corefile-check -
  # Annotate a pull request:
  kubectl kcp corefile-check dns/ -o github
  # Would the webhook admit this commit?
  kubectl kcp corefile-check --base old/dns/ dns/")]
pub(crate) struct CheckCommand {
    /// Corefiles, manifests that hold them, folders of either, or - for standard input [default: the cluster's]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The same as FILE, for the habit of kubectl
    #[arg(short = 'f', long = "filename", value_name = "FILE", hide = true)]
    more_files: Vec<PathBuf>,
    /// The same files or folders before a commit: fail only on new faults, and predict the webhook's
    /// verdict (repeatable)
    #[arg(long, value_name = "OLD", conflicts_with_all = ["deployment", "list_versions"])]
    base: Vec<PathBuf>,
    #[command(flatten)]
    folders: FolderArgs,
    /// The release to check for: a version, `latest`, an image or its digest [default: the image's, else the
    /// newest known]
    #[arg(long, value_name = "VERSION")]
    coredns_version: Option<String>,
    #[command(flatten)]
    reader: ReaderArgs,
    /// The name of CoreDNS's Deployment in the cluster, in kube-system unless -n says otherwise
    #[arg(long, default_value = NAME, value_name = "NAME", conflicts_with_all = ["files", "more_files"])]
    deployment: String,
    /// Exit with 1 on a warning too, such as a part that could not be checked
    #[arg(long)]
    strict: bool,
    /// The form of the output
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
    /// Check nothing: list the known releases, with the digests of their images
    #[arg(long, conflicts_with_all = ["files", "more_files"])]
    list_versions: bool,
}

impl CheckCommand {
    pub(crate) fn run(self, global: &Global) -> Result<Exit> {
        let request = self.reader.request(global, "--coredns-version", self.coredns_version.as_deref())?;
        let unknown = request.version.and_then(|version| unknown_release(request.knowledge, version, "named"));
        if let Some(Finding { message, fix, .. }) = unknown.filter(Finding::is_error) {
            return Err(Failure { message, fix });
        } else if self.list_versions {
            return list_versions(request.knowledge, self.output).map(|()| Exit::Fine);
        }
        let mut failures = Vec::new();
        let mut plans = if self.files.is_empty() && self.more_files.is_empty() {
            if !self.base.is_empty() {
                return Err(
                    Failure::new("--base needs the files after the commit too").with_fix("name them: --base OLD NEW")
                );
            }
            vec![block_on(self.check_cluster(global, request))?]
        } else {
            self.check_files(request, &mut failures)?
        };
        if self.output != Format::Text {
            plans.extend(failures.iter().map(|(name, failure)| input::unread(name, failure)));
        }
        // A chart's templates share one.
        failures.dedup_by(|(_, one), (_, other)| one.message == other.message);
        if !plans.is_empty() {
            report::print(&plans, self.output)?;
        }
        let warns = || plans.iter().flat_map(|plan| &plan.findings).any(|found| found.severity == Severity::Warning);
        let exit = if self.strict && warns() { Exit::Problem } else { Exit::of(&plans, false) };
        Ok(failures.iter().fold(exit, |_, (_, failure)| terminal::report(failure)))
    }

    async fn check_cluster(&self, global: &Global, request: FileRequest<'_>) -> Result<Plan<FileFacts>> {
        self.reader.refuse_what_a_pod_says()?;
        let live = Live::new(global, &self.deployment, request);
        live.plan(|snapshot| plan::check(snapshot, &live.request)).await
    }

    /// A file that cannot be read is added to `failures` by its name, and does not hide the faults of the others.
    fn check_files(&self, request: FileRequest, failures: &mut Vec<(String, Failure)>) -> Result<Vec<Plan<FileFacts>>> {
        let paths = [&self.files[..], &self.more_files].concat();
        if [&paths, &self.base].iter().all(|side| side.iter().any(|path| files::is_stdin(path))) {
            return Err(
                Failure::new("standard input cannot be both OLD and NEW").with_fix("save one of them to a file")
            );
        }
        let (mut checked, Gathered { manifests, unjudged, unrelated, failures: unread, .. }) =
            self.gather(&paths, request)?;
        failures.extend(unread);
        let mut of_commit = Vec::new();
        match Inventory::of(&manifests, request) {
            Ok(inventory) => {
                checked.extend(self.check_inventory(&inventory));
                if !self.base.is_empty() {
                    of_commit = self.compare_with_base(request, &inventory, &mut checked)?;
                }
            }
            Err(reason) => failures.push(("a manifest".to_owned(), Failure::new(reason))),
        }
        let mut plans = checked::into_plans(checked);
        plans.extend(unjudged);
        if plans.is_empty() {
            plans = unrelated;
        }
        if plans.is_empty() && failures.is_empty() {
            return Err(input::no_corefile(&manifests, self.reader.key.as_deref()));
        }
        plans.extend(of_commit);
        Ok(plans)
    }

    /// With the verdicts on the Corefiles that are in no manifest.
    fn gather(&self, paths: &[PathBuf], request: FileRequest) -> Result<(Vec<Checked>, Gathered)> {
        let mut bare = Vec::new();
        let check =
            |path: &Path, text: String| bare.push((files::name_of(path), self.check_corefile(request, path, &text)));
        let mut gathered = Gathered::from(paths, &self.folders, check)?;
        bare.append(&mut gathered.undecoded);
        Ok((bare.into_iter().map(|(name, plan)| Checked::of_file(name, plan)).collect(), gathered))
    }

    fn check_inventory<'a>(&self, inventory: &'a Inventory<'a>) -> Vec<Checked> {
        inventory.check(self.reader.key.as_deref(), &Local::of_config_map(&self.reader.variables))
    }

    /// Makes warnings of the old faults in `checked`, and returns the webhook's verdicts.
    fn compare_with_base(
        &self,
        request: FileRequest,
        new: &Inventory,
        checked: &mut [Checked],
    ) -> Result<Vec<Plan<FileFacts>>> {
        for path in self.base.iter().filter(|path| !files::is_stdin(path)) {
            path.metadata().map_err(|error| files::unreadable(path, &error))?;
        }
        let (mut earlier, Gathered { manifests, unjudged, mut failures, .. }) = self.gather(&self.base, request)?;
        let mut plans = Vec::new();
        match Inventory::of(&manifests, request) {
            Ok(old) => {
                earlier.extend(self.check_inventory(&old));
                plans = commit::predict(&old, new);
            }
            Err(reason) => failures.push(("a manifest".to_owned(), Failure::new(reason))),
        }
        checked::forgive_old_faults(checked, &earlier);
        // The commit may be the one that repairs such a file, so it must be able to pass.
        let left_out = failures.iter().map(|(name, failure)| input::unread(name, failure)).chain(unjudged);
        plans.extend(left_out.map(|plan| Plan { summary: format!("in --base, {}", plan.summary), ..as_warning(plan) }));
        if plans.is_empty() && !manifests.is_empty() {
            let summary =
                "the webhook's verdict was not predicted, as the files hold no Deployment of the cluster's DNS";
            plans.push(Plan::skipped(commit::SUBJECT, summary, Vec::new()));
        }
        Ok(plans)
    }

    fn check_corefile(&self, request: FileRequest, path: &Path, text: &str) -> Plan<FileFacts> {
        let (name, environment) = (files::name_of(path), Local::of_file(path, &self.reader.variables));
        let (version, _) = request.choose_version(None);
        let mut findings = file::check(text, &request.context(version, &name, &environment));
        findings.extend(environment.take_faults());
        let mut plan = request.verdict(&name, text, None, findings);
        plan.facts.file = Some(name);
        plan
    }
}

fn list_versions(knowledge: &Knowledge, format: Format) -> Result<()> {
    let releases = knowledge.releases().iter().map(|&version| (version, knowledge.digest_of(version)));
    let list = releases.clone().map(|(version, digest)| json!({"version": version, "digest": digest}));
    let lines = releases.map(|(version, digest)| format!("{version}\t{}\n", digest.unwrap_or("-")));
    match format {
        Format::Json => render::print_envelope(&list.collect(), arguments::Format::Json),
        Format::Yaml => render::print_envelope(&list.collect(), arguments::Format::Yaml),
        Format::Text | Format::Github => terminal::data_to_stdout(lines.collect::<String>().as_bytes()),
    }
}
