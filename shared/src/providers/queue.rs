//! Turns the providers that were named into releases to install, in order, and checks their versions
//! and contracts.

use serde::Serialize;

use super::{
    Options, Report, codes,
    inventory::{Entry, Inventory},
};
use crate::{
    clusterctl::{
        self,
        catalog::{Halt, Source},
        components::{Components, Package},
        provider::{Named, Provider, Type},
        release::{self, Tag, Wanted},
    },
    finding::Finding,
    install::{Inputs, live, shape},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Move {
    Install,
    Upgrade,
    /// The release is installed already; only objects that differ from it are written.
    Keep,
}

pub struct Item<'a> {
    pub provider: Provider,
    pub source: Source,
    pub tag: Tag,
    pub installed: Option<&'a Entry<'a>>,
    /// `None` leaves the choice to the components.
    namespace: Option<&'a str>,
}

impl<'a> Item<'a> {
    pub fn action(&self) -> Move {
        match self.installed {
            None => Move::Install,
            Some(entry) if entry.version.is_same(&self.tag) => Move::Keep,
            Some(_) => Move::Upgrade,
        }
    }

    pub fn components(&self, inputs: Inputs<'a>) -> Result<&'a Components, Halt> {
        inputs.catalog.components(&self.source, &self.tag, self.namespace)
    }
}

pub fn source(inputs: Inputs, provider: &Provider) -> Result<Source, Halt> {
    let repository = inputs.config.repository(provider).map_err(|cause| codes::UNKNOWN.error(cause))?;
    Ok(Source { package: Package::Provider(provider.clone()), repository })
}

/// The named providers in the order of their types, with the defaults that a new cluster gets.
pub fn wanted(options: &Options, inventory: &Inventory, report: &mut Report) -> Vec<Named> {
    let mut queue: Vec<Named> = Vec::new();
    for named in &options.named {
        match queue.iter().find(|earlier| earlier.provider == named.provider) {
            None => queue.push(named.clone()),
            Some(earlier) if earlier == named => {}
            Some(_) => report.add(codes::DUPLICATE.error(format!("{} is named twice", named.provider))),
        }
    }
    if inventory.core().is_none() {
        let is_open = |kind| !options.without.contains(&kind) && queue.iter().all(|named| named.provider.kind != kind);
        let defaults: Vec<_> = Provider::defaults().into_iter().filter(|provider| is_open(provider.kind)).collect();
        queue.extend(defaults.into_iter().map(|provider| Named { provider, version: None }));
        if queue.iter().all(|named| named.provider.kind != Type::Core) {
            let finding = codes::CORE.error("the cluster would have no core provider");
            report.add(finding.with_fix("add --core cluster-api"));
        }
    }
    queue.sort_by_key(|named| named.provider.kind);
    queue
}

/// Picks each provider's release. What cannot be resolved is reported and left out.
pub fn resolve<'a>(
    inputs: Inputs<'a>,
    options: &'a Options,
    inventory: &'a Inventory,
    wanted: &[Named],
    report: &mut Report,
) -> Vec<Item<'a>> {
    let mut items: Vec<Item> = Vec::new();
    for Named { provider, version } in wanted {
        let Some(source) = report.take(source(inputs, provider)) else { continue };
        let installed = inventory.entry(provider);
        // A bare name never upgrades, so that running an install again is harmless.
        let unnamed =
            installed.map_or(source.repository.default.clone(), |entry| Wanted::Exactly(entry.version.clone()));
        // The kubeadm providers are released with the core, so those that come unasked take its release.
        let is_implied = options.named.iter().all(|named| named.provider != *provider);
        let core = items.first().filter(|core| core.provider.kind == Type::Core && core.provider.is_default());
        let of_core = core
            .filter(|_| is_implied && !matches!(unnamed, Wanted::Exactly(_)))
            .filter(|core| inputs.catalog.versions(&source).is_ok_and(|tags| tags.contains(&core.tag)))
            .map(|core| Wanted::Exactly(core.tag.clone()));
        let tag = match version.clone().or(of_core).unwrap_or(unnamed) {
            Wanted::Exactly(tag) => Ok(tag),
            latest if provider.kind == Type::Core => {
                inputs.catalog.resolve(&source, &latest, &release::core_contracts())
            }
            latest => {
                let _asked_meanwhile = inputs.catalog.versions(&source);
                let contract = core_contract(inputs, inventory, &items);
                let contract =
                    contract.or_else(|halt| if matches!(halt, Halt::Pending) { Err(halt) } else { Ok(None) });
                contract.and_then(|contract| match contract {
                    None if report.pending => Err(Halt::Pending),
                    _ => inputs.catalog.resolve(&source, &latest, &release::accepted_by(contract.unwrap_or_default())),
                })
            }
        };
        let Some(tag) = report.take(tag) else { continue };
        let tag = installed.map(|entry| &entry.version).filter(|own| own.is_same(&tag)).cloned().unwrap_or(tag);
        let namespace = installed.map(|entry| entry.namespace).or(options.target_namespace.as_deref());
        if let Some((entry, target)) = installed.zip(options.target_namespace.as_deref())
            && entry.namespace != target
        {
            let message = format!("{provider} is installed in {}, and cannot also run in {target}", entry.namespace);
            report.add(
                codes::DUPLICATE
                    .error(message)
                    .with_fix("leave out -n and --target-namespace, which both say where to install"),
            );
        }
        items.push(Item { provider: provider.clone(), source, tag, installed, namespace });
    }
    items
}

/// The contract of the core provider that is installed. The cluster itself shows it, so a remote
/// repository is the last resort.
fn installed_contract<'a>(inputs: Inputs<'a>, core: &Entry) -> Result<&'a str, Halt> {
    let source = source(inputs, &core.provider);
    let published = || inputs.catalog.contract(source.as_ref().map_err(Halt::clone)?, &core.version);
    if source.as_ref().is_ok_and(|source| source.repository.is_local())
        && let known @ (Ok(_) | Err(Halt::Pending)) = published()
    {
        return known;
    }
    let clusters = live::get(inputs.snapshot, &shape::CRD.named("clusters.cluster.x-k8s.io"))?;
    clusters.and_then(shape::storage_version).map_or_else(published, Ok)
}

/// The contract that the cluster's core provider will implement, if it has one.
fn core_contract<'a>(inputs: Inputs<'a>, inventory: &Inventory, items: &[Item]) -> Result<Option<&'a str>, Halt> {
    match items.iter().find(|item| item.provider.kind == Type::Core && item.action() != Move::Keep) {
        Some(core) => inputs.catalog.contract(&core.source, &core.tag).map(Some),
        None => inventory.core().map(|core| installed_contract(inputs, core)).transpose(),
    }
}

pub fn check_contracts(inputs: Inputs, inventory: &Inventory, items: &[Item], report: &mut Report) {
    let moving: Vec<_> = items.iter().filter(|item| item.action() != Move::Keep).collect();
    let contracts: Vec<_> =
        moving.iter().map(|item| report.take(inputs.catalog.contract(&item.source, &item.tag))).collect();
    if moving.is_empty() {
        return;
    }
    let Some(core) = report.take(core_contract(inputs, inventory, items)).flatten() else { return };
    let accepted = release::accepted_by(core);
    if accepted.is_empty() {
        let supported = release::core_contracts().join(" and ");
        let message = format!("the core provider would implement contract {core}, and only {supported} are supported");
        return report
            .add(codes::CONTRACT.error(message).with_fix("name another release with --core cluster-api:VERSION"));
    }
    let conflict = |provider: &Provider, tag: &Tag, contract: &str| {
        let message = format!("{provider} {tag} implements contract {contract}, which a {core} core does not accept");
        let fix = format!("name a release for {}: {}", accepted.join(" or "), provider.argument("VERSION"));
        (!accepted.contains(&contract)).then(|| codes::CONTRACT.error(message).with_fix(fix))
    };
    for (item, contract) in moving.iter().zip(contracts) {
        report.findings.extend(contract.and_then(|contract| conflict(&item.provider, &item.tag, contract)));
    }

    // A new core must also accept the providers that stay. It does if it accepts all that the old one did.
    let Some(old_core) = moving[0].installed.filter(|entry| entry.provider.kind == Type::Core) else { return };
    let formerly = match installed_contract(inputs, old_core) {
        Err(Halt::Pending) => return report.pending = true,
        old => release::accepted_by(old.unwrap_or_default()),
    };
    let is_implied = !formerly.is_empty() && formerly.iter().all(|contract| accepted.contains(contract));
    for entry in inventory.entries.iter().filter(|entry| moving.iter().all(|item| item.provider != entry.provider)) {
        let source = source(inputs, &entry.provider);
        if is_implied && !source.as_ref().is_ok_and(|source| source.repository.is_local()) {
            continue;
        }
        match source.and_then(|source| inputs.catalog.contract(&source, &entry.version)) {
            Ok(contract) => report.findings.extend(conflict(&entry.provider, &entry.version, contract)),
            Err(Halt::Failed(_)) if is_implied => {}
            Err(halt) => drop(report.take::<()>(Err(halt))),
        }
    }
}

/// The last series that one upgrade of the provider may reach, if there is a limit.
pub fn furthest_series(provider: &Provider, from: &Tag) -> Option<(u64, u64)> {
    let rule = clusterctl::fact("skew");
    let (since, minors): (Tag, u64) =
        rule[0].parse().ok().zip(rule[1].parse().ok()).expect("a rule that the tests read");
    let (major, minor) = from.series();
    (provider.is_default() && !since.is_after(from)).then_some((major, minor.saturating_add(minors)))
}

pub fn check_versions(inventory: &Inventory, items: &[Item]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for Item { provider, tag, installed, .. } in items {
        let Some(Entry { version: from, .. }) = installed else { continue };
        if from.is_after(tag) {
            let finding = codes::DOWNGRADE.error(format!("{provider} {from} → {tag} is a downgrade"));
            findings.push(finding.with_fix(format!("name {from} or a later release")));
        } else if let Some((major, minor)) = furthest_series(provider, from).filter(|limit| tag.series() > *limit) {
            let finding = codes::SKEW.error(format!("{provider} {from} → {tag} skips too many minor releases"));
            findings.push(finding.with_fix(format!("upgrade to a release of v{major}.{minor} first")));
        }
    }
    let outcome = Provider::defaults().into_iter().filter_map(|provider| {
        let named = items.iter().find(|item| item.provider == provider).map(|item| &item.tag);
        Some((named.or(inventory.entry(&provider).map(|entry| &entry.version))?, provider))
    });
    let outcome: Vec<_> = outcome.collect();
    if items.iter().any(|item| item.provider.is_default() && item.action() != Move::Keep)
        && outcome.iter().any(|(tag, _)| tag.series() != outcome[0].0.series())
    {
        let finding = codes::SKEW.warning("the core and kubeadm providers would be of different minor releases");
        let details = outcome.iter().map(|(tag, provider)| format!("{provider} {tag}"));
        findings.push(finding.with_details(details).with_fix("name the same release for each"));
    }
    findings
}
