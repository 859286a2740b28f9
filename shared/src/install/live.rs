//! Reads what a cluster has of a release.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;
use serde_json::Value;

use super::{authorship, codes};
use crate::{
    clusterctl::{Component, Components, Halt, Package},
    kubernetes::{Identity, Input, Kind, ObjectRef, Selection, Snapshot, definitions, metadata},
    plan::Finding,
};

/// The kinds that an older release may have had, beside those of the new one. Kinds that inherit
/// labels from their parents, such as Endpoints, must not be here.
const PRUNED: &[(&str, &str)] = &[
    ("v1", "ConfigMap Secret Service ServiceAccount"),
    ("apps/v1", "DaemonSet Deployment StatefulSet"),
    ("batch/v1", "CronJob Job"),
    ("policy/v1", "PodDisruptionBudget"),
    ("networking.k8s.io/v1", "NetworkPolicy"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration ValidatingWebhookConfiguration"),
    ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"),
    ("apiregistration.k8s.io/v1", "APIService"),
    ("cert-manager.io/v1", "Certificate Issuer"),
    ("monitoring.coreos.com/v1", "PodMonitor ServiceMonitor"),
];

/// Deleting these would delete users' data with them.
pub(super) const NEVER_PRUNED: [&str; 4] =
    ["CustomResourceDefinition", "Namespace", "PersistentVolume", "PersistentVolumeClaim"];

/// An input that a plan cannot do without. Files are taken to hold the whole cluster.
fn require<T>(snapshot: &Snapshot, input: Input<T>, what: impl std::fmt::Display) -> Result<Option<T>, Halt> {
    match input.gap(what) {
        _ if matches!(input, Input::NotSupplied) && snapshot.is_live() => Err(Halt::Pending),
        _ if matches!(input, Input::NotSupplied) => Ok(None),
        Some(gap) => Err(codes::NOT_CHECKED.error(gap.reason).with_fix(gap.remedy).into()),
        None => Ok(input.into_present()),
    }
}

pub(crate) fn get<'a>(snapshot: &'a Snapshot, object: &ObjectRef) -> Result<Option<&'a Value>, Halt> {
    require(snapshot, snapshot.raw(object), object)
}

pub(crate) fn list<'a>(snapshot: &'a Snapshot, selection: &Selection) -> Result<Vec<&'a Value>, Halt> {
    require(snapshot, snapshot.raw_list(selection), selection).map(Option::unwrap_or_default)
}

/// Like `collect`, but it goes on after the first that is pending, so that all are asked for at once.
pub(crate) fn all<T>(results: impl IntoIterator<Item = Result<T, Halt>>) -> Result<Vec<T>, Halt> {
    results.into_iter().collect::<Vec<_>>().into_iter().collect()
}

/// The live object for each of the components, in their order. Where the objects of a package are
/// `listed` anyway, to find those to prune, only what the lists lack is read by name.
pub(crate) fn counterparts<'a>(
    snapshot: &'a Snapshot,
    components: &Components,
    listed: Option<&Package>,
) -> Result<Vec<Option<&'a Value>>, Halt> {
    let selections = listed.map(|package| selections(package, components)).unwrap_or_default();
    all(components.objects.iter().map(|Component { reference, .. }| {
        let selection = selections.iter().find(|it| it.kind == reference.kind && it.namespace == reference.namespace);
        let siblings = selection.map(|selection| Halt::optional(list(snapshot, selection))).transpose()?;
        match siblings.into_iter().flatten().flatten().find(|live| metadata::name(live) == reference.name) {
            None => get(snapshot, reference),
            found => Ok(found),
        }
    }))
}

pub(crate) fn labelled(kind: Kind, package: &Package) -> Selection {
    // cert-manager's label alone decides for clusterctl. Users put a provider's on their own objects.
    let labels = package.labels().into_iter().skip(usize::from(*package == Package::CertManager));
    labels.fold(Selection::all(kind), |selection, (key, value)| selection.labelled(key, Some(&value)))
}

/// The objects that an earlier release brought and this one lacks. Users copy labels to objects of
/// their own, so `was_released` has to vouch for each; where it cannot tell, the field managers do. Those
/// that Helm or a GitOps tool owns count only `for_owner`, in a plan that is for that tool to carry out.
pub(crate) fn retired<'a>(
    snapshot: &'a Snapshot,
    package: &Package,
    components: &Components,
    for_owner: bool,
    was_released: impl Fn(&ObjectRef, &Value) -> Result<Option<bool>, Halt>,
    findings: &mut Vec<Finding>,
) -> Result<Vec<(ObjectRef, &'a Value)>, Halt> {
    let mut retired = Vec::new();
    for (reference, live) in surplus(snapshot, package, components, findings)? {
        if !for_owner && crate::kubernetes::owner::of(live).is_some() {
            continue;
        } else if was_released(&reference, live)?.unwrap_or_else(|| authorship::has_known_installer(live)) {
            retired.push((reference, live));
        } else {
            let message =
                format!("{reference} has the labels of {package}, but is not known to be part of it, so it stays");
            let fix = "remove those labels if it is yours, or delete it if it is left over";
            findings.push(codes::NOT_PRUNED.warning(message).with_fix(fix).naming(&reference));
        }
    }
    Ok(retired)
}

/// The lists that hold every object of the package that may be pruned.
fn selections(package: &Package, components: &Components) -> Vec<Selection> {
    let references = components.objects.iter().map(|component| &component.reference);
    let mut namespaces: BTreeSet<_> = references.clone().filter_map(|object| object.namespace.as_deref()).collect();
    if *package == Package::CertManager {
        namespaces.extend(["cert-manager", "kube-system"]);
    }
    // Objects of the release's own kinds are its users' data, whatever their labels.
    let own_groups = components.defined_groups();
    let usual = PRUNED.iter().flat_map(|(api, kinds)| kinds.split(' ').map(|kind| Kind::new(api, kind)));
    let kinds = references.map(|object| object.kind.clone()).chain(usual);
    let prunable = kinds.filter(|kind| !NEVER_PRUNED.contains(&&*kind.kind) && !own_groups.contains(kind.group()));
    let selections = prunable.unique_by(|kind| Identity::of(&kind.named(""))).flat_map(|kind| {
        let everywhere = labelled(kind, package);
        if definitions::is_cluster_scoped(&everywhere.kind.kind) {
            return vec![everywhere];
        }
        namespaces.iter().map(|&namespace| everywhere.clone().within(namespace)).collect()
    });
    selections.collect()
}

/// The objects that carry the package's labels, but are not among its components.
pub(crate) fn surplus<'a>(
    snapshot: &'a Snapshot,
    package: &Package,
    components: &Components,
    findings: &mut Vec<Finding>,
) -> Result<Vec<(ObjectRef, &'a Value)>, Halt> {
    let mut unread = BTreeSet::new();
    let lists = all(selections(package, components).iter().map(|selection| {
        let list = Halt::optional(list(snapshot, selection))?;
        unread.extend(list.is_none().then(|| format!("{}s", selection.kind.kind)));
        Ok(list.unwrap_or_default())
    }))?;
    if !unread.is_empty() {
        let kinds = unread.iter().join(", ");
        let message = format!("{kinds} cannot be listed, so any that {package} no longer has will stay");
        findings.push(codes::NOT_CHECKED.warning(message).with_fix("get permission to list them"));
    }
    let mut known: HashSet<_> = components.objects.iter().map(|it| Identity::of(&it.reference)).collect();
    let objects = lists.into_iter().flatten().filter_map(|live| Some((ObjectRef::of(live)?, live)));
    // A controller's children inherit labels, and go when their parent does.
    let goes_by_itself = |live: &Value| metadata::owners(live).next().is_some() || metadata::is_deleting(live);
    Ok(objects.filter(|(reference, live)| !goes_by_itself(live) && known.insert(Identity::of(reference))).collect())
}
