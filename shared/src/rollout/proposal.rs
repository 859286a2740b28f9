//! What applying the user's manifests would make of one KCP.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Map, Value, json};

use super::{
    config::strip_empty_collections,
    fleet::{ControlPlane, Scope},
    objects::{Api, CLUSTER, KCP, Kcp, annotation},
    ownership::Owners,
    report::SUBJECT,
};
use crate::{
    object::{Input, Kind, ObjectRef},
    owner,
    plan::Plan,
    snapshot::{Selection, Snapshot},
};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// What a ClusterClass computes a KCP from, beside the Cluster.
const CLASS_KINDS: [Kind; 2] = [
    Kind::new("cluster.x-k8s.io/", "ClusterClass"),
    Kind::new("controlplane.cluster.x-k8s.io/", "KubeadmControlPlaneTemplate"),
];
/// The fields that decide a rollout, as v1beta1 and v1beta2 name them. The deadlines come first.
const RENAMED: [(&str, &str); 3] = [
    ("spec.rolloutAfter", "spec.rollout.after"),
    ("spec.rolloutBefore", "spec.rollout.before"),
    ("spec.rolloutStrategy", "spec.rollout.strategy"),
];

#[derive(Clone, Debug, Default)]
pub struct Proposal {
    pub edit: Option<Edit>,
    /// The Kubernetes version that a changed `spec.topology` asks for.
    pub topology_version: Option<String>,
    /// The Cluster, if its `spec.topology` changes.
    pub cluster: Option<Value>,
    /// An object whose change reaches the KCP only through a ClusterClass's patches.
    pub through_class: Option<String>,
    /// Why the manifests' KCP cannot be read.
    pub unreadable: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Edit {
    /// The KCP, in the manifest's API version.
    pub object: ObjectRef,
    /// The JSON merge patch that does what applying the manifest would do.
    pub patch: Value,
    /// The KCP after it: as computed here, until a dry run says better.
    pub result: Value,
    /// The KCP if the fields that the manifest leaves out stay, when nothing records whether they do.
    pub with_leftovers: Option<Value>,
    pub dry_run: DryRun,
    pub template_is_missing: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DryRun {
    NotTried,
    Admitted,
    /// With the server's reasons.
    Refused(Vec<String>),
    /// Why it could not be made.
    Unavailable(String),
}

impl Proposal {
    /// `None` if the `manifests` hold nothing that bears on this KCP.
    pub fn of(manifests: &Snapshot, control_plane: &ControlPlane, snapshot: &Snapshot) -> Option<Self> {
        let namespace = control_plane.namespace();
        let mut proposal = Self::default();
        let mut is_concerned = true;
        match manifests.raw(&KCP.within(namespace, &control_plane.reference.name)) {
            Input::Present(manifest) => match misplaced_field(manifest) {
                None => proposal.edit = Edit::of(manifest, manifests, control_plane, snapshot),
                cause => proposal.unreadable = cause,
            },
            Input::Unreadable(reason) => proposal.unreadable = Some(reason),
            _ => is_concerned = false,
        }

        let topology = control_plane.cluster.present().map(|cluster| &cluster["spec"]["topology"]);
        let proposed = control_plane.cluster_name.map(|name| CLUSTER.within(namespace, name));
        if let Some(cluster) = proposed.filter(|cluster| manifests.raw(cluster) != Input::NotSupplied) {
            is_concerned = true;
            let new = manifests.raw(&cluster).into_present().map(|cluster| &cluster["spec"]["topology"]);
            if new.is_none_or(Value::is_object) && new.zip(topology).is_none_or(|(new, old)| !is_alike(old, new)) {
                let changed = |version: &&Value| topology.is_none_or(|old| old["version"] != **version);
                let version = new.map(|new| &new["version"]).filter(changed).and_then(Value::as_str);
                proposal.topology_version = version.map(str::to_owned);
                proposal.cluster = manifests.raw(&cluster).into_present().cloned();
                proposal.through_class = Some(cluster.to_string());
            }
        }
        if topology.is_some_and(Value::is_object) || Kcp::is_topology_owned(control_plane.raw) {
            // The KCP's machine template is a copy of the class's, which is made anew when that one changes.
            let template = Kcp::template_of(control_plane.raw).ok().map(|template| template.any_version());
            let kinds = CLASS_KINDS.into_iter().chain(template);
            let classes = kinds.flat_map(|kind| manifests.raw_list(&Selection::all(kind)).into_present());
            let changed = classes.flatten().find_map(|manifest| {
                let stated = ObjectRef::of(manifest)?;
                let object = stated.kind.within(stated.namespace.as_deref().unwrap_or(namespace), &stated.name);
                snapshot.raw(&object).present().is_none_or(|live| live["spec"] != manifest["spec"]).then_some(object)
            });
            is_concerned |= changed.is_some();
            proposal.through_class = proposal.through_class.or(changed.map(|object| object.to_string()));
        }
        is_concerned.then_some(proposal)
    }
}

fn at<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(object, |value, name| &value[name])
}

/// Names a field that is spelt as in the other API version.
fn misplaced_field(manifest: &Value) -> Option<String> {
    let api = Api::of(manifest).ok()?;
    let mut spellings = RENAMED.into_iter().map(|(old, new)| api.pick((new, old), (old, new)));
    let (wrong, right) = spellings.find(|(wrong, _)| !at(manifest, wrong).is_null())?;
    Some(format!("{} has no field `{wrong}`: write `{right}`", api.pick("v1beta1", "v1beta2")))
}

/// The deadlines of a KCP, as a merge patch in the API version `api`.
fn deadlines(kcp: &Value, api: Api) -> Value {
    let mut patch = json!({});
    for &(old, new) in &RENAMED[..2] {
        if let Some(value) = [old, new].into_iter().map(|path| at(kcp, path)).find(|value| !value.is_null()) {
            let nested = api.pick(old, new).rsplit('.').fold(value.clone(), |inner, name| json!({ name: inner }));
            json_patch::merge(&mut patch, &nested);
        }
    }
    patch
}

fn stated(manifests: &Snapshot, kind: Kind) -> Vec<ObjectRef> {
    manifests.raw_list(&Selection::all(kind)).into_present().into_iter().flatten().filter_map(ObjectRef::of).collect()
}

/// Fills in what the manifests say of where to look. Returns whether that is in several namespaces.
pub fn narrow(scope: &mut Scope, manifests: &Snapshot) -> bool {
    let mut kcps = stated(manifests, KCP);
    let others = || [CLUSTER].into_iter().chain(CLASS_KINDS).flat_map(|kind| stated(manifests, kind));
    kcps.retain(|kcp| scope.name.as_ref().is_none_or(|name| *name == kcp.name));
    let objects =
        if scope.name.is_some() && !kcps.is_empty() { kcps.clone() } else { others().chain(kcps.clone()).collect() };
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
pub fn strangers(manifests: &Snapshot, found: &[ControlPlane], scope: &Scope, is_live: bool) -> Vec<Plan> {
    let found: HashSet<_> = (found.iter().map(|known| &known.reference))
        .flat_map(|known| [(&known.namespace, &known.name), (&None, &known.name)])
        .collect();
    let plan = |kcp: ObjectRef| match scope.namespace.as_ref().zip(kcp.namespace.as_ref()) {
        Some((searched, stated)) if searched != stated => {
            Plan::unknown(SUBJECT, format!("{kcp} was not planned: it is outside the namespace {searched}"), Vec::new())
        }
        _ if is_live => Plan::skipped(SUBJECT, format!("{kcp} does not exist yet, so it has no Machines"), Vec::new()),
        _ => Plan::unknown(SUBJECT, format!("{kcp} was not planned: it is not among the files of -f"), Vec::new()),
    };
    stated(manifests, KCP).into_iter().filter(|kcp| !found.contains(&(&kcp.namespace, &kcp.name))).map(plan).collect()
}

/// Whether two topologies are the same for the control plane.
fn is_alike(old: &Value, new: &Value) -> bool {
    let names = [old, new].into_iter().flat_map(Value::as_object).flat_map(Map::keys);
    names.filter(|name| *name != "workers").all(|name| old[name] == new[name])
}

impl Edit {
    fn of(manifest: &Value, manifests: &Snapshot, control_plane: &ControlPlane, snapshot: &Snapshot) -> Option<Self> {
        let namespace = control_plane.namespace();
        let object = ObjectRef { namespace: Some(namespace.to_owned()), ..ObjectRef::of(manifest)? };
        let same_version = |current: &&Value| current["apiVersion"] == manifest["apiVersion"];
        let current = Some(control_plane.raw).filter(same_version);
        let current = current.or_else(|| snapshot.raw(&object).into_present().filter(same_version));

        let mut patch = json!({ "metadata": {}, "spec": manifest["spec"] });
        for part in ["labels", "annotations"].into_iter().filter(|part| manifest["metadata"][part].is_object()) {
            patch["metadata"][part] = manifest["metadata"][part].clone();
        }
        let mut without_removals = None;
        match (current.and_then(last_applied).filter(|applied| same_version(&applied)), current) {
            // As `kubectl apply` does: what it set before and no longer states goes, and the rest stays.
            (Some(applied), _) => {
                remove_unstated(&mut patch["spec"], &applied["spec"]);
                for part in ["labels", "annotations"].into_iter().filter(|part| applied["metadata"][part].is_object()) {
                    remove_unstated(&mut patch["metadata"][part], &applied["metadata"][part]);
                }
            }
            (None, Some(current)) => match Owners::of_spec(current) {
                Some(owners) => owners.remove_unstated(&mut patch["spec"], &current["spec"]),
                // With no record of who set what, the manifest is taken for the whole spec.
                None => {
                    without_removals = Some(patch.clone());
                    let mut earlier = current["spec"].clone();
                    earlier.as_object_mut().map(|spec| spec.shift_remove("replicas"));
                    remove_unstated(&mut patch["spec"], &earlier);
                }
            },
            (None, None) => {
                without_removals = Api::of(manifest).ok().map(|api| {
                    let mut both = deadlines(control_plane.raw, api);
                    json_patch::merge(&mut both, &patch);
                    both
                });
            }
        }

        let patched = |patch: &Value| {
            let mut result = current.cloned().unwrap_or_else(|| {
                let earlier = control_plane.raw;
                let spec = json!({ "replicas": earlier["spec"]["replicas"] });
                json!({ "apiVersion": manifest["apiVersion"], "kind": earlier["kind"], "metadata": earlier["metadata"], "spec": spec })
            });
            json_patch::merge(&mut result, patch);
            if Api::of(&result) == Ok(Api::V1beta1) {
                strip_empty_collections(&mut result["spec"]);
            }
            result
        };
        let result = patched(&patch);
        let with_leftovers = without_removals.map(|patch| patched(&patch)).filter(|other| *other != result);
        let template_is_missing = Kcp::template_of(&result).is_ok_and(|template| {
            let template = template.any_version().within(namespace, template.name);
            manifests.raw(&template) == Input::NotSupplied && snapshot.raw(&template) == Input::Absent
        });
        Some(Self { object, patch, result, with_leftovers, dry_run: DryRun::NotTried, template_is_missing })
    }

    /// Takes the object that the server answered a dry run with.
    pub fn admitted(&mut self, result: Value) {
        (self.result, self.dry_run) = (result, DryRun::Admitted);
    }

    /// Takes the server's reasons for a refusal, without the values that they quote.
    pub fn refused(&mut self, message: &str) {
        self.dry_run = DryRun::Refused(without_values(message).lines().map(str::to_owned).collect());
    }
}

/// The manifest of the last client-side apply, unless that record may have outlived its use.
fn last_applied(kcp: &Value) -> Option<Value> {
    let mut managers = kcp["metadata"]["managedFields"].as_array().into_iter().flatten();
    let is_superseded = managers.any(|entry| entry["operation"] == "Apply" && entry["fieldsV1"]["f:spec"].is_object())
        || owner::of(kcp).is_some_and(|owner| owner.tool != "Argo CD");
    serde_json::from_str(annotation(kcp, LAST_APPLIED).filter(|_| !is_superseded)?).ok()
}

/// Adds a `null` to a merge patch for each field of `earlier` that it does not state.
fn remove_unstated(patch: &mut Value, earlier: &Value) {
    let Some(earlier) = earlier.as_object() else { return };
    if patch.is_null() {
        *patch = json!({});
    }
    let Some(patch) = patch.as_object_mut() else { return };
    for (name, earlier) in earlier {
        let stated = patch.entry(name).or_insert(Value::Null);
        if !stated.is_null() {
            remove_unstated(stated, earlier);
        }
    }
}

/// Kubernetes quotes what it refuses, as in `Invalid value: {…}: why`, which may be a whole file.
fn without_values(message: &str) -> String {
    const MARK: &str = " value: ";
    let (mut shown, mut rest) = (String::new(), message);
    while let Some((before, value)) = rest.split_once(MARK) {
        let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
        let end = value.bytes().position(|byte| {
            in_string ^= byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            match byte {
                _ if in_string => {}
                b'{' | b'[' | b'(' => depth += 1,
                b'}' | b']' | b')' => depth = depth.saturating_sub(1),
                _ => return byte == b':' && depth == 0,
            }
            false
        });
        shown.extend([before, " value"]);
        rest = end.map_or("", |end| &value[end..]);
    }
    shown + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_keeps_its_reason_and_loses_its_value() {
        for value in
            [r#"v1beta1.File{Path:"/a", Content:"s3cret: \"}\": x"}"#, r#""s3cret: x""#, r#"{"content":"s3cret"}"#]
        {
            let message = format!("spec.files[0]: Invalid value: {value}: only one of content or contentFrom");
            assert_eq!(without_values(&message), "spec.files[0]: Invalid value: only one of content or contentFrom");
        }
        assert_eq!(without_values(r#"Duplicate value: {"passwd":"s3cret"}"#), "Duplicate value");
    }
}
