//! One provider's release against the cluster, and its steps.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::{
    Faults, Options, codes,
    image_check::{self, MANAGER},
    inventory::Inventory,
    names, obstacles,
    queue::{Item, Move},
};
use crate::{
    clusterctl::{self, Component, Halt, placeholders},
    install::{Changes, Inputs, Release, Sequence, authorship, live, write},
    kubernetes::{Edit, Identity, Kind, ObjectRef, apply, metadata, path, workload},
    plan::{Finding, IMAGE_CHECK_LABEL, Outage, Step, StepId, Undo, Wait},
    text::some_of,
};

pub(crate) struct Job<'a> {
    pub item: &'a Item<'a>,
    pub release: Release<'a>,
    pub changes: Changes<'a>,
    /// The old controllers, which must not run beside the new definitions.
    stopped: Vec<(ObjectRef, &'a Value)>,
    image_checks: Vec<Step>,
    /// Deletes the pods of such checks that a killed run left.
    pub leftovers: Vec<Step>,
    /// The steps that stop and change the provider, once they are added.
    steps: Vec<StepId>,
    /// The old release can take the definitions back.
    is_reversible: bool,
}

impl<'a> Job<'a> {
    /// `None` leaves an installed provider as it is.
    pub(crate) fn prepare(
        inputs: Inputs<'a>,
        options: &Options,
        inventory: &Inventory,
        item: &'a Item<'a>,
        claimed: &mut HashSet<Identity>,
        faults: &mut Faults,
    ) -> Result<Option<Self>, Halt> {
        let Item { provider, tag, source, .. } = item;
        let (package, components) = (&source.package, item.components(inputs)?);
        if !components.missing.is_empty() {
            let missing = components.missing.join(", ");
            if item.action() == Move::Keep {
                let message = format!("{provider} {tag} is installed; to compare its objects too, set {missing}");
                faults.add(codes::INSTALLED.info(message));
                return Ok(None);
            }
            let finding = clusterctl::codes::VARIABLES_MISSING.error(format!("{provider} {tag} needs {missing}"));
            faults.add(finding.with_fix("set each in the environment or in clusterctl.yaml"));
        }
        if item.action() != Move::Keep {
            faults.findings.extend(components.definitions().filter_map(|crd| names::check(&crd.object)));
        }

        let upgrading = item.action() == Move::Upgrade;
        let live = live::counterparts(inputs.snapshot, components, upgrading.then_some(package));
        if item.installed.is_some() {
            // Asked for now, so that looking for leftovers costs no round trip.
            let deployments = components.objects.iter().filter(|it| it.reference.kind == Kind::DEPLOYMENT);
            deployments.for_each(|it| drop(inputs.snapshot.raw(&image_check::reference(&it.reference))));
        }
        let previous = || match item.installed {
            Some(entry) => inputs.previous(source, &entry.version, Some(entry.namespace)),
            None => Ok(Some(components)),
        };
        let was_released = |object: &ObjectRef, _: &Value| Ok(previous()?.map(|old| old.find(object).is_some()));
        let retired = if upgrading {
            live::retired(inputs.snapshot, package, components, options.for_owner, was_released, &mut faults.findings)?
        } else {
            Vec::new()
        };
        let release = Release { package: package.clone(), components, live: live?, retired, diff: inputs.diff };
        let obstacles = obstacles::find(options, inventory, item, &release);
        let is_blocked = !components.missing.is_empty() || obstacles.iter().any(Finding::is_error);
        faults.findings.extend(obstacles);
        if is_blocked {
            return Ok(None);
        }

        let mut stopped = Vec::new();
        if upgrading {
            stopped.extend(release.outdated_deployments().map(|(it, live)| (it.reference.clone(), live)));
            stopped.extend(release.retired_deployments().cloned());
        }
        let pauses: BTreeMap<_, _> = stopped.iter().map(|(reference, live)| (reference, pause(live, item))).collect();
        let changes = release.changes(upgrading, &previous, &pauses, claimed, &mut faults.findings)?;
        let is_reversible = changes.one_way().next().is_none() && !inventory.has_failed(provider);
        let (image_checks, leftovers, steps) = Default::default();
        let mut job = Self { item, release, changes, stopped, image_checks, leftovers, steps, is_reversible };
        if !options.for_owner {
            if !options.skips_image_check {
                job.image_checks = job.plan_image_checks();
            }
            job.leftovers = job.find_leftovers(inputs)?;
            faults.findings.extend(job.paused().chain(job.one_way()));
        }
        Ok(Some(job))
    }

    /// A controller that is down already has nothing to lose, and its repair should not wait.
    fn plan_image_checks(&self) -> Vec<Step> {
        let old: Vec<_> = self.stopped.iter().map(|(_, live)| *live).collect();
        if old.iter().all(|live| workload::is_down(live)) {
            return Vec::new();
        }
        let checks = self.release.deployments().filter_map(|(component, live)| {
            // With what others added, such as a pull secret or a toleration.
            let outcome = live.map(|live| apply::outcome(&component.object, live, &authorship::installers(live)));
            image_check::step(outcome.as_ref().unwrap_or(&component.object), &old, &self.release.components.values)
        });
        checks.collect()
    }

    /// A check clears its own place, so only those of the other Deployments are looked at.
    fn find_leftovers(&self, inputs: Inputs) -> Result<Vec<Step>, Halt> {
        let pods = self.release.existing_deployments().map(|(it, _)| image_check::reference(&it.reference));
        let unchecked = pods.filter(|pod| self.image_checks.iter().all(|check| check.object != *pod));
        let found = live::all(unchecked.map(|pod| {
            let live = Halt::optional(live::get(inputs.snapshot, &pod))?.flatten();
            let ours = live.filter(|live| metadata::label(live, IMAGE_CHECK_LABEL).is_some());
            let step = ours.map(|live| write::delete(&pod, live, ", which an earlier run left"));
            Ok(step.map(|step| Step { bookkeeping: true, ..step }))
        }))?;
        Ok(found.into_iter().flatten().collect())
    }

    fn paused(&self) -> impl Iterator<Item = Finding> {
        let paused = self.release.existing_deployments().filter(|(_, live)| write::is_paused(live));
        paused.map(|(Component { reference: object, .. }, _)| {
            let message = format!("{object} is down: an unfinished upgrade stopped it, and this plan starts it");
            codes::INTERRUPTED.warning(message).naming(object)
        })
    }

    fn one_way(&self) -> Option<Finding> {
        let (Item { provider, installed, .. }, definitions) = (self.item, some_of(self.changes.one_way()));
        let old = &(*installed)?.version;
        (!self.stopped.is_empty() && !definitions.is_empty()).then(|| {
            let message = format!("if the new controller fails, {provider} {old} is not put back");
            codes::ONE_WAY.info(message).with_details([format!("the API versions change, of {definitions}")])
        })
    }

    pub(crate) fn writes(&self) -> bool {
        self.item.action() != Move::Keep || !self.changes.is_empty()
    }

    pub(crate) fn check_images(&mut self, sequence: &mut Sequence) {
        for check in std::mem::take(&mut self.image_checks) {
            let needed = self.changes.take(&image_check::needs(&check));
            let depends_on = sequence.ids_of(|sequence| sequence.together(needed));
            sequence.push(Step { depends_on, ..check });
        }
    }

    /// Scales the old controllers to zero. The same write notes the replicas, so a later run can restore them.
    pub(crate) fn stop(&mut self, sequence: &mut Sequence) {
        let stops = self.stopped.iter().filter_map(|(reference, live)| {
            let (note, replicas) = (path!["metadata", "annotations", write::PAUSED], path!["spec", "replicas"]);
            let mut edit = Edit::of(live);
            edit.set(&note, pause(live, self.item));
            edit.set(&replicas, 0);
            let mut back = Edit::of(edit.result());
            back.remove(&note);
            back.set(&replicas, write::replicas(live));

            let flags = Value::from_iter(workload::containers(live).map(|container| container["args"].clone()));
            let hides = [&self.release.components.values[..], &placeholders::withheld(&flags, &Value::Null)].concat();
            let start =
                Step { hides: hides.clone(), ..Step::patch(format!("start {reference} again"), reference, back)? };
            let stop = Step::patch("", reference, edit)?.phrased("stop", "", "");
            Some(Step { bookkeeping: true, hides, stops: true, undo: Undo::By(Box::new(start)), ..stop })
        });
        self.steps = sequence.ids_of(|sequence| sequence.together(stops));
    }

    pub(crate) fn waits_for_stops(&self) -> impl Iterator<Item = Step> {
        self.stopped.iter().map(|(reference, _)| Step::wait_for(reference, " to stop", Wait::Stopped, true))
    }

    pub(crate) fn write(&mut self, entry: Option<Step>, sequence: &mut Sequence) {
        let writes = sequence.ids_of(|sequence| {
            self.release.write(std::mem::take(&mut self.changes), sequence);
            // Before the inventory entry, after which a new run would no longer look for these.
            self.release.prune(sequence);
            sequence.together(entry);
        });
        self.steps.extend(writes);
    }

    /// A provider that is new has served nobody yet.
    pub(crate) fn outage(&self) -> Option<Outage> {
        let Item { provider, installed, .. } = self.item;
        let old = &(*installed)?.version;
        let mut remedy = vec!["to get it up, mend what is reported below and run the same command again".to_owned()];
        if self.item.action() == Move::Upgrade && self.is_reversible {
            remedy.push(format!("to go back instead, run it with {}", provider.arguments(old).join(" ")));
        }
        // What an earlier run did to a controller that is down is not known.
        let was_serving = !self.stopped.is_empty() && self.stopped.iter().all(|(_, live)| !workload::is_down(live));
        Some(Outage {
            old: format!("{provider} {old}"),
            alarm: format!(
                "Cluster API is down: {provider} has no controller, so its objects can be neither written nor reconciled"
            ),
            remedy,
            before: self.stopped.iter().map(|(reference, _)| reference.clone()).collect(),
            after: self.managers().cloned().collect(),
            steps: if was_serving { self.steps.clone() } else { Vec::new() },
        })
    }

    pub(crate) fn managers(&self) -> impl Iterator<Item = &'a ObjectRef> {
        let deployments = self.release.deployments().map(|(component, _)| component);
        let managers = deployments.filter(|it| workload::container(&it.object, &MANAGER.into()).is_some());
        managers.map(|component| &component.reference)
    }
}

/// The note on a Deployment that is stopped for this upgrade.
fn pause(live: &Value, item: &Item) -> String {
    format!("{} {}", write::replicas(live), item.tag)
}
