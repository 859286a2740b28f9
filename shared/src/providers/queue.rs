//! Turns the providers that were named into releases to install, in order.

use serde::Serialize;

use super::{
    Faults, Options, codes,
    inventory::{Entry, Inventory},
};
use crate::{
    clusterctl::{Components, Halt, Named, Package, Provider, Source, Tag, Type, Wanted, release},
    install::{Inputs, live},
    kubernetes::{Kind, definitions},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Move {
    Install,
    Upgrade,
    /// The release is installed already; only objects that differ from it are written.
    Keep,
}

pub(crate) struct Item<'a> {
    pub provider: Provider,
    pub source: Source,
    pub tag: Tag,
    pub installed: Option<&'a Entry<'a>>,
    /// `None` leaves the choice to the components.
    namespace: Option<&'a str>,
}

impl<'a> Item<'a> {
    pub(crate) fn action(&self) -> Move {
        match self.installed {
            None => Move::Install,
            Some(entry) if entry.version.is_same(&self.tag) => Move::Keep,
            Some(_) => Move::Upgrade,
        }
    }

    pub(crate) fn components(&self, inputs: Inputs<'a>) -> Result<&'a Components, Halt> {
        inputs.catalog.components(&self.source, &self.tag, self.namespace)
    }
}

pub(crate) fn source(inputs: Inputs, provider: &Provider) -> Result<Source, Halt> {
    let repository = inputs.config.repository(provider).map_err(|cause| codes::UNKNOWN.error(cause))?;
    Ok(Source { package: Package::Provider(provider.clone()), repository })
}

/// The named providers in the order of their types, with the defaults that a new cluster gets.
pub(crate) fn wanted(options: &Options, inventory: &Inventory, faults: &mut Faults) -> Vec<Named> {
    let mut queue: Vec<Named> = Vec::new();
    for named in &options.named {
        match queue.iter().find(|earlier| earlier.provider == named.provider) {
            None => queue.push(named.clone()),
            Some(earlier) if earlier == named => {}
            Some(_) => faults.add(codes::DUPLICATE.error(format!("{} is named twice", named.provider))),
        }
    }
    if inventory.core().is_none() {
        let is_open = |kind| !options.without.contains(&kind) && queue.iter().all(|named| named.provider.kind != kind);
        let defaults: Vec<_> = Provider::defaults().into_iter().filter(|provider| is_open(provider.kind)).collect();
        queue.extend(defaults.into_iter().map(|provider| Named { provider, version: None }));
        if queue.iter().all(|named| named.provider.kind != Type::Core) {
            let finding = codes::CORE.error("the cluster would have no core provider");
            faults.add(finding.with_fix("add --core cluster-api"));
        }
    }
    queue.sort_by_key(|named| named.provider.kind);
    queue
}

/// Picks each provider's release. What cannot be resolved is reported and left out.
pub(crate) fn resolve<'a>(
    inputs: Inputs<'a>,
    options: &'a Options,
    inventory: &'a Inventory,
    wanted: &[Named],
    faults: &mut Faults,
) -> Vec<Item<'a>> {
    let mut items: Vec<Item> = Vec::new();
    for Named { provider, version } in wanted {
        let Some(source) = faults.take(source(inputs, provider)) else { continue };
        let installed = inventory.entry(provider);
        // A bare name never upgrades, so that running an install again is harmless.
        let mut unnamed =
            installed.map_or(source.repository.default.clone(), |entry| Wanted::Exactly(entry.version.clone()));
        // The kubeadm providers are released with the core, so those that come unasked take its release.
        let is_implied = options.named.iter().all(|named| named.provider != *provider);
        if is_implied
            && unnamed == Wanted::Latest
            && let Some(core) = items.first().filter(|core| core.provider.kind == Type::Core)
            && inputs.catalog.versions(&source).is_ok_and(|tags| tags.contains(&core.tag))
        {
            unnamed = Wanted::Exactly(core.tag.clone());
        }
        let tag = match version.clone().unwrap_or(unnamed) {
            Wanted::Exactly(tag) => Ok(tag),
            latest if provider.kind == Type::Core => {
                inputs.catalog.resolve(&source, &latest, &release::core_contracts())
            }
            latest => {
                // Asked for now, so that it is fetched together with what decides the core's contract.
                let _ = inputs.catalog.versions(&source);
                Halt::optional(core_contract(inputs, inventory, &items)).and_then(|contract| match contract.flatten() {
                    None if faults.pending => Err(Halt::Pending),
                    core => inputs.catalog.resolve(&source, &latest, &release::accepted_by(core.unwrap_or_default())),
                })
            }
        };
        let Some(tag) = faults.take(tag) else { continue };
        let tag = installed.map(|entry| &entry.version).filter(|own| own.is_same(&tag)).cloned().unwrap_or(tag);
        let namespace = installed.map(|entry| entry.namespace).or(options.target_namespace.as_deref());
        if let Some((entry, target)) = installed.zip(options.target_namespace.as_deref())
            && entry.namespace != target
        {
            let message = format!("{provider} is installed in {}, and cannot also run in {target}", entry.namespace);
            let fix = "leave out -n and --target-namespace, which both say where to install";
            faults.add(codes::DUPLICATE.error(message).with_fix(fix));
        }
        items.push(Item { provider: provider.clone(), source, tag, installed, namespace });
    }
    items
}

/// The contract of the core provider that is installed. The cluster itself shows it, so a remote
/// repository is the last resort.
pub(super) fn installed_contract<'a>(inputs: Inputs<'a>, core: &Entry) -> Result<&'a str, Halt> {
    let source = source(inputs, &core.provider);
    let published = || inputs.catalog.contract(source.as_ref().map_err(Halt::clone)?, &core.version);
    if source.as_ref().is_ok_and(|source| source.repository.is_local())
        && let known @ (Ok(_) | Err(Halt::Pending)) = published()
    {
        return known;
    }
    let clusters = live::get(inputs.snapshot, &Kind::CRD.named("clusters.cluster.x-k8s.io"))?;
    clusters.and_then(definitions::storage_version).map_or_else(published, Ok)
}

/// The contract that the cluster's core provider will implement, if it has one.
pub(crate) fn core_contract<'a>(
    inputs: Inputs<'a>,
    inventory: &Inventory,
    items: &[Item],
) -> Result<Option<&'a str>, Halt> {
    match items.iter().find(|item| item.provider.kind == Type::Core && item.action() != Move::Keep) {
        Some(core) => inputs.catalog.contract(&core.source, &core.tag).map(Some),
        None => inventory.core().map(|core| installed_contract(inputs, core)).transpose(),
    }
}
