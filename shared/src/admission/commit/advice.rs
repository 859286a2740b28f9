//! Puts the webhook's verdict on a commit into words.

use itertools::Itertools;

use super::{
    SUBJECT,
    sync::{Change, Hurdles, MOST_CONFIG_MAPS, Sync},
};
use crate::{
    admission::codes::{COMMIT_DENIED, COMMIT_FAULTY, COMMIT_NOT_PREDICTED},
    coredns::{
        files::{FileFacts, verdict::Override},
        overrides,
        pod::with_place,
    },
    kubernetes::{Kind, ObjectRef},
    plan::{Finding, Plan},
};

/// How many faults back a finding up.
const LISTED: usize = 8;

/// `title` names the Deployment and its file.
pub(super) fn plan(sync: &Sync, title: &str, mut findings: Vec<Finding>) -> Plan<FileFacts> {
    let config_maps = sync.changes.iter().filter(|change| matches!(change, Change::ConfigMap(..))).count();
    if sync.changes.is_empty() {
        return Plan::new(SUBJECT, format!("the commit changes nothing that the webhook judges for {title}"), findings);
    } else if config_maps > MOST_CONFIG_MAPS {
        let message =
            format!("the commit changes {config_maps} of its ConfigMaps, and the limit is {MOST_CONFIG_MAPS}");
        return not_predicted(title, COMMIT_NOT_PREDICTED.error(message).with_fix("split the commit"));
    }
    let faults = sync.lasting_faults();
    if !faults.is_empty() {
        let finding =
            COMMIT_FAULTY.error("the commit leaves CoreDNS with a new fault, in whatever order it is applied");
        findings.push(finding.with_details(faults.iter().take(LISTED).map(with_place)).with_fix("correct the fault"));
        return Plan::new(SUBJECT, format!("the commit breaks {title}"), findings);
    }

    let order = sync.order().map(|order| order.into_iter().map(|index| object(sync, index)).collect_vec());
    let in_turn = order.as_ref().map(|order| order.iter().join(", then "));
    let mut tokens = Vec::new();
    for (index, Hurdles { tokens: needed, denial }) in sync.hurdles() {
        let (object, value) = (object(sync, index), needed.iter().join(overrides::SEPARATOR));
        if let Some(denial) = denial {
            let finding = COMMIT_DENIED
                .error(format!("the webhook would deny {object} in a sync: {}", denial.headline))
                .with_details(denial.faults.iter().take(LISTED).map(with_place))
                .with_fix(format!("commit this annotation on it: {}: \"{value}\"", overrides::ANNOTATION));
            findings.push(finding.naming(&object));
        }
        tokens.push(Override { object, value });
    }
    let is_stopped = findings.iter().any(Finding::is_error);
    let summary = match in_turn {
        Some(in_turn) if is_stopped => {
            format!("the webhook would stop a sync of {title}; it admits the writes one at a time as {in_turn}")
        }
        Some(in_turn) if tokens.is_empty() => format!("the webhook admits the commit to {title}: {in_turn}"),
        Some(in_turn) => format!("the webhook admits the commit to {title} by its override tokens: {in_turn}"),
        None => format!("the webhook would stop the commit to {title}, in any order of its writes"),
    };
    let mut plan: Plan<FileFacts> = Plan::new(SUBJECT, summary, findings);
    (plan.facts.order, plan.facts.overrides) = (order.unwrap_or_default(), tokens);
    plan
}

pub(super) fn not_predicted(title: &str, reason: Finding) -> Plan<FileFacts> {
    Plan::unknown(SUBJECT, format!("the webhook's verdict on {title} was not predicted"), vec![reason])
}

fn object(sync: &Sync, change: usize) -> ObjectRef {
    match &sync.changes[change] {
        Change::ConfigMap(name, _) => Kind::CONFIG_MAP.within(&sync.guarded.namespace, name),
        Change::Deployment(_) => Kind::DEPLOYMENT.within(&sync.guarded.namespace, &sync.guarded.deployment),
    }
}
