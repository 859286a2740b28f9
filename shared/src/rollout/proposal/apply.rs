//! What applying a manifest does to a stored KCP.

use serde_json::{Value, json};

use super::{DryRun, ownership::Owners};
use crate::{
    cluster_api::{Api, ControlPlane, Kcp, config::strip_empty_collections},
    kubernetes::{
        Input, LAST_APPLIED, ObjectRef, Snapshot,
        metadata::{annotation, managers},
        owner,
    },
};

/// The fields that make a rollout due, as v1beta1 and v1beta2 name them.
const DEADLINES: [(&str, &str); 2] =
    [("spec.rolloutAfter", "spec.rollout.after"), ("spec.rolloutBefore", "spec.rollout.before")];
const STRATEGY: (&str, &str) = ("spec.rolloutStrategy", "spec.rollout.strategy");
const METADATA: [&str; 2] = ["labels", "annotations"];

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

impl Edit {
    /// The error says why `manifest`, which is one of `manifests`, cannot be read.
    pub(super) fn of(
        manifest: &Value,
        manifests: &Snapshot,
        control_plane: &ControlPlane,
        snapshot: &Snapshot,
    ) -> Result<Self, String> {
        refuse_misplaced_field(manifest)?;
        let namespace = control_plane.namespace();
        let object =
            ObjectRef { namespace: Some(namespace.to_owned()), ..ObjectRef::of(manifest).ok_or("it has no name")? };
        let same_version = |current: &&Value| current["apiVersion"] == manifest["apiVersion"];
        let current = Some(control_plane.raw).filter(same_version);
        let current = current.or_else(|| snapshot.raw(&object).into_present().filter(same_version));

        let (patch, without_removals) = match current {
            Some(current) => patches(manifest, current),
            // Files hold the KCP in the other API version only. Of its spec, the deadlines may stay.
            None => {
                let mut with_deadlines = deadlines(control_plane.raw, Api::of(manifest)?);
                json_patch::merge(&mut with_deadlines, &stated_fields(manifest));
                (stated_fields(manifest), Some(with_deadlines))
            }
        };
        let patched = |patch: &Value| {
            let mut result = current.cloned().unwrap_or_else(|| emptied(control_plane.raw, &manifest["apiVersion"]));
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
        Ok(Self { object, patch, result, with_leftovers, dry_run: DryRun::NotTried, template_is_missing })
    }
}

/// A merge patch that sets what the manifest states, and removes nothing.
fn stated_fields(manifest: &Value) -> Value {
    let mut patch = json!({ "metadata": {}, "spec": manifest["spec"] });
    for part in METADATA.into_iter().filter(|part| manifest["metadata"][part].is_object()) {
        patch["metadata"][part] = manifest["metadata"][part].clone();
    }
    patch
}

/// The merge patch that applies `manifest` to `current`. If its removals are a guess, also the one without them.
fn patches(manifest: &Value, current: &Value) -> (Value, Option<Value>) {
    let mut patch = stated_fields(manifest);
    if let Some(applied) = last_applied(current).filter(|applied| applied["apiVersion"] == manifest["apiVersion"]) {
        // As `kubectl apply` does: what it set before and no longer states goes, and the rest stays.
        remove_unstated(&mut patch["spec"], &applied["spec"]);
        for part in METADATA.into_iter().filter(|part| applied["metadata"][part].is_object()) {
            remove_unstated(&mut patch["metadata"][part], &applied["metadata"][part]);
        }
        (patch, None)
    } else if let Some(owners) = Owners::of_spec(current) {
        owners.remove_unstated(&mut patch["spec"], &current["spec"]);
        (patch, None)
    } else {
        // With no record of who set what, the manifest is taken for the whole spec.
        let mut earlier = current["spec"].clone();
        if let Some(spec) = earlier.as_object_mut() {
            spec.shift_remove("replicas");
        }
        remove_unstated(&mut patch["spec"], &earlier);
        (patch, Some(stated_fields(manifest)))
    }
}

/// The KCP in another API version, with only its replicas for a spec.
fn emptied(kcp: &Value, api_version: &Value) -> Value {
    let spec = json!({ "replicas": kcp["spec"]["replicas"] });
    json!({ "apiVersion": api_version, "kind": kcp["kind"], "metadata": kcp["metadata"], "spec": spec })
}

fn at<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(object, |value, name| &value[name])
}

/// The error names a field that is spelt as in the other API version.
fn refuse_misplaced_field(manifest: &Value) -> Result<(), String> {
    let Ok(api) = Api::of(manifest) else { return Ok(()) };
    let mut spellings = DEADLINES.into_iter().chain([STRATEGY]).map(|(old, new)| api.pick((new, old), (old, new)));
    let Some((wrong, right)) = spellings.find(|(wrong, _)| !at(manifest, wrong).is_null()) else { return Ok(()) };
    Err(format!("{} has no field `{wrong}`: write `{right}`", api.pick("v1beta1", "v1beta2")))
}

/// The deadlines of a KCP, as a merge patch in the API version `api`.
fn deadlines(kcp: &Value, api: Api) -> Value {
    let mut patch = json!({});
    for (old, new) in DEADLINES {
        if let Some(value) = [old, new].into_iter().map(|path| at(kcp, path)).find(|value| !value.is_null()) {
            let nested = api.pick(old, new).rsplit('.').fold(value.clone(), |inner, name| json!({ name: inner }));
            json_patch::merge(&mut patch, &nested);
        }
    }
    patch
}

/// The manifest of the last client-side apply, unless that record may have outlived its use.
fn last_applied(kcp: &Value) -> Option<Value> {
    let is_superseded =
        managers(kcp).iter().any(|entry| entry["operation"] == "Apply" && entry["fieldsV1"]["f:spec"].is_object())
            || owner::of(kcp).is_some_and(|owner| owner.tool != owner::ARGO_CD);
    if is_superseded { None } else { serde_json::from_str(annotation(kcp, LAST_APPLIED)?).ok() }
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
