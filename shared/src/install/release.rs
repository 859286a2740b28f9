//! One release beside what the cluster has of it, and the order in which the difference is written.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::Itertools;
use serde_json::Value;

use super::{
    Sequence, codes, live, registry,
    storage::{self, Migration},
    write::{self, Context, Previous, Write},
};
use crate::{
    clusterctl::{Component, Components, Halt, Package},
    hint::Command,
    kubernetes::{
        self, Deployment, Identity, Image, Kind, ObjectRef, Owner, Rollout, compare, owner, view_of, workload,
    },
    plan::{Finding, Step, Undo},
};

/// The order of writes. Within a stage there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Namespace,
    Foundations,
    Bindings,
    /// Objects of the release's own kinds, which its controller may need in order to start.
    OwnObjects,
    /// Only now, so that new pods start with their definitions and permissions in place.
    Workloads,
    Webhooks,
    /// The release's own objects once its webhooks are registered, when only its controller can admit them.
    GuardedObjects,
}

/// One release beside what the cluster has of it.
pub struct Release<'a> {
    pub package: Package,
    pub components: &'a Components,
    /// The live object for each component.
    pub live: Vec<Option<&'a Value>>,
    /// What an earlier release had and this one does not.
    pub retired: Vec<(ObjectRef, &'a Value)>,
    pub diff: bool,
}

/// What it takes to get there.
#[derive(Default)]
pub struct Changes<'a> {
    migrations: Vec<Migration<'a>>,
    writes: BTreeMap<Stage, Vec<Write>>,
}

impl<'a> Release<'a> {
    fn pairs(&self) -> impl Iterator<Item = (&'a Component, Option<&'a Value>)> {
        self.components.objects.iter().zip(self.live.iter().copied())
    }

    /// The components that exist. A namespace is left out, since anyone may have made it beforehand.
    pub fn existing(&self) -> impl Iterator<Item = (&'a Component, &'a Value)> {
        let pairs = self.pairs().filter(|(component, _)| component.reference.kind != Kind::NAMESPACE);
        pairs.filter_map(|(component, live)| Some((component, live?)))
    }

    pub fn deployments(&self) -> impl Iterator<Item = (&'a Component, Option<&'a Value>)> {
        self.pairs().filter(|(component, _)| component.reference.kind == Kind::DEPLOYMENT)
    }

    pub(crate) fn existing_deployments(&self) -> impl Iterator<Item = (&'a Component, &'a Value)> {
        self.existing().filter(|(component, _)| component.reference.kind == Kind::DEPLOYMENT)
    }

    pub(crate) fn retired_deployments(&self) -> impl Iterator<Item = &(ObjectRef, &'a Value)> {
        self.retired.iter().filter(|(reference, _)| reference.kind == Kind::DEPLOYMENT)
    }

    /// The Deployments whose pods are not the release's.
    pub(crate) fn outdated_deployments(&self) -> impl Iterator<Item = (&'a Component, &'a Value)> {
        self.existing_deployments().filter(|(component, live)| {
            let changed = compare::compare(&component.object, live).changed;
            changed.iter().any(|path| path.starts_with(&["spec", "template"]))
        })
    }

    /// Objects that Helm, a GitOps tool or an operator would change back, each with its owner.
    pub(crate) fn owned_by_others(&self) -> Vec<(&'a ObjectRef, Owner)> {
        // A release that was rendered by Helm carries Helm's label without being Helm's.
        let owned = self.existing().filter_map(|(component, live)| {
            let owner = owner::of(live).filter(|owner| owner::of(&component.object).as_ref() != Some(owner));
            Some((&component.reference, owner?))
        });
        owned.collect()
    }

    /// Each live image beside the release's image for the same container.
    pub fn images(&self) -> impl Iterator<Item = (Image, Image)> {
        let image = |container: &Value| container["image"].as_str()?.parse::<Image>().ok();
        self.existing().flat_map(move |(component, live)| {
            let wanted = workload::containers(&component.object);
            wanted.filter_map(move |wanted| image(workload::container(live, &wanted["name"])?).zip(image(wanted)))
        })
    }

    /// The tag of a live image that is newer than the release's, as after an upgrade by hand.
    pub(crate) fn newer_image(&self) -> Option<String> {
        let is_newer = |(live, wanted): &(Image, Image)| {
            live.name == wanted.name && live.pin.version().zip(wanted.pin.version()).is_some_and(|(a, b)| a > b)
        };
        self.images().find(is_newer).and_then(|(live, _)| live.pin.tag)
    }

    /// `pauses` are the Deployments that are scaled to zero first, with their notes. `claimed` holds the objects that
    /// another release of the same plan writes.
    pub fn changes(
        &self,
        upgrading: bool,
        previous: Previous,
        pauses: &BTreeMap<&ObjectRef, String>,
        claimed: &mut HashSet<Identity>,
        findings: &mut Vec<Finding>,
    ) -> Result<Changes<'a>, Halt> {
        let is_cert_manager = self.package == Package::CertManager;
        let running = self.existing_deployments().map(|(_, live)| live);
        let deployments = running.chain(self.retired_deployments().map(|(_, live)| *live)).collect();
        let Self { components, diff, .. } = *self;
        let context = Context { components, deployments, upgrading, diff, templated: !is_cert_manager, previous };
        let workloads = self.existing().map(|(_, live)| live).chain(self.retired.iter().map(|(_, live)| *live));
        let workloads: Vec<_> = workloads.filter(|live| workload::is_workload(live)).collect();
        for component in &self.components.objects {
            findings.extend(registry::check(&self.package, self.components, component, &workloads, previous)?);
        }
        let own_groups = self.components.defined_groups();
        let is_webhooks = |component: &Component| component.reference.kind.kind.ends_with("WebhookConfiguration");
        let guarded = self.existing().any(|(component, _)| is_webhooks(component));
        let mut changes = Changes::default();
        findings.extend(self.components.notes.iter().cloned());
        let planned = live::all(self.pairs().map(|(component, live)| {
            let reference = &component.reference;
            if !claimed.insert(Identity::of(reference)) {
                return Ok(None);
            }
            let write = context.plan(component, live, pauses.get(reference).map(String::as_str), findings)?;
            Ok(write.map(|write| (component, live, write)))
        }))?;
        for (component, live, write) in planned.into_iter().flatten() {
            let kind = &component.reference.kind;
            if *kind == Kind::CRD
                && let Some(live) = live
            {
                // Providers migrate their own objects in time; cert-manager leaves it to its installer.
                match storage::check(&component.object, live) {
                    Ok(migration) => changes.migrations.extend(migration.filter(|it| it.is_needed || is_cert_manager)),
                    Err(finding) => findings.push(*finding),
                }
            }
            let stage = match &*kind.kind {
                _ if own_groups.contains(kind.group()) && guarded => Stage::GuardedObjects,
                _ if own_groups.contains(kind.group()) => Stage::OwnObjects,
                "Namespace" => Stage::Namespace,
                "RoleBinding" | "ClusterRoleBinding" => Stage::Bindings,
                "APIService" => Stage::Webhooks,
                _ if is_webhooks(component) => Stage::Webhooks,
                _ if workload::is_workload(&component.object) => Stage::Workloads,
                _ => Stage::Foundations,
            };
            changes.writes.entry(stage).or_default().push(write);
        }
        Ok(changes)
    }

    pub fn write(&self, changes: Changes, sequence: &mut Sequence) {
        for (stage, writes) in changes.writes {
            if matches!(stage, Stage::OwnObjects | Stage::GuardedObjects) {
                let groups: BTreeSet<_> = writes.iter().map(|write| write.step.object.kind.group()).collect();
                let defines = |crd: &&Component| groups.contains(kubernetes::text(&crd.object["spec"]["group"]));
                sequence.await_established(self.components.definitions().filter(defines).map(|crd| &crd.reference));
                if stage == Stage::GuardedObjects {
                    sequence.await_rollouts(self.deployments().map(|(deployment, _)| &deployment.reference), true);
                }
                groups.into_iter().for_each(|group| sequence.serves(group));
            }
            // What is recreated goes one at a time, so that it is missing only for a moment.
            let (recreated, others): (Vec<_>, Vec<_>) = writes.into_iter().partition(|write| write.delete.is_some());
            sequence.together(others.into_iter().map(|write| write.step).sorted_by(|a, b| order(a).cmp(&order(b))));
            for step in recreated.into_iter().flat_map(|write| write.delete.into_iter().chain([write.step])) {
                sequence.push(step);
            }
        }
    }

    pub(crate) fn prune(&self, sequence: &mut Sequence) {
        let why = format!(", which {} no longer has", self.package);
        sequence.together(self.retired.iter().map(|(reference, live)| write::delete(reference, live, &why)));
    }

    /// A finding for each Deployment that exists but does not serve in full.
    pub(crate) fn not_ready(&self) -> Vec<Finding> {
        not_ready(self.existing_deployments().map(|(_, live)| live))
    }
}

/// Keeps like steps next to each other, for the reader.
fn order(step: &Step) -> (bool, &str, Option<&str>) {
    (step.object.kind != Kind::CRD, &step.object.kind.kind, step.phrase.as_ref().map(|phrase| &*phrase.verb))
}

pub(crate) fn not_ready<'a>(deployments: impl Iterator<Item = &'a Value>) -> Vec<Finding> {
    let findings = deployments.filter(|live| live.get("status").is_some()).filter_map(|live| {
        let deployment = ObjectRef::of(live)?;
        let finding = if workload::is_down(live) {
            codes::DOWN.error(format!("{deployment} is down: it has no pod that serves"))
        } else if view_of::<Deployment>(live).is_ok_and(|view| view.rollout() != Rollout::Complete) {
            codes::NOT_READY.warning(format!("{deployment} is not available"))
        } else {
            return None;
        };
        let kubectl = Command::kubectl(["-n", deployment.namespace.as_deref().unwrap_or_default()]);
        let fix = if live["spec"]["replicas"] == 0 {
            kubectl.with(["scale", "deployment", &deployment.name, "--replicas", "1"])
        } else {
            kubectl.with(["describe", "pods"])
        };
        Some(finding.with_fix(fix).naming(&deployment))
    });
    findings.collect()
}

impl Changes<'_> {
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    /// Takes out the writes of these objects, to make them ahead of the rest.
    pub fn take(&mut self, objects: &[ObjectRef]) -> Vec<Step> {
        let Some(writes) = self.writes.get_mut(&Stage::Foundations) else { return Vec::new() };
        let wanted = writes.extract_if(.., |write| write.delete.is_none() && objects.contains(&write.step.object));
        wanted.map(|write| write.step).collect()
    }

    /// The definitions after whose write the old controller cannot run again.
    pub(crate) fn one_way(&self) -> impl Iterator<Item = &str> {
        let steps = self.writes.values().flatten().map(|write| &write.step);
        steps.filter(|step| step.undo == Undo::Impossible).map(|step| &*step.object.name)
    }

    /// Comes before anything is stopped, while conversion webhooks still answer.
    pub fn migrate(&self, sequence: &mut Sequence) {
        self.migrations.iter().for_each(|migration| migration.add_to(sequence));
    }
}
