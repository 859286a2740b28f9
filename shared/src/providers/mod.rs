//! Installs and upgrades Cluster API providers, keeping clusterctl's labels and inventory.

pub(crate) mod codes;
mod compatibility;
mod facts;
mod image_check;
mod inventory;
mod job;
mod machines;
mod names;
mod obstacles;
mod overview;
mod queue;

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use self::{
    facts::{Planned, ProviderFacts},
    inventory::Inventory,
    job::Job,
    queue::{Item, Move},
};
use crate::{
    cert_manager::{self, Need},
    clusterctl::{self, Halt, Named, Type},
    install::{Inputs, Sequence},
    kubernetes::Identity,
    plan::{Finding, Plan},
    text::is_switch,
    version::Version,
};

pub const SUBJECT: &str = "providers";

/// The default lists what is installed and which upgrades exist.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub named: Vec<Named>,
    /// Types whose default provider a new cluster should not get.
    pub without: Vec<Type>,
    pub target_namespace: Option<String>,
    /// With nothing to write, wait for pods that are not available instead of warning of them.
    pub await_ready: bool,
    /// Stop a controller without proof that its new image can start.
    pub skips_image_check: bool,
    /// The plan is only printed as manifests, so it may be for objects that a GitOps tool owns.
    pub for_owner: bool,
    /// For the Machines that are replaced at a set time.
    pub now: jiff::Timestamp,
}

impl Options {
    fn names_nothing(&self) -> bool {
        self.named.is_empty() && self.without.is_empty()
    }
}

/// Collects every fault, so that one run shows them all.
#[derive(Default)]
struct Faults {
    findings: Vec<Finding>,
    pending: bool,
}

impl Faults {
    fn add(&mut self, finding: Finding) {
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    fn halt(&mut self, halt: Halt) {
        match halt {
            Halt::Pending => self.pending = true,
            Halt::Failed(finding) => self.add(*finding),
        }
    }

    fn take<T>(&mut self, outcome: Result<T, Halt>) -> Option<T> {
        outcome.map_err(|halt| self.halt(halt)).ok()
    }
}

pub fn plan(inputs: Inputs, options: &Options) -> Plan<Option<ProviderFacts>> {
    // Asked for now, so that it costs no round trip.
    let _ = inputs.snapshot.server_version();
    let outcome = Inventory::read(inputs.snapshot).and_then(|inventory| {
        if options.names_nothing() { overview::plan(inputs, &inventory) } else { change(inputs, options, &inventory) }
    });
    inputs.conclude(SUBJECT, outcome)
}

fn change(inputs: Inputs, options: &Options, inventory: &Inventory) -> Result<Plan<Option<ProviderFacts>>, Halt> {
    let mut faults = Faults::default();
    let oldest: Version = clusterctl::fact("kubernetes")[0].parse().expect("a version that the tests read");
    if let Some(running) = inputs.snapshot.server_version().filter(|running| *running < oldest) {
        let message = format!("Kubernetes is {running}, and Cluster API needs {oldest} or later");
        faults.add(codes::KUBERNETES.error(message));
    }
    let wanted = queue::wanted(options, inventory, &mut faults);
    faults.findings.extend(inventory.check(&Vec::from_iter(wanted.iter().map(|named| &named.provider))));
    let items = queue::resolve(inputs, options, inventory, &wanted, &mut faults);
    faults.findings.extend(compatibility::check_versions(inventory, &items));
    compatibility::check_contracts(inputs, inventory, &items, &mut faults);

    let mut claimed = HashSet::new();
    let mut jobs = Vec::new();
    for item in &items {
        let job = Job::prepare(inputs, options, inventory, item, &mut claimed, &mut faults);
        match faults.take(job) {
            Some(Some(job)) => jobs.push(job),
            Some(None) if item.action() == Move::Keep => faults.findings.extend(inventory.health(&item.provider)),
            _ => {}
        }
        faults.findings.extend(machines::replaced(inputs.snapshot, inventory, item, options.now));
    }
    // An object may move from one provider to another.
    for job in &mut jobs {
        job.release.retired.retain(|(object, _)| !claimed.contains(&Identity::of(object)));
    }

    // As in clusterctl, an install takes whichever cert-manager there is, and an upgrade upgrades it.
    let upgrading = items.iter().any(|item| item.action() == Move::Upgrade);
    let writing = items.iter().any(|item| item.action() != Move::Keep) || jobs.iter().any(Job::writes);
    let need = if upgrading { Need::WantedRelease } else { Need::AnyRelease };
    let mut cert_manager = writing.then(|| faults.take(cert_manager::assess(inputs, None, need))).flatten();
    if faults.pending {
        return Err(Halt::Pending);
    }
    if let Some(cert_manager) = &mut cert_manager {
        faults.findings.extend(cert_manager.missing());
        faults.findings.append(&mut cert_manager.findings);
    }

    let first = cert_manager.iter().filter(|it| it.writes()).map(|it| it.summary());
    let summary = first.chain(summarize(&items, &jobs)).join("; ");
    let rows = items.iter().map(|item| {
        let job = jobs.iter().find(|job| job.item.provider == item.provider);
        let namespace = job.map(|job| &*job.release.components.namespace).or(item.installed.map(|it| it.namespace));
        Planned {
            name: item.provider.name.clone(),
            r#type: item.provider.kind,
            namespace: namespace.map(str::to_owned),
            version: item.installed.map(|entry| entry.version.clone()),
            next: item.tag.clone(),
            action: item.action(),
        }
    });
    let cert_manager_facts = cert_manager.as_ref().map(|it| it.facts());
    let facts = Some(ProviderFacts::Change { providers: rows.collect(), cert_manager: cert_manager_facts });

    let mut sequence = Sequence::default();
    let not_ready: Vec<_> = jobs.iter().flat_map(|job| inventory.health(&job.item.provider)).collect();
    sequence.together(jobs.iter_mut().flat_map(|job| std::mem::take(&mut job.leftovers)));
    if let Some(cert_manager) = cert_manager {
        jobs.iter_mut().for_each(|job| job.check_images(&mut sequence));
        inventory.ensure_definition(&mut sequence);
        cert_manager.add_steps(&mut sequence, true);
        // A new cluster's defaults apply only while it has no core, so that entry then comes last: a
        // run that resumes must still see them.
        let has_defaults =
            wanted.iter().any(|named| named.provider.kind != Type::Core && !options.named.contains(named));
        add_steps(&mut jobs, inventory, has_defaults, &mut sequence);
    }
    if writing || options.await_ready && !not_ready.is_empty() {
        sequence.await_rollouts(jobs.iter().flat_map(Job::managers), false);
    } else {
        faults.findings.extend(not_ready);
    }
    let summary = if summary.is_empty() { format!("{SUBJECT} cannot be planned") } else { summary };
    let (outages, environment) = (jobs.iter().filter_map(Job::outage).collect(), environment(inputs, &jobs));
    let plan = Plan::new(SUBJECT, summary, faults.findings).with_steps(sequence.into_steps());
    Ok(Plan { facts, outages, environment, ..plan })
}

/// A variable that was given for one command alone is gone for the next. Where its value cannot be
/// repeated, the shell is made to refuse, since an empty one would mean the default.
fn environment(inputs: Inputs, jobs: &[Job]) -> Vec<String> {
    let used = jobs.iter().flat_map(|job| &job.release.components.variables);
    let names: BTreeSet<_> = used.map(|name| name.to_uppercase().replace('-', "_")).collect();
    let assignments = names.iter().filter_map(|name| match inputs.config.environment(name)? {
        value if value.is_empty() || is_switch(value) => Some(format!("{name}={value}")),
        _ => Some(format!("{name}=\"${{{name}:?}}\"")),
    });
    assignments.collect()
}

fn add_steps(jobs: &mut [Job], inventory: &Inventory, core_last: bool, sequence: &mut Sequence) {
    jobs.iter().for_each(|job| job.changes.migrate(sequence));
    jobs.iter_mut().for_each(|job| job.stop(sequence));
    sequence.together(jobs.iter().flat_map(Job::waits_for_stops));
    let mut deferred = None;
    for job in jobs {
        let mut entry = inventory.record(&job.item.provider, &job.release.components.namespace, &job.item.tag);
        if core_last && job.item.provider.kind == Type::Core {
            deferred = entry.take();
        }
        job.write(entry, sequence);
    }
    sequence.together(deferred);
}

/// Providers that make the same move share a phrase.
fn summarize(items: &[Item], jobs: &[Job]) -> Vec<String> {
    let phrase = |item: &Item| {
        let (tag, differs) = (&item.tag, jobs.iter().any(|job| job.item.provider == item.provider && job.writes()));
        match item.installed {
            None => ("install ", format!(" {tag}")),
            Some(entry) if entry.version.is_after(tag) => ("downgrade ", format!(" {} → {tag}", entry.version)),
            Some(entry) if item.action() == Move::Upgrade => ("upgrade ", format!(" {} → {tag}", entry.version)),
            Some(_) if differs => ("bring the objects of ", format!(" in line with {tag}")),
            Some(_) => ("keep ", format!(" at {tag}")),
        }
    };
    let groups = items.chunk_by(|a, b| phrase(a) == phrase(b)).map(|group| {
        let (verb, ending) = phrase(&group[0]);
        format!("{verb}{}{ending}", group.iter().map(|item| &item.provider).join(", "))
    });
    groups.collect()
}

/// Every image that the plan's releases use, cert-manager's too unless it is someone else's. With no
/// provider named, those are the installed ones, or else a new cluster's.
pub fn images(inputs: Inputs, options: &Options) -> Result<BTreeSet<String>, Vec<Finding>> {
    let mut faults = Faults::default();
    let mut images = BTreeSet::new();
    if let Some(inventory) = faults.take(Inventory::read(inputs.snapshot)) {
        let mut wanted = queue::wanted(options, &inventory, &mut faults);
        if options.names_nothing() {
            let installed = inventory.entries.iter();
            wanted.extend(installed.map(|entry| Named { provider: entry.provider.clone(), version: None }));
        }
        for item in queue::resolve(inputs, options, &inventory, &wanted, &mut faults) {
            let Some(components) = faults.take(item.components(inputs)) else { continue };
            let unknown = components.missing_in_images();
            if !unknown.is_empty() {
                let message = format!("the images of {} depend on {}", item.provider, unknown.join(", "));
                faults.add(clusterctl::codes::VARIABLES_MISSING.error(message));
            }
            images.extend(components.images());
        }
    }
    if faults.take(cert_manager::is_external(inputs)) == Some(false) {
        images.extend(faults.take(cert_manager::images(inputs, None)).unwrap_or_default());
    }
    if faults.findings.is_empty() { Ok(images) } else { Err(faults.findings) }
}
