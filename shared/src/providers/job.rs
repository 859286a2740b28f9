//! One provider's release against the cluster: what stands in its way, and its steps.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    Report, codes,
    inventory::Inventory,
    names,
    queue::{Item, Move},
};
use crate::{
    clusterctl::{self, LABEL, catalog::Halt},
    finding::Finding,
    install::{
        Changes, Inputs, Release, live,
        sequence::Sequence,
        shape::{self, Identity},
        slots, write,
    },
    object::{Kind, ObjectRef},
    patch::Edit,
    path,
    plan::{Step, Wait},
};

pub struct Job<'a> {
    pub item: &'a Item<'a>,
    pub release: Release<'a>,
    pub changes: Changes<'a>,
    /// The old controllers, which must not run beside the new definitions.
    stopped: Vec<(ObjectRef, &'a Value)>,
}

impl<'a> Job<'a> {
    /// `None` leaves an installed provider as it is.
    pub fn prepare(
        inputs: Inputs<'a>,
        inventory: &Inventory,
        item: &'a Item<'a>,
        claimed: &mut HashSet<Identity>,
        report: &mut Report,
    ) -> Result<Option<Self>, Halt> {
        let Item { provider, tag, source, .. } = item;
        let components = item.components(inputs)?;
        if !components.missing.is_empty() {
            let missing = components.missing.join(", ");
            if item.action() == Move::Keep {
                let message = format!("{provider} {tag} is installed; to compare its objects too, set {missing}");
                report.add(codes::INSTALLED.info(message));
                return Ok(None);
            }
            let finding = clusterctl::codes::VARIABLES_MISSING.error(format!("{provider} {tag} needs {missing}"));
            report.add(finding.with_fix("set each in the environment or in clusterctl.yaml"));
        }
        if item.action() != Move::Keep {
            report.findings.extend(components.definitions().filter_map(|crd| names::check(&crd.object)));
        }

        let upgrading = item.action() == Move::Upgrade;
        let live = live::counterparts(inputs.snapshot, components, upgrading.then_some(&source.package));
        let previous = || match item.installed {
            Some(entry) => inputs.previous(source, &entry.version, Some(entry.namespace)),
            None => Ok(Some(components)),
        };
        let was_released = |reference: &ObjectRef, _: &Value| {
            previous().map(|previous| previous.map(|previous| previous.find(reference).is_some()))
        };
        let retired = upgrading
            .then(|| live::retired(inputs.snapshot, &source.package, components, was_released, &mut report.findings));
        let retired = retired.transpose()?.unwrap_or_default();
        let release = Release { package: source.package.clone(), components, live: live?, retired, diff: inputs.diff };
        let obstacles = obstacles(inventory, item, &release);
        let is_blocked = !components.missing.is_empty() || obstacles.iter().any(Finding::is_error);
        report.findings.extend(obstacles);
        if is_blocked {
            return Ok(None);
        }

        let outdated = release.outdated_deployments().map(|(component, live)| (component.reference.clone(), live));
        let retired = release.retired.iter().filter(|(reference, _)| reference.kind == Kind::DEPLOYMENT).cloned();
        let stopped: Vec<_> = outdated.chain(retired).filter(|_| upgrading).collect();
        let references: Vec<_> = stopped.iter().map(|(reference, _)| reference).collect();
        let changes = release.changes(upgrading, &previous, &references, claimed, &mut report.findings)?;
        Ok(Some(Self { item, release, changes, stopped }))
    }

    pub fn writes(&self) -> bool {
        self.item.action() != Move::Keep || !self.changes.is_empty()
    }

    /// The patches that scale the old controllers to zero. The same write notes the replicas, so a
    /// later run can restore them.
    pub fn stops(&self) -> impl Iterator<Item = Step> {
        self.stopped.iter().filter_map(|(reference, live)| {
            let mut edit = Edit::of(live);
            let note = format!("{} {}", write::replicas(live), self.item.tag);
            edit.set(&path!["metadata", "annotations", write::PAUSED], note);
            edit.set(&path!["spec", "replicas"], 0);
            let step = Step::patch(format!("stop {reference}"), reference, edit)?;
            let flags = Value::from_iter(shape::containers(live).map(|container| container["args"].clone()));
            let hides = [&self.release.components.values[..], &slots::withheld(&flags, &Value::Null)].concat();
            Some(Step { bookkeeping: true, hides, ..step })
        })
    }

    pub fn waits_for_stops(&self) -> impl Iterator<Item = Step> {
        let wait = |reference| Step::wait(format!("wait for {reference} to stop"), reference, Wait::Stopped, true);
        self.stopped.iter().map(move |(reference, _)| wait(reference))
    }

    pub fn write(&mut self, sequence: &mut Sequence) {
        self.release.write(std::mem::take(&mut self.changes), sequence);
        // Before the inventory entry, after which a new run would no longer look for these.
        self.release.prune(sequence);
    }

    /// By Cluster API's contract, a controller's container is named `manager`.
    pub fn managers(&self) -> impl Iterator<Item = &'a ObjectRef> {
        let deployments = self.release.deployments().map(|(component, _)| component);
        let managers = deployments.filter(|it| shape::container(&it.object, &"manager".into()).is_some());
        managers.map(|component| &component.reference)
    }
}

/// Signs that the provider is someone else's, or not the release that the inventory suggests.
fn obstacles(inventory: &Inventory, item: &Item, release: &Release) -> Vec<Finding> {
    let Item { provider, tag, .. } = item;
    let owned = release.owned_by_others();
    if let Some((object, owner)) = owned.first() {
        let finding = codes::OWNED.error(format!("{object} belongs to {}, which would undo a change", owner.tool));
        return vec![finding.with_fix(format!("change {provider} in {}", owner.source)).on(object)];
    }
    if let Some(entry) = item.installed {
        // A downgrade that the inventory shows is reported already.
        let newer = release.newer_image().filter(|_| !entry.version.is_after(tag));
        let findings = newer.map(|image| {
            let message = format!("{provider} runs image {image}, so writing {tag} would be a downgrade");
            codes::DOWNGRADE.error(message).with_fix(format!("name that release: {}", provider.argument(image)))
        });
        return Vec::from_iter(findings);
    }

    let same_name = release.deployments().filter_map(|(_, live)| live);
    let mut running: Vec<_> = inventory.controllers_of(provider).chain(same_name).collect();
    running.sort_by_key(|live| ObjectRef::of(live));
    running.dedup_by_key(|live| ObjectRef::of(live));
    let is_this_release = release.images().all(|(live, wanted)| live.pin.tag == wanted.pin.tag);
    let findings = running.into_iter().filter_map(|live| {
        let object = ObjectRef::of(live)?;
        let message = format!("{object} runs {provider} without an inventory entry");
        let is_component = release.deployments().any(|(component, _)| component.reference == object);
        let finding = if shape::label(live, LABEL).is_none() {
            let fix = "keep managing it the way it was installed, or remove that installation first";
            codes::NOT_IN_INVENTORY.error(message).with_fix(fix)
        } else if is_component && is_this_release {
            codes::NOT_IN_INVENTORY
                .warning(format!("{message}, as after an interrupted install, which this plan finishes"))
        } else {
            let fix = "finish that install first, by naming its release and its --target-namespace";
            codes::NOT_IN_INVENTORY.error(format!("{message}, and is not {tag} in this namespace")).with_fix(fix)
        };
        Some(finding.on(&object))
    });
    findings.collect()
}
