//! Checks and migrates a Corefile together with the files that it imports, and gives the verdict.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;
use serde_json::json;

use super::{
    Scope,
    check::{self, Context, Imported, Surroundings},
    knowledge::Knowledge,
    migrate::{self, Options},
};
use crate::{
    coredns::{codes::VERSION_UNKNOWN, image::Image, kubeadm, versions::unknown_release},
    finding::{Finding, Location, Severity},
    object::ObjectRef,
    plan::{Plan, Status},
    version::Version,
};

pub const SUBJECT: &str = "corefile";
pub const NAME_THE_RELEASE: &str = "name the release with --coredns-version; CoreDNS logs it when it starts";

/// Names within the made-up Corefile that imports a fragment. No real path holds a NUL.
const IMPORTER: &str = "\0importer";
const FRAGMENT: &str = "\0fragment";
const UNSEEN: &str = "\0unseen";

/// What the user says about the CoreDNS that will read the Corefile.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub knowledge: &'a Knowledge,
    /// The release to check for or migrate from, in place of the image's.
    pub version: Option<Version>,
    pub kubernetes: Option<Version>,
    pub extra_plugins: &'a [String],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum VersionSource {
    Argument,
    Image,
    Newest,
}

impl<'a> Request<'a> {
    pub fn context(&self, version: Version, path: &'a str, surroundings: &'a dyn Surroundings) -> Context<'a> {
        Context { path, surroundings, extra_plugins: self.extra_plugins, ..Context::new(self.knowledge, version) }
    }

    pub fn choose_version(&self, of_image: Option<Version>) -> (Version, VersionSource) {
        match (self.version, of_image) {
            (Some(version), _) => (version, VersionSource::Argument),
            (_, Some(version)) => (version, VersionSource::Image),
            _ => (self.knowledge.newest(), VersionSource::Newest),
        }
    }

    /// The verdict on the Corefile `text`, which people know as `name`.
    pub fn verdict(&self, name: &str, text: &str, of_image: Option<Version>, mut findings: Vec<Finding>) -> Plan {
        let (version, source) = self.choose_version(of_image);
        let unknown = unknown_release(self.knowledge, version, "checked");
        findings.extend(unknown.map(|finding| Finding { severity: Severity::Warning, ..finding }));
        let stock = match self.kubernetes {
            Some(kubernetes) => kubeadm::is_stock_corefile_of(text, kubernetes),
            None => kubeadm::is_stock_corefile(text),
        };
        let partly = version > self.knowledge.newest()
            || findings.iter().any(|finding| finding.code == check::codes::NOT_CHECKED);
        let outcome = match findings.iter().any(Finding::is_error) {
            true => "will not run on",
            false if partly => "has no known fault on",
            false => "loads on",
        };
        let summary = format!(
            "{name}{} {outcome} CoreDNS {version}{}",
            if stock { ", kubeadm's stock Corefile," } else { "" },
            match source {
                VersionSource::Argument => "",
                VersionSource::Image => " (from its image)",
                VersionSource::Newest => " (the newest known; --coredns-version names another)",
            }
        );
        let facts = json!({"version": version, "versionSource": source, "stock": stock});
        Plan { facts, ..Plan::new(SUBJECT, summary, findings, Vec::new()) }
    }

    /// The verdict on a migration, which is `ready` if it has edits.
    pub fn migration_verdict(&self, name: &str, from: Version, to: Version, migrated: &mut Migrated) -> Plan {
        let mut findings = std::mem::take(&mut migrated.findings);
        if from != to {
            let ends = [(from, "starting"), (to, "target")];
            findings.extend(ends.into_iter().filter_map(|(end, role)| unknown_release(self.knowledge, end, role)));
        }
        let (status, outcome) = match findings.iter().any(Finding::is_error) {
            true => (Status::Blocked, "cannot be migrated"),
            false if migrated.edits.is_empty() => (Status::UpToDate, "needs no edit"),
            false => (Status::Ready, "migrates"),
        };
        let summary = format!("{name} {outcome} from CoreDNS {from} to {to}");
        Plan { status, facts: json!({"from": from, "to": to}), ..Plan::new(SUBJECT, summary, findings, Vec::new()) }
    }
}

/// The verdict where a guess at the release could give a false error.
pub fn version_unknown(name: &str, image: &Image, workload: &ObjectRef) -> Plan {
    let finding = VERSION_UNKNOWN.error(format!("the image {image} does not say which release it is"));
    Plan::unknown(SUBJECT, format!("{name} was not checked"), vec![finding.with_fix(NAME_THE_RELEASE).on(workload)])
}

/// What a file holds, by the endings that AKS, k3s and Gardener give to imported ones.
pub fn fragment_scope(name: &str) -> Option<Scope> {
    match name.rsplit_once('.')?.1 {
        "server" => Some(Scope::File),
        "override" => Some(Scope::Server),
        _ => None,
    }
}

/// Other surroundings, with the texts of some paths replaced.
struct Overlay<'a> {
    base: &'a dyn Surroundings,
    texts: BTreeMap<&'a str, &'a str>,
}

impl Surroundings for Overlay<'_> {
    fn import(&self, pattern: &str) -> Imported {
        let files = match pattern {
            UNSEEN => return Imported::Unknown,
            FRAGMENT if self.texts.contains_key(FRAGMENT) => vec![(self.texts[FRAGMENT].to_owned(), String::new())],
            _ => match self.base.import(pattern) {
                Imported::Files(files) => files,
                Imported::Unknown => return Imported::Unknown,
            },
        };
        let replaced = |(path, text): (String, String)| {
            let text = self.texts.get(path.as_str()).map_or(text, |&text| text.to_owned());
            (path, text)
        };
        Imported::Files(files.into_iter().map(replaced).collect())
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.base.variable(name)
    }

    fn word_budget(&self) -> usize {
        self.base.word_budget()
    }
}

/// Hands `judge` a whole Corefile: `text`, or for a fragment one that imports it among unseen lines.
fn as_whole(text: &str, context: &Context, judge: impl FnOnce(&str, &Context) -> Vec<Finding>) -> Vec<Finding> {
    let importer = match fragment_scope(context.path) {
        None => return judge(text, context),
        Some(Scope::File) => format!("import {UNSEEN}\nimport {FRAGMENT}\n"),
        Some(_) => format!("import {UNSEEN}\n. {{\nimport {UNSEEN}\nimport {FRAGMENT}\n}}\n"),
    };
    let texts = BTreeMap::from([(FRAGMENT, context.path), (context.path, text)]);
    let surroundings = &Overlay { base: context.surroundings, texts };
    let mut findings = judge(&importer, &Context { path: IMPORTER, surroundings, ..*context });
    findings.retain_mut(|finding| {
        let Some(location) = finding.location.as_mut().filter(|location| location.file == IMPORTER) else {
            return true;
        };
        // A brace that the fragment leaves open, for one, is missed only at the importer's end.
        *location = Location { file: context.path.to_owned(), line: 1, column: 1 };
        finding.excerpt = None;
        finding.code != check::codes::NOT_CHECKED
    });
    findings
}

pub fn check(text: &str, context: &Context) -> Vec<Finding> {
    as_whole(text, context, |text, context| check::check(text, context).findings)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub path: String,
    pub before: String,
    pub after: String,
}

#[derive(Clone, Debug, Default)]
pub struct Migrated {
    pub edits: Vec<Edit>,
    /// Located in the files as they were. An error means that the result would not load.
    pub findings: Vec<Finding>,
}

pub fn migrate(text: &str, target: &Context, from: Version, new_defaults: bool) -> Migrated {
    let mut edits = Vec::new();
    let findings = as_whole(text, target, |text, target| {
        let options = |scope| Options { from, new_defaults, scope };
        let may_import = text.contains("import");
        let outline = may_import.then(|| check::outline(text, &Context { version: from, ..*target }));
        let (mut findings, mut seen) = (Vec::new(), HashSet::new());
        for import in outline.unwrap_or_default().imports.into_iter().filter(|import| seen.insert(import.path.clone()))
        {
            let file =
                migrate::migrate(&import.text, &Context { path: &import.path, ..*target }, &options(import.scope));
            findings.extend(file.findings);
            if file.text != import.text {
                edits.push(Edit { path: import.path, before: import.text, after: file.text });
            }
        }

        let texts = edits.iter().map(|edit| (edit.path.as_str(), edit.after.as_str())).collect();
        let edited = Context { surroundings: &Overlay { base: target.surroundings, texts }, ..*target };
        let main = migrate::migrate(text, &edited, &options(Scope::File));
        findings.extend(main.findings.into_iter().chain(main.earlier_faults));
        if may_import && !findings.iter().any(Finding::is_error) {
            let remaining = check::check(&main.text, &edited).findings;
            findings.extend(in_unedited_files(remaining, || check::check(text, target).findings));
        }
        if main.text != text {
            edits.insert(0, Edit { path: target.path.to_owned(), before: text.to_owned(), after: main.text });
        }
        findings
    });
    Migrated { edits, findings }
}

/// What is wrong or unchecked after a migration, at the lines that it had before if it was there.
fn in_unedited_files(mut remaining: Vec<Finding>, before: impl FnOnce() -> Vec<Finding>) -> Vec<Finding> {
    remaining.retain(|finding| finding.is_error() || finding.code == check::codes::NOT_CHECKED);
    if remaining.is_empty() {
        return remaining;
    }
    let identity =
        |finding: &Finding| (finding.location.as_ref().map(|location| location.file.clone()), finding.message.clone());
    let wanted: HashSet<_> = remaining.iter().map(identity).collect();
    let mut placed: Vec<_> = before().into_iter().filter(|finding| wanted.contains(&identity(finding))).collect();
    let found: HashSet<_> = placed.iter().map(identity).collect();
    placed.extend(remaining.into_iter().filter(|finding| !found.contains(&identity(finding))));
    placed
}
