//! `corefile-migrate`.

use std::{collections::BTreeMap, path::PathBuf};

use clap::Args;
use kcp_shared::{
    coredns::files::{FileFacts, FileRequest, Inventory, Manifest, codes},
    corefile::{bytes, file, migrate::FileEdit},
    plan::Plan,
    version::Version,
    yaml,
};

use super::{
    ReaderArgs,
    diff::{self, FileDiff},
    environment::Local,
    input::{self, Input},
    replace::{self, Replacement},
    report::{self, Format},
    version_named,
};
use crate::{
    arguments::Global,
    files,
    outcome::{Exit, Failure, Result},
    terminal::{self, style},
};

/// Carry a Corefile to another CoreDNS release, up or down, changing only what must change
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  kubectl kcp corefile-migrate Corefile --from 1.6.7 --to 1.12.4 > Corefile.new
  kubectl kcp corefile-migrate Corefile --from 1.12.4 --to 1.8.4 --diff
  # From its Deployment's image:
  kubectl kcp corefile-migrate coredns.yaml --to latest --write")]
pub(crate) struct MigrateCommand {
    /// A Corefile, a manifest that holds one, or - for standard input
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// The release that the Corefile is for: a version, an image or its digest [default: that of the
    /// Deployment in the manifest]
    #[arg(long, value_name = "VERSION")]
    from: Option<String>,
    /// The release to go to: a version, `latest`, an image or its digest
    #[arg(long, value_name = "VERSION")]
    to: String,
    /// Replace the file instead of printing the result
    #[arg(short, long)]
    write: bool,
    /// Also replace the files on disk that it imports, where they need edits
    #[arg(long, requires = "write")]
    write_imports: bool,
    /// Print the changes, with credentials masked, instead of the result
    #[arg(long, conflicts_with = "output")]
    diff: bool,
    /// Also add upstream's new defaults, and remove the options that the target ignores
    #[arg(long)]
    new_defaults: bool,
    #[command(flatten)]
    reader: ReaderArgs,
    /// Any form but text prints the findings instead of the result
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
    /// Exit with 3 when edits are needed
    #[arg(long, conflicts_with = "write")]
    exit_code: bool,
}

#[derive(Default)]
struct Outcome {
    plans: Vec<Plan<FileFacts>>,
    changes: Vec<FileDiff>,
    replacements: Vec<Replacement>,
}

impl MigrateCommand {
    pub(crate) fn run(self, global: &Global) -> Result<Exit> {
        let request = self.reader.request(global, "--from", self.from.as_deref())?;
        let to = version_named(request.knowledge, "--to", &self.to)?;
        if self.write && files::is_stdin(&self.file) {
            return Err(Failure::new("--write needs a file, not standard input")
                .with_fix("name the file, or leave out --write"));
        }
        let old = input::read(&self.file)?;
        let outcome = match input::parse(&self.file, old.clone(), &mut yaml::Reader::default())? {
            Input::Corefile(text) => self.migrate_corefile(request, to, &text, &old)?,
            Input::Manifest(manifest) => self.migrate_manifest(request, to, manifest, &old)?,
            Input::Utf16(plan) => Outcome { plans: vec![*plan], ..Outcome::default() },
        };
        let exit = Exit::of(&outcome.plans, self.exit_code);
        match self.output {
            Format::Text => terminal::to_stderr(&report::text(&outcome.plans)),
            other => report::print(&outcome.plans, other)?,
        }
        if exit == Exit::Problem {
            return Ok(exit);
        }
        if self.diff {
            diff::print(&outcome.changes)?;
        }
        if self.write {
            replace::all(&outcome.replacements)?;
            for file in &outcome.replacements {
                terminal::to_stderr(&format!("Wrote {}\n", style::plain(&files::name_of(&file.path))));
            }
        } else if self.prints_result() {
            terminal::data_to_stdout(outcome.replacements.first().map_or(&old, |file| &file.new))?;
        }
        Ok(exit)
    }

    fn prints_result(&self) -> bool {
        !self.write && !self.diff && self.output == Format::Text
    }

    fn migrate_corefile(&self, request: FileRequest, to: Version, text: &str, old: &[u8]) -> Result<Outcome> {
        let (name, environment) = (files::name_of(&self.file), Local::of_file(&self.file, &self.reader.variables));
        let from = request.version.ok_or_else(|| no_start(&name))?;
        if bytes::from_text(text) != old {
            return Err(Failure::new(format!("{name} holds characters above U+10FF7F, which a migration cannot keep"))
                .with_fix("remove them"));
        }
        let mut migrated = file::migrate(text, &request.context(to, &name, &environment), from, self.new_defaults);
        migrated.findings.extend(environment.take_faults());
        if self.prints_result() || self.write && !self.write_imports {
            migrated.findings.extend(migrated.edits.iter().filter(|edit| edit.path != name).map(|edit| {
                codes::IMPORT_NOT_MIGRATED
                    .error(format!("the imported file {} needs edits too", edit.path))
                    .with_fix("see all of them with --diff, and make them with --write --write-imports")
            }));
        }
        let mut plan = request.migration_verdict(&name, from, to, &mut migrated);
        plan.facts.file = Some(name.clone());
        let mut outcome = Outcome { plans: vec![plan], ..Outcome::default() };
        for FileEdit { path: title, before, after } in migrated.edits {
            let path = if title == name { self.file.clone() } else { PathBuf::from(&title) };
            let (old, new) = (bytes::from_text(&before), bytes::from_text(&after));
            outcome.replacements.push(Replacement { path, old, new });
            outcome.changes.push(FileDiff { title, lines_before: 0, before, after });
        }
        Ok(outcome)
    }

    fn migrate_manifest(&self, request: FileRequest, to: Version, manifest: Manifest, old: &[u8]) -> Result<Outcome> {
        let (manifests, key) = ([manifest], self.reader.key.as_deref());
        let [manifest] = &manifests;
        let inventory = Inventory::of(&manifests, request).map_err(Failure::new)?;
        let (mut outcome, mut values) = (Outcome::default(), BTreeMap::new());
        for subject in inventory.subjects(key) {
            let from = request.version.or(subject.image_version).ok_or_else(|| no_start(&subject.name()))?;
            let environment = Local::of_config_map(&self.reader.variables);
            let (plan, edited) = subject.migrate((from, to), self.new_defaults, &environment);
            outcome.plans.push(plan);
            for (key, value) in edited {
                if *values.entry(key).or_insert_with(|| value.clone()) != value {
                    let message = format!("{} is read by workloads that need different edits", subject.name());
                    return Err(Failure::new(message).with_fix("name the one release to start from with --from"));
                }
            }
        }
        if outcome.plans.is_empty() {
            return Err(input::no_corefile(&manifests, key));
        }
        if (self.write || self.prints_result()) && !values.is_empty() && Exit::of(&outcome.plans, false) == Exit::Fine {
            let text = manifest.rewrite(&values).map_err(|error| {
                Failure::new(format!("{}: {error}", manifest.name)).with_fix("make the edits that --diff shows by hand")
            })?;
            let new = input::encode_like(old, &text);
            outcome.replacements.push(Replacement { path: self.file.clone(), old: old.to_vec(), new });
        }
        if self.diff {
            outcome.changes.extend(values.into_iter().map(|(key, after)| FileDiff {
                title: format!("{}\t{} of {}", manifest.name, key.name, key.config_map),
                lines_before: manifest.lines_before(&key).unwrap_or_default(),
                before: manifest.value(&key).to_owned(),
                after,
            }));
        }
        Ok(outcome)
    }
}

fn no_start(name: &str) -> Failure {
    Failure::new(format!("cannot tell which release {name} is for"))
        .with_fix("name it with --from; CoreDNS logs its version when it starts")
}
