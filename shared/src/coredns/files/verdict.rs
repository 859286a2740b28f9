//! The verdicts of `corefile-check` and `corefile-migrate` on one file.

use serde::Serialize;

use crate::{
    coredns::{
        codes::{UNRELEASED, VERSION_UNKNOWN},
        stock_corefile,
        versions::unknown_release,
    },
    corefile::{Context, Environment, Knowledge, codes, file::Migrated, migrate},
    kubernetes::{Image, ObjectRef},
    plan::{Finding, Plan, Severity, Status},
    version::Version,
};

pub const SUBJECT: &str = "corefile";

pub(crate) const NAME_THE_RELEASE: &str = "name the release with --coredns-version; CoreDNS logs it when it starts";

/// What the user says about the CoreDNS that will read the Corefile.
#[derive(Clone, Copy)]
pub struct FileRequest<'a> {
    pub knowledge: &'a Knowledge,
    /// The release to check for or migrate from, in place of the image's.
    pub version: Option<Version>,
    pub kubernetes: Option<Version>,
    pub extra_plugins: &'a [String],
    pub is_air_gapped: bool,
    pub cluster_domain: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum VersionSource {
    Argument,
    Image,
    Newest,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FileFacts {
    #[serde(flatten)]
    judged: Option<Judged>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<ObjectRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Those that read it, if there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<ObjectRef>,
    /// The Kustomize folders that build it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overlays: Vec<String>,
    /// Of a commit: an order in which the webhook admits its writes as they are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<ObjectRef>,
    /// Of a commit: the tokens that a sync needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Override>,
}

/// What the override annotation of an object has to hold.
#[derive(Clone, Debug, Serialize)]
pub struct Override {
    pub object: ObjectRef,
    pub value: String,
}

impl FileFacts {
    /// The release that was checked.
    pub(crate) fn version(&self) -> Option<Version> {
        match self.judged {
            Some(Judged::Check { version, .. }) => Some(version),
            _ => None,
        }
    }

    /// Whether nothing told the release, so that the newest stood in.
    pub fn assumes_release(&self) -> bool {
        matches!(self.judged, Some(Judged::Check { version_source: VersionSource::Newest, .. }))
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Judged {
    Check { version: Version, version_source: VersionSource, stock: bool },
    Migration { from: Version, to: Version },
}

impl<'a> FileRequest<'a> {
    pub fn context(&self, version: Version, path: &'a str, environment: &'a dyn Environment) -> Context<'a> {
        Context {
            path,
            environment,
            extra_plugins: self.extra_plugins,
            is_air_gapped: self.is_air_gapped,
            cluster_domain: self.cluster_domain,
            ..Context::new(self.knowledge, version)
        }
    }

    pub fn choose_version(&self, of_image: Option<Version>) -> (Version, VersionSource) {
        match (self.version, of_image) {
            (Some(version), _) => (version, VersionSource::Argument),
            (_, Some(version)) => (version, VersionSource::Image),
            _ => (self.knowledge.newest(), VersionSource::Newest),
        }
    }

    /// A warning for a release that the data does not have.
    pub(super) fn doubt_about(&self, version: Version) -> Option<Finding> {
        unknown_release(self.knowledge, version, "checked")
            .map(|finding| Finding { severity: Severity::Warning, ..finding })
    }

    /// The verdict on the Corefile `text`, which people know as `name`.
    pub fn verdict(
        &self,
        name: &str,
        text: &str,
        of_image: Option<Version>,
        mut findings: Vec<Finding>,
    ) -> Plan<FileFacts> {
        let (version, source) = self.choose_version(of_image);

        // An image that cannot be pulled has said so already.
        if findings.iter().all(|finding| finding.code != UNRELEASED) {
            findings.extend(self.doubt_about(version));
        }
        let stock = match self.kubernetes {
            Some(kubernetes) => stock_corefile::is_stock_corefile_of(text, kubernetes),
            None => stock_corefile::is_stock_corefile(text),
        };
        let partly =
            version > self.knowledge.newest() || findings.iter().any(|finding| finding.code == codes::NOT_CHECKED);
        let runs = if partly { "has no known fault on" } else { "loads on" };
        let outcome = match findings.iter().filter(|it| it.is_error()).map(|it| it.code == codes::NOT_SERVING).min() {
            Some(false) => "will not run on",
            Some(true) => "would leave names unresolved on",
            None => runs,
        };
        let kind = if stock { ", kubeadm's stock Corefile," } else { "" };
        let origin = match source {
            VersionSource::Argument => "",
            VersionSource::Image => " (from its image)",
            VersionSource::Newest => " (assumed, as no image names its release; pass --coredns-version)",
        };
        let summary = format!("{name}{kind} {outcome} CoreDNS {version}{origin}");
        let facts = FileFacts {
            judged: Some(Judged::Check { version, version_source: source, stock }),
            ..FileFacts::default()
        };
        Plan { facts, ..Plan::new(SUBJECT, summary, findings) }
    }

    /// The verdict on a migration, which is `ready` if it has edits.
    pub fn migration_verdict(
        &self,
        name: &str,
        from: Version,
        to: Version,
        migrated: &mut Migrated,
    ) -> Plan<FileFacts> {
        let mut findings = std::mem::take(&mut migrated.findings);
        if from != to {
            let ends = [(from, "starting"), (to, "target")];
            findings.extend(ends.into_iter().filter_map(|(end, role)| unknown_release(self.knowledge, end, role)));
        }
        let (status, outcome) = if findings.iter().any(Finding::is_error) {
            // Nothing is edited, and the news of edits would bury the errors.
            findings.retain(|finding| finding.is_error() || !migrate::codes::ALL.contains(&finding.code));
            (Status::Blocked, "cannot be migrated")
        } else if migrated.edits.is_empty() {
            (Status::UpToDate, "needs no edit")
        } else {
            (Status::Ready, "migrates")
        };
        let summary = format!("{name} {outcome} from CoreDNS {from} to {to}");
        let facts = FileFacts { judged: Some(Judged::Migration { from, to }), ..FileFacts::default() };
        Plan { status, facts, ..Plan::new(SUBJECT, summary, findings) }
    }
}

/// The verdict where a guess at the release could give a false error.
pub(crate) fn version_unknown(name: &str, image: &Image, workload: &ObjectRef) -> Plan<FileFacts> {
    let finding = VERSION_UNKNOWN.error(format!("the image {image} does not say which release it is"));
    Plan::unknown(SUBJECT, format!("{name} was not checked"), vec![finding.with_fix(NAME_THE_RELEASE).on(workload)])
}
