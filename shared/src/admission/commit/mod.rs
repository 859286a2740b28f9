//! Predicts the webhook's verdict on a commit, from the files before it and after it.

mod advice;
mod sync;

use std::{collections::BTreeSet, sync::Arc};

use self::sync::{Change, Sync};
use super::{ClusterState, Guarded, codes::COMMIT_NOT_PREDICTED};
use crate::{
    coredns::{
        codes::NOT_MOUNTED,
        files::{
            ClusterDns, FileFacts, Inventory,
            pairing::{Predecessor, predecessors},
        },
    },
    kubernetes::{ConfigMap, Input, Kind},
    plan::Plan,
};

pub const SUBJECT: &str = "commit";

/// A plan for each Deployment of the cluster's DNS.
pub fn predict(old: &Inventory, new: &Inventory) -> Vec<Plan<FileFacts>> {
    let (before, after) = (old.cluster_dns(), new.cluster_dns());
    if after.is_empty() {
        // Only ConfigMaps were given, so the Deployments stay as they are.
        let plans = before.iter().map(|kept| plan(kept, kept, |name| new.only_config_map(kept, name)));
        return plans.collect();
    }
    let seats = |all: &[ClusterDns]| all.iter().map(ClusterDns::seat).collect::<Vec<_>>();
    let pairs = after.iter().zip(predecessors(&seats(&before), &seats(&after)));
    let plans = pairs.map(|(next, predecessor)| match predecessor {
        Predecessor::At(indices) => plan(&before[indices[0]], next, |name| next.config_map(name)),
        Predecessor::None => {
            let summary = format!("{} is not in --base; the webhook admits creating it", next.title());
            in_file_of(next, Plan::new(SUBJECT, summary, Vec::new()))
        }
        Predecessor::Ambiguous => {
            let reason = COMMIT_NOT_PREDICTED.error("several files of --base hold a Deployment of that name");
            in_file_of(
                next,
                advice::not_predicted(&next.title(), reason.with_fix("give only the one that this replaces")),
            )
        }
    });
    plans.collect()
}

fn in_file_of(deployment: &ClusterDns, mut plan: Plan<FileFacts>) -> Plan<FileFacts> {
    plan.facts.file = Some(deployment.file().to_owned());
    plan
}

/// `committed` finds a ConfigMap among the new files.
fn plan<'a>(old: &ClusterDns, new: &ClusterDns, committed: impl Fn(&str) -> Option<&'a ConfigMap>) -> Plan<FileFacts> {
    let (from, to) = (old.deployment(), new.deployment());
    let names: BTreeSet<_> = from.pod().config_map_names().chain(to.pod().config_map_names()).collect();
    let required = to.pod().volumes.iter().flat_map(|volume| volume.config_maps()).filter(|source| !source.optional);
    let required: BTreeSet<_> = required.map(|source| source.name.as_str()).collect();
    let guarded = Guarded {
        namespace: new.namespace().to_owned(),
        deployment: new.name().to_owned(),
        config_maps: names.iter().map(|&name| name.to_owned()).collect(),
    };
    let mut before = ClusterState::unknown(&guarded, "it is not among the files");
    before.kubernetes = new.request().kubernetes;
    before.network = new.network().clone();
    before.deployment = Input::Present(Arc::new(from.clone()));

    let (mut changes, mut findings) = (Vec::new(), Vec::new());
    for name in names {
        let (stored, committed) = (old.config_map(name), committed(name));
        if stored.is_some() || committed.is_some() {
            let known = stored.cloned().map(Arc::new).map_or(Input::Absent, Input::Present);
            before.config_maps.insert(name.to_owned(), known);
        }
        match committed {
            Some(next) if stored != committed => {
                changes.push(Change::ConfigMap(name.to_owned(), Arc::new(next.clone())))
            }
            None if stored.is_some() && required.contains(name) && !std::ptr::eq(old, new) => {
                let object = Kind::CONFIG_MAP.within(&guarded.namespace, name);
                let message =
                    format!("{object} is still mounted, and no longer in the files: a sync that prunes deletes it");
                findings.push(NOT_MOUNTED.warning(message).with_fix("keep it, or take out its volume").naming(&object));
            }
            _ => {}
        }
    }
    if from != to {
        changes.push(Change::Deployment(Arc::new(to.clone())));
    }
    in_file_of(new, advice::plan(&Sync { request: new.request(), guarded, before, changes }, &new.title(), findings))
}
