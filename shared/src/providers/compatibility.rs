//! Which releases may run together, and which may follow which: contracts, downgrades and skew.

use itertools::Itertools;

use super::{
    Faults, codes,
    inventory::{Entry, Inventory},
    queue::{Item, Move, core_contract, installed_contract, source},
};
use crate::{
    clusterctl::{self, Halt, Provider, Tag, Type, release},
    install::Inputs,
    plan::Finding,
};

pub(crate) fn check_contracts(inputs: Inputs, inventory: &Inventory, items: &[Item], faults: &mut Faults) {
    let moving: Vec<_> = items.iter().filter(|item| item.action() != Move::Keep).collect();

    if moving.is_empty() {
        return;
    }
    let contracts = moving.iter().map(|it| faults.take(inputs.catalog.contract(&it.source, &it.tag))).collect_vec();
    let Some(core) = faults.take(core_contract(inputs, inventory, items)).flatten() else { return };
    let accepted = release::accepted_by(core);
    if accepted.is_empty() {
        let supported = release::core_contracts().join(" and ");
        let message = format!("the core provider would implement contract {core}, and only {supported} are supported");
        let fix = "name another release with --core cluster-api:VERSION";
        return faults.add(codes::CONTRACT.error(message).with_fix(fix));
    }
    let conflict = |provider: &Provider, tag: &Tag, contract: &str| {
        let message = format!("{provider} {tag} implements contract {contract}, which a {core} core does not accept");
        let fix = format!("name a release for {}: {}", accepted.join(" or "), provider.arguments("VERSION").join(" "));
        (!accepted.contains(&contract)).then(|| codes::CONTRACT.error(message).with_fix(fix))
    };
    for (item, contract) in moving.iter().zip(contracts) {
        faults.findings.extend(contract.and_then(|contract| conflict(&item.provider, &item.tag, contract)));
    }

    // A new core must also accept the providers that stay. It does if it accepts all that the old one did.
    let Some(old_core) = moving[0].installed.filter(|entry| entry.provider.kind == Type::Core) else { return };
    let Some(old_contract) = faults.take(Halt::optional(installed_contract(inputs, old_core))) else { return };
    let formerly = release::accepted_by(old_contract.unwrap_or_default());
    let is_implied = !formerly.is_empty() && formerly.iter().all(|contract| accepted.contains(contract));
    for entry in inventory.entries.iter().filter(|entry| moving.iter().all(|item| item.provider != entry.provider)) {
        let source = source(inputs, &entry.provider);
        if is_implied && !source.as_ref().is_ok_and(|source| source.repository.is_local()) {
            continue;
        }
        match source.and_then(|source| inputs.catalog.contract(&source, &entry.version)) {
            Ok(contract) => faults.findings.extend(conflict(&entry.provider, &entry.version, contract)),
            Err(Halt::Failed(_)) if is_implied => {}
            Err(halt) => faults.halt(halt),
        }
    }
}

/// The last series that one upgrade of the provider may reach, if there is a limit.
pub(crate) fn furthest_series(provider: &Provider, from: &Tag) -> Option<(u64, u64)> {
    let rule = clusterctl::fact("skew");
    let (since, minors): (Tag, u64) =
        rule[0].parse().ok().zip(rule[1].parse().ok()).expect("a rule that the tests read");
    let (major, minor) = from.series();
    (provider.is_default() && !since.is_after(from)).then_some((major, minor.saturating_add(minors)))
}

pub(crate) fn check_versions(inventory: &Inventory, items: &[Item]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for Item { provider, tag, installed, .. } in items {
        let Some(Entry { version: from, .. }) = installed else { continue };
        // Providers that were upgraded together go back together.
        let goes_back_too = |other: &&Item| other.tag == *tag && other.installed.is_some_and(|it| it.version == *from);
        let failed = items.iter().filter(goes_back_too).find(|other| inventory.has_failed(&other.provider));
        if from.is_after(tag)
            && let Some(failed) = failed
        {
            let message = format!("{provider} goes back from {from} to {tag}, as {} is down", failed.provider);
            let loss = format!("fields that only {from} knows are dropped from any object that has them");
            findings.push(codes::DOWNGRADE.warning(message).with_details([loss]));
        } else if from.is_after(tag) {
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
    let outcome = outcome.collect_vec();
    let moves_a_default = items.iter().any(|item| item.provider.is_default() && item.action() != Move::Keep);
    if moves_a_default && !outcome.iter().map(|(tag, _)| tag.series()).all_equal() {
        let finding = codes::SKEW.warning("the core and kubeadm providers would be of different minor releases");
        let details = outcome.iter().map(|(tag, provider)| format!("{provider} {tag}"));
        findings.push(finding.with_details(details).with_fix("name the same release for each"));
    }
    findings
}
