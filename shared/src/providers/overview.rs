//! What is installed, and which upgrades exist.

use super::{
    SUBJECT, codes, compatibility,
    facts::{Installed, ProviderFacts},
    inventory::{Entry, Inventory},
    queue,
};
use crate::{
    clusterctl::{Halt, Tag, Type, release},
    hint::{Command, Subcommand},
    install::{self, Inputs, live},
    plan::{Finding, Plan, Severity, Status},
    text::counted,
};

/// What a provider's repository offers.
struct Offer<'a> {
    /// The contract of the installed release.
    contract: Option<&'a str>,
    /// Stable releases within reach, newest first, each with its contract.
    upgrades: Vec<(&'a Tag, &'a str)>,
}

impl<'a> Offer<'a> {
    fn read(inputs: Inputs<'a>, entry: &Entry) -> Result<Self, Halt> {
        let source = queue::source(inputs, &entry.provider)?;
        let tags = inputs.catalog.versions(&source)?;
        let Some((released, metadata)) = inputs.catalog.first_released(&source, tags)? else {
            return Ok(Self { contract: None, upgrades: Vec::new() });
        };
        let limit = compatibility::furthest_series(&entry.provider, &entry.version);
        let newer =
            tags.iter().filter(|tag| tag.is_stable() && tag.is_after(&entry.version) && !tag.is_after(released));
        let within_reach = newer.filter(|tag| limit.is_none_or(|limit| tag.series() <= limit));
        let upgrades = within_reach.filter_map(|tag| Some((tag, metadata.contract_of(tag)?)));
        Ok(Self { contract: metadata.contract_of(&entry.version), upgrades: upgrades.collect() })
    }

    fn newest(&self, contracts: &[&str]) -> Option<&'a Tag> {
        self.upgrades.iter().find(|(_, contract)| contracts.contains(contract)).map(|(tag, _)| *tag)
    }

    /// Whether it is, or can be made, compatible. An unknown contract gets the benefit of the doubt.
    fn can_meet(&self, contracts: &[&str]) -> bool {
        self.contract.is_none_or(|own| contracts.contains(&own)) || self.newest(contracts).is_some()
    }
}

pub(crate) fn plan(inputs: Inputs, inventory: &Inventory) -> Result<Plan<Option<ProviderFacts>>, Halt> {
    let providers_plan = || Command::plugin(Subcommand::ProvidersPlan);
    let mut findings = inventory.check(&[]);
    // It stands in no other provider's way, but this plan answers for all of them.
    findings.iter_mut().filter(|it| it.code == codes::INTERRUPTED).for_each(|it| it.severity = Severity::Error);
    if inventory.entries.is_empty() {
        let summary = "the inventory is empty; install with --core cluster-api";
        let facts = Some(ProviderFacts::Overview { providers: Vec::new() });
        return Ok(Plan { facts, ..Plan::skipped(SUBJECT, summary, findings) });
    }
    if inventory.core().is_none() {
        let finding = codes::CORE.error("providers are installed, but the core provider is not");
        findings.push(finding.with_fix(providers_plan().with(["--core", "cluster-api"])));
    }
    let offers = live::all(inventory.entries.iter().map(|entry| match Offer::read(inputs, entry) {
        Err(Halt::Failed(finding)) => {
            findings.push(Finding { severity: Severity::Warning, ..*finding });
            Ok(None)
        }
        other => other.map(Some),
    }))?;

    // The newest contract that the core can reach and every provider can meet.
    let core = if inventory.core().is_some() { offers[0].as_ref() } else { None };
    let contract = release::core_contracts().into_iter().find(|&contract| {
        let accepted = release::accepted_by(contract);
        core.is_some_and(|core| {
            core.contract == Some(contract)
                || core.newest(&[contract]).is_some() && offers.iter().flatten().all(|offer| offer.can_meet(&accepted))
        })
    });

    let (mut rows, mut arguments, mut lines) = (Vec::new(), Vec::new(), Vec::new());
    for (Entry { provider, namespace, version, .. }, offer) in inventory.entries.iter().zip(&offers) {
        let own = offer.as_ref().and_then(|offer| offer.contract);
        let contracts = match contract {
            Some(contract) if provider.kind != Type::Core => release::accepted_by(contract),
            _ => contract.or(own).into_iter().collect(),
        };
        let next = offer.as_ref().and_then(|offer| offer.newest(&contracts));
        let outlook = match (offer, next) {
            (None, _) => format!("{version} → ?"),
            (_, None) => version.to_string(),
            (_, Some(next)) => format!("{version} → {next}"),
        };
        lines.push([provider.to_string(), outlook, (*namespace).to_owned()]);
        arguments.extend(next.map(|next| provider.arguments(next)));
        rows.push(Installed {
            name: provider.name.clone(),
            r#type: provider.kind,
            namespace: (*namespace).to_owned(),
            version: version.clone(),
            contract: own.map(str::to_owned),
            next: next.cloned(),
        });
        findings.extend(inventory.health(provider));
        if inputs.snapshot.is_live() && inventory.controllers_of(provider).next().is_none() {
            let finding =
                install::codes::NOT_READY.warning(format!("{provider} has no Deployment, so nothing runs it"));
            findings.push(finding.with_fix(providers_plan().with(provider.arguments(version))));
        }
    }

    let installed = if rows.len() == 1 { "1 provider is".to_owned() } else { format!("{} providers are", rows.len()) };
    let unknown = offers.iter().filter(|offer| offer.is_none()).count();
    let summary = match (arguments.len(), unknown) {
        (0, 0) => format!("{installed} installed, with no upgrade available"),
        (count, 0) => format!("{installed} installed, and {count} can be upgraded"),
        (count, _) => format!("{installed} installed; {count} can be upgraded, and {unknown} could not be checked"),
    };
    let down = findings.iter().filter(|it| [install::codes::DOWN, codes::INTERRUPTED].contains(&it.code)).count();
    let summary = if down > 0 { format!("{} down; {summary}", counted(down, "controller")) } else { summary };
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let table = lines
        .iter()
        .map(|[provider, outlook, namespace]| format!("{provider:0$}  {outlook:1$}  {namespace}", width(0), width(1)));
    let listing = if arguments.is_empty() {
        codes::INSTALLED.info("these providers are in the inventory")
    } else {
        let command = providers_plan().with(arguments.iter().flatten());
        codes::UPGRADE_AVAILABLE.info("newer releases are available").with_fix(command)
    };
    findings.push(listing.with_details(table));
    let mut plan =
        Plan { facts: Some(ProviderFacts::Overview { providers: rows }), ..Plan::new(SUBJECT, summary, findings) };
    // There is nothing to do until a provider is named, but "up to date" would be untrue.
    if plan.status == Status::UpToDate && !arguments.is_empty() {
        plan.status = Status::Skipped;
    }
    Ok(plan)
}
