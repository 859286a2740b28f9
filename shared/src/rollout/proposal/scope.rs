//! Which KCPs the user's manifests are about.

use std::collections::BTreeSet;

use super::CLASS_KINDS;
use crate::{
    cluster_api::{CLUSTER, KCP, Scope},
    kubernetes::{Kind, ObjectRef, Selection, Snapshot},
};

pub(crate) fn stated(manifests: &Snapshot, kind: Kind) -> Vec<ObjectRef> {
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
