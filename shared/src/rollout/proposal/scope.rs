//! Which KCPs the user's manifests are about.

use std::collections::{BTreeSet, HashSet};

use super::CLASS_KINDS;
use crate::{
    cluster_api::{CLUSTER, ControlPlane, KCP, Scope},
    kubernetes::{Kind, ObjectRef, Selection, Snapshot},
    plan::Plan,
    rollout::{SUBJECT, facts::RolloutFacts},
};

fn stated(manifests: &Snapshot, kind: Kind) -> Vec<ObjectRef> {
    manifests.raw_list(&Selection::all(kind)).into_present().into_iter().flatten().filter_map(ObjectRef::of).collect()
}

/// Fills in what the manifests say of where to look. Returns whether that is in several namespaces.
pub fn narrow(scope: &mut Scope, manifests: &Snapshot) -> bool {
    let mut kcps = stated(manifests, KCP);
    let others = || [CLUSTER].into_iter().chain(CLASS_KINDS).flat_map(|kind| stated(manifests, kind));
    kcps.retain(|kcp| scope.name.as_ref().is_none_or(|name| *name == kcp.name));
    let is_named = scope.name.is_some() && !kcps.is_empty();
    let objects = if is_named { kcps.clone() } else { others().chain(kcps.clone()).collect() };
    if let ([only], 1) = (kcps.as_slice(), objects.len()) {
        scope.name = Some(only.name.clone());
    }
    if scope.namespace.is_some() {
        return false;
    }
    let mut namespaces: BTreeSet<_> = objects.into_iter().filter_map(|object| object.namespace).collect();
    scope.namespace = namespaces.pop_first();
    !namespaces.is_empty()
}

/// A plan for each KCP of the manifests that is not among those `found`.
pub fn not_found(
    manifests: &Snapshot,
    found: &[ControlPlane],
    scope: &Scope,
    is_live: bool,
) -> Vec<Plan<RolloutFacts>> {
    let found = found.iter().map(|known| &known.reference);
    let found: HashSet<_> = found.flat_map(|known| [(&known.namespace, &known.name), (&None, &known.name)]).collect();
    let plan = |kcp: ObjectRef| match scope.namespace.as_ref().zip(kcp.namespace.as_ref()) {
        Some((searched, stated)) if searched != stated => {
            Plan::unknown(SUBJECT, format!("{kcp} was not planned: it is outside the namespace {searched}"), Vec::new())
        }
        _ if is_live => Plan::skipped(SUBJECT, format!("{kcp} does not exist yet, so it has no Machines"), Vec::new()),
        _ => Plan::unknown(SUBJECT, format!("{kcp} was not planned: it is not among the files of -f"), Vec::new()),
    };
    stated(manifests, KCP).into_iter().filter(|kcp| !found.contains(&(&kcp.namespace, &kcp.name))).map(plan).collect()
}
