//! Decides which state a cluster's cert-manager is in, and which steps lead from there.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    codes,
    survey::{self, Survey},
};
use crate::{
    clusterctl::{self, CERT_MANAGER, Components, Halt, Package, Source, Tag, Wanted},
    hint::{Command, Subcommand},
    install::{Changes, Inputs, Release, Sequence, live},
    kubernetes::{ObjectRef, metadata, owner, workload},
    plan::{Finding, Step, Wait},
};

const API_GROUP: &str = "cert-manager.io";
/// The one release that clusterctl installed without a version annotation.
const UNANNOTATED: &str = "v0.11.0";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Absent,
    #[default]
    UpToDate,
    Upgrade,
    /// The release is right, but objects are missing, changed or left over.
    Repair,
    Newer,
    External,
}

/// How much of cert-manager the caller cares about. The lesser needs can often be met without
/// fetching the release.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// Only how the installed version compares with the wanted one.
    Outlook,
    AnyRelease,
    WantedRelease,
    EveryObject,
}

#[derive(Clone, Debug, Serialize)]
pub struct CertManagerFacts {
    pub state: State,
    from: Option<String>,
    to: Option<Tag>,
    owner: Option<&'static str>,
}

#[derive(Default)]
pub(crate) struct Assessment<'a> {
    pub state: State,
    from: Option<String>,
    to: Option<Tag>,
    /// Who manages it instead.
    owner: Option<&'static str>,
    pub findings: Vec<Finding>,
    serves_api: bool,
    work: Option<(Release<'a>, Changes<'a>)>,
}

fn misconfigured(cause: String) -> Halt {
    clusterctl::codes::UNAVAILABLE.error(cause).into()
}

pub(crate) fn source(inputs: Inputs) -> Result<Source, Halt> {
    let repository = inputs.config.cert_manager_repository().map_err(misconfigured)?;
    Ok(Source { package: Package::CertManager, repository })
}

pub(crate) fn target(inputs: Inputs, to: Option<&Wanted>) -> Result<Tag, Halt> {
    match to.cloned().map_or_else(|| inputs.config.cert_manager_version(), Ok).map_err(misconfigured)? {
        Wanted::Exactly(tag) => Ok(tag),
        latest => inputs.catalog.resolve(&source(inputs)?, &latest, &[]),
    }
}

pub(crate) fn assess<'a>(inputs: Inputs<'a>, to: Option<&Wanted>, need: Need) -> Result<Assessment<'a>, Halt> {
    let survey = Survey::take(inputs.snapshot)?;
    let mut found = Assessment { serves_api: survey.serves_api, ..Assessment::default() };
    if inputs.config.cert_manager_is_external() {
        found.findings.push(codes::EXTERNAL.info("clusterctl.yaml says that cert-manager is externally provisioned"));
        return Ok(Assessment { state: State::External, ..found });
    }
    if !survey.is_all_labelled() {
        return Ok(found.external(&survey.objects));
    }

    let versions = survey::versions(survey.objects.iter().copied())?;
    found.from = versions.first().map(Tag::to_string);
    if need == Need::AnyRelease && survey.is_complete() {
        return Ok(found);
    }
    let target = target(inputs, to)?;
    found.to = Some(target.clone());
    if let Some(newer) = versions.iter().rfind(|version| version.is_after(&target)) {
        return Ok(found.newer(newer.to_string(), versions.len() > 1));
    }
    let older = versions.iter().find(|version| !version.is_same(&target));
    if need == Need::Outlook {
        found.findings.extend(older.and_then(|older| skipped_minors(older, &target)));
        found.from = older.map(Tag::to_string).or(found.from);
        found.state = match older {
            _ if survey.objects.is_empty() => State::Absent,
            _ if survey.has_other_owner() => return Ok(found.external(&survey.objects)),
            None if survey.is_complete() && !versions.is_empty() => State::UpToDate,
            None => State::Repair,
            Some(_) => State::Upgrade,
        };
        return Ok(found);
    }
    if need == Need::WantedRelease && survey.is_complete() {
        // An upgrade that stopped before pruning left objects of the old release.
        let labelled = live::surplus(inputs.snapshot, &Package::CertManager, &Components::default(), &mut Vec::new())?;
        let labelled = labelled.into_iter().map(|(_, live)| live).filter(|live| owner::of(live).is_none());
        let labelled = labelled.chain(survey.objects.iter().copied());
        if matches!(&survey::versions(labelled)?[..], [only] if only.is_same(&target)) {
            return Ok(found);
        }
    }

    let source = source(inputs)?;
    if source.repository.is_local()
        && let Some(older) = older
    {
        // An upgrade often needs it later. Asked for now, it is parsed beside the new release.
        let _ = inputs.previous(&source, older, None);
    }
    compare_objects(inputs, &survey, &source, &target, found)
}

/// Completes `found` by every object of the wanted release.
fn compare_objects<'a>(
    inputs: Inputs<'a>,
    survey: &Survey,
    source: &Source,
    target: &Tag,
    mut found: Assessment<'a>,
) -> Result<Assessment<'a>, Halt> {
    let components = match inputs.catalog.components(source, target, None) {
        Err(Halt::Failed(_)) if survey.has_other_owner() => return Ok(found.external(&survey.objects)),
        other => other?,
    };
    let listed = (!survey.objects.is_empty()).then_some(&source.package);
    let live = live::counterparts(inputs.snapshot, components, listed);
    let was_released = |reference: &ObjectRef, live: &Value| -> Result<Option<bool>, Halt> {
        let Some(version) = survey::versions([live])?.pop() else { return Ok(None) };
        Ok(Some(inputs.previous(source, &version, None)?.is_none_or(|release| release.find(reference).is_some())))
    };
    let retired =
        live::retired(inputs.snapshot, &source.package, components, false, was_released, &mut found.findings)?;
    let release = Release { package: Package::CertManager, components, live: live?, retired, diff: inputs.diff };
    let existing: Vec<_> = release.existing().map(|(_, live)| live).collect();
    if !existing.iter().copied().all(survey::is_labelled) || !release.owned_by_others().is_empty() {
        return Ok(found.external(&existing));
    }

    // A definition that an older release left behind is never deleted, so it must not count.
    let retired = release.retired.iter().map(|(_, live)| *live);
    let installed: Vec<_> = existing.into_iter().chain(retired).collect();
    let versions = survey::versions(installed.iter().copied())?;
    let newer = versions.iter().rfind(|version| version.is_after(target)).map(Tag::to_string);
    if let Some(newer) = newer.or_else(|| release.newer_image()) {
        return Ok(found.newer(newer, versions.len() > 1));
    }
    let older = versions.iter().find(|version| !version.is_same(target));
    let upgrading = older.is_some() || versions.is_empty();
    let previous = || inputs.previous(source, older.unwrap_or(target), None);
    let changes =
        release.changes(upgrading, &previous, &Default::default(), &mut HashSet::new(), &mut found.findings)?;
    found.from = older.or(versions.first()).map(Tag::to_string);
    if installed.is_empty() {
        found.state = State::Absent;
    } else if upgrading {
        found.state = State::Upgrade;
        found.from.get_or_insert(UNANNOTATED.to_owned());
        found.findings.extend(older.and_then(|older| skipped_minors(older, target)));
    } else if !changes.is_empty() || !release.retired.is_empty() {
        found.state = State::Repair;
    }
    Ok(Assessment { work: Some((release, changes)), ..found })
}

fn skipped_minors(from: &Tag, to: &Tag) -> Option<Finding> {
    let (major, minor) = from.series();
    let message = format!("cert-manager {from} → {to} skips minor releases");
    let fix = "read the upgrade notes of each, or take one at a time with cert-manager-plan --to";
    (to.series() > (major, minor.saturating_add(1))).then(|| codes::SKIPS_MINORS.warning(message).with_fix(fix))
}

impl Assessment<'_> {
    fn external(mut self, objects: &[&Value]) -> Self {
        let signs = objects.iter().filter_map(|object| {
            let owner = owner::of(object).map(|owner| owner.tool);
            let sign = match &owner {
                Some(owner) => format!("belongs to {owner}"),
                None if survey::is_labelled(object) => return None,
                None => "lacks clusterctl's label".to_owned(),
            };
            self.owner = self.owner.or(owner);
            Some(format!("{} {sign}", metadata::title(object)))
        });
        let signs: Vec<_> = signs.take(5).collect();
        let owner = self.owner.unwrap_or("whoever installed it");
        let finding = if objects.iter().any(|object| survey::is_labelled(object)) {
            let fix = format!("upgrade it through {owner}, or remove what does not belong to clusterctl");
            codes::MIXED.warning("cert-manager has clusterctl's labels, but also signs of another owner").with_fix(fix)
        } else if objects.iter().any(|object| workload::is_workload(object)) {
            let fix = format!("upgrade it through {owner}");
            codes::EXTERNAL.info("clusterctl did not install cert-manager").with_fix(fix)
        } else {
            let message = "parts of cert-manager exist that clusterctl did not install, but no controller was found";
            let fix = "complete that installation, or delete its remains if nothing uses them";
            codes::EXTERNAL.warning(message).with_fix(fix)
        };
        let version = objects.iter().find_map(|object| metadata::label(object, "app.kubernetes.io/version"));
        let findings = vec![finding.with_details(signs)];
        Self { state: State::External, from: version.map(str::to_owned), to: None, findings, ..self }
    }

    fn newer(mut self, installed: String, partly: bool) -> Self {
        let wanted = self.to.as_ref().map(Tag::to_string).unwrap_or_default();
        let finding = if partly {
            codes::NEWER.warning(format!("an upgrade to {installed} was not finished, and {wanted} would undo it"))
        } else {
            codes::NEWER.info(format!("cert-manager {installed} is newer than {wanted}, and is never downgraded"))
        };
        let command = Command::plugin(Subcommand::CertManagerPlan).with(["--to", &installed]);
        self.findings.push(finding.with_fix(command));
        Self { state: State::Newer, from: Some(installed), ..self }
    }

    pub(crate) fn summary(&self) -> String {
        let from = self.from.as_deref().unwrap_or_default();
        let to = self.to.as_ref().map(Tag::to_string).unwrap_or_default();
        match self.state {
            State::Absent => format!("install {CERT_MANAGER} {to}"),
            State::UpToDate => format!("{CERT_MANAGER} {from} is up to date"),
            State::Upgrade => format!("upgrade {CERT_MANAGER} {from} → {to}"),
            State::Repair => format!("bring {CERT_MANAGER}'s objects in line with {to}"),
            State::Newer => format!("{CERT_MANAGER} {from} is newer than the wanted {to}"),
            State::External => format!("{CERT_MANAGER} is managed by {}", self.owner.unwrap_or("someone else")),
        }
    }

    pub(crate) fn facts(&self) -> CertManagerFacts {
        CertManagerFacts { state: self.state, from: self.from.clone(), to: self.to.clone(), owner: self.owner }
    }

    pub(crate) fn not_ready(&self) -> Vec<Finding> {
        self.work.as_ref().map(|(release, _)| release.not_ready()).unwrap_or_default()
    }

    pub(crate) fn writes(&self) -> bool {
        matches!(self.state, State::Absent | State::Upgrade | State::Repair)
    }

    /// The error for a caller that needs the API, when nothing here will provide it.
    pub(crate) fn missing(&self) -> Option<Finding> {
        let message = "the cluster does not serve cert-manager's API, and cert-manager is not clusterctl's to install";
        let fix = "install cert-manager with its CustomResourceDefinitions, then plan again";
        (!self.serves_api && !self.writes()).then(|| codes::MISSING.error(message).with_fix(fix))
    }

    /// Ends with proof that the API answers. `relied_on` says that later steps need that.
    pub(crate) fn add_steps(self, sequence: &mut Sequence, relied_on: bool) {
        let writes = self.writes();
        if let Some((release, changes)) = self.work {
            changes.migrate(sequence);
            release.write(changes, sequence);
            // The old pods keep what they need until the new ones run.
            let deployments = release.deployments().map(|(deployment, _)| &deployment.reference);
            sequence.await_rollouts(deployments, relied_on || !release.retired.is_empty());
            release.prune(sequence);
        }
        sequence.together(probes().into_iter().map(|manifest| {
            let object = ObjectRef::of(&manifest).expect("a named object");
            let wait = Step::wait("", &object, Wait::Admitted { manifest }, relied_on);
            wait.phrased("wait for a dry run of", " to pass", "")
        }));
        // Otherwise its objects can go through a dry run from the start.
        if writes {
            sequence.serves(API_GROUP);
        }
    }
}

/// They are never stored. Webhooks often skip system namespaces, so they go to `default`.
fn probes() -> [Value; 2] {
    const NAME: &str = "kubectl-kcp-probe";
    let certificate = json!({"dnsNames": ["example.com"], "secretName": NAME, "issuerRef": {"name": NAME}});
    [("Issuer", json!({"selfSigned": {}})), ("Certificate", certificate)].map(|(kind, spec)| {
        let metadata = json!({"namespace": "default", "name": NAME});
        json!({"apiVersion": format!("{API_GROUP}/v1"), "kind": kind, "metadata": metadata, "spec": spec})
    })
}
