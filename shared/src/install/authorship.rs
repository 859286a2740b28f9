//! Reads `managedFields`, to tell what an installer wrote from what others added.
//!
//! A server-side apply removes only the fields that the same manager applied before. clusterctl
//! creates and patches under its own name, so its fields are taken over first.

use itertools::Itertools;
use serde_json::{Map, Value};

use crate::{
    clusterctl::LABEL,
    kubernetes::{
        FIELD_MANAGER, FieldPath, Segment,
        compare::{self, Verdict},
        managed_fields::{children, entries},
        text,
    },
};

const INSTALLERS: [&str; 2] = [FIELD_MANAGER, "clusterctl"];

/// Whether clusterctl or this program wrote the object, which labels alone do not show.
pub(crate) fn has_known_installer(live: &Value) -> bool {
    entries(live).any(|entry| INSTALLERS.contains(&text(&entry["manager"])))
}

/// Programs that embed clusterctl write under their own names, so whoever set its label counts too.
pub(super) fn is_installer(entry: &Value) -> bool {
    let manager = text(&entry["manager"]);
    let set_the_label = entry["fieldsV1"]["f:metadata"]["f:labels"].get(format!("f:{LABEL}")).is_some();
    INSTALLERS.contains(&manager) || set_the_label && manager != "kubectl-label"
}

/// The managers that installed `live`, this program among them.
pub(crate) fn installers(live: &Value) -> Vec<String> {
    let others = entries(live).filter(|entry| is_installer(entry)).map(|entry| text(&entry["manager"]));
    others.chain([FIELD_MANAGER]).sorted().dedup().map(str::to_owned).collect()
}

/// Who, other than an installer, last set the field.
pub(crate) fn editor<'a>(live: &'a Value, path: &FieldPath) -> Option<&'a str> {
    fn owns(fields: &Value, path: &[Segment]) -> bool {
        let Some((first, rest)) = path.split_first() else { return true };
        children(fields).any(|(segment, inner)| {
            segment == *first && (inner.as_object().is_some_and(Map::is_empty) || owns(inner, rest))
        })
    }
    let entry = entries(live).find(|entry| !is_installer(entry) && owns(&entry["fieldsV1"], &path.0))?;
    entry["manager"].as_str()
}

/// The fields that an installer wrote and `manifest` no longer has.
pub(crate) fn dropped(manifest: &Value, live: &Value) -> Vec<FieldPath> {
    lacking(manifest, live, entries(live).filter(|entry| is_installer(entry)))
}

/// The fields that others added and `manifest` lacks, each with its writer.
pub(crate) fn foreign<'a>(manifest: &Value, live: &'a Value) -> Vec<(FieldPath, &'a str)> {
    let others = entries(live).filter(|entry| !is_installer(entry) && entry["manager"] != "kube-controller-manager");
    let fields = others.flat_map(|entry| {
        lacking(manifest, live, [entry].into_iter()).into_iter().map(move |path| (path, text(&entry["manager"])))
    });
    fields.filter(|(path, _)| !is_bookkeeping(path)).collect()
}

/// Whether the field is a note that Kubernetes, kubectl or this program keeps for itself.
pub(crate) fn is_bookkeeping(path: &FieldPath) -> bool {
    let prefixes = ["kubectl.kubernetes.io/", "deployment.kubernetes.io/", "kubectl-kcp/"];
    prefixes.iter().any(|prefix| path.field().starts_with(prefix))
}

fn lacking<'a>(manifest: &Value, live: &Value, entries: impl Iterator<Item = &'a Value>) -> Vec<FieldPath> {
    fn visit(fields: &Value, wanted: &Value, live: &Value, path: &mut Vec<Segment>, found: &mut Vec<FieldPath>) {
        for (segment, inner) in children(fields) {
            let (name, wanted, live) = (segment.field(), segment.find(wanted), segment.find(live));
            let is_leaf = children(inner).next().is_none();
            if wanted.is_null() && compare::is_default(name, live) {
                continue;
            }
            // A map that is owned whole, such as a selector, may have lost a key.
            let shrank = is_leaf
                && live.is_object()
                && (compare::has_extra(wanted, live) || compare::whole(name, wanted, live) == Verdict::Doubtful);
            let is_gone = wanted.is_null() && (is_leaf || !matches!(name, "metadata" | "labels" | "annotations"));
            path.push(segment);
            let here = FieldPath(path.clone());
            if !is_gone && !shrank {
                visit(inner, wanted, live, path, found);
            } else if !found.contains(&here) {
                found.push(here);
            }
            path.pop();
        }
    }
    let mut found = Vec::new();
    for entry in entries {
        visit(&entry["fieldsV1"], manifest, live, &mut Vec::new(), &mut found);
    }
    found.retain(|path| !path.starts_with(&["status"]));
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kubernetes::managed_fields::take_over;

    fn live() -> Value {
        json!({
            "metadata": {"labels": {LABEL: "", "old": "x", "team": "dns"}, "managedFields": [
                {"manager": "embedder", "operation": "Update", "fieldsV1": {
                    "f:metadata": {"f:labels": {".": {}, format!("f:{LABEL}"): {}, "f:old": {}}},
                    "f:spec": {"f:selector": {}, "f:sessionAffinity": {}, "f:ports": {
                        r#"k:{"port":1,"protocol":"TCP"}"#: {".": {}, "f:port": {}, "f:protocol": {}},
                        r#"k:{"port":2,"protocol":"TCP"}"#: {".": {}, "f:port": {}, "f:protocol": {}}}}}},
                {"manager": "kubectl-edit", "operation": "Update", "fieldsV1": {"f:metadata": {"f:labels": {"f:team": {}}}}},
            ]},
            "spec": {"selector": {"a": "1", "b": "2"}, "sessionAffinity": "None",
                "ports": [{"port": 1, "protocol": "TCP"}, {"port": 2, "protocol": "TCP"}]},
        })
    }

    #[test]
    fn only_the_installers_own_fields_are_dropped() {
        let manifest =
            json!({"metadata": {"labels": {LABEL: ""}}, "spec": {"selector": {"a": "3"}, "ports": [{"port": 1}]}});
        let dropped: Vec<_> = dropped(&manifest, &live()).iter().map(ToString::to_string).collect();
        assert_eq!(dropped, ["metadata.labels.old", "spec.selector", "spec.ports[2]"]);
    }

    #[test]
    fn taking_over_leaves_other_managers_alone_and_happens_once() {
        let mut live = live();
        let managers = installers(&live);
        let before = live["metadata"]["managedFields"].clone();
        let after = take_over(&live, &managers).unwrap();
        assert_eq!(after[0], before[1]);
        assert_eq!(
            after[1],
            json!({"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": before[0]["fieldsV1"]})
        );
        live["metadata"]["managedFields"] = after;
        assert_eq!(take_over(&live, &managers), None);
    }
}
