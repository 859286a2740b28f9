//! How each write of an upgrade is taken back, so that the old controller can run again.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::authorship;
use crate::{
    clusterctl::{components, placeholders},
    kubernetes::{ObjectRef, definitions, items, metadata, text},
    plan::{Action, Disclosure, Step, Undo},
};

/// What the cluster held is never printed, but the server may quote it.
fn restoring(description: String, reference: &ObjectRef, action: Action, manifest: &Value) -> Undo {
    let hides = placeholders::withheld(manifest, &json!([reference, manifest["metadata"]["labels"]]));
    Undo::By(Box::new(Step { disclosure: Disclosure::Secret, hides, ..Step::new(description, reference, action) }))
}

/// `before` is the manifest with the live values of the fields that differ.
pub(crate) fn of_update(reference: &ObjectRef, before: &Value, live: &Value) -> Undo {
    let uid = metadata::uid(live);
    let apply = Action::Apply { manifest: before.clone(), uid, takes_over: authorship::installers(live) };
    restoring(format!("restore {reference}"), reference, apply, before)
}

pub(crate) fn of_delete(reference: &ObjectRef, live: &Value) -> Undo {
    let mut manifest = live.clone();
    components::tidy(&mut manifest);
    restoring(format!("create {reference} again"), reference, Action::Create { manifest: manifest.clone() }, &manifest)
}

pub(crate) fn of_create(reference: &ObjectRef) -> Undo {
    if super::live::NEVER_PRUNED.contains(&&*reference.kind.kind) {
        return Undo::Needless;
    }
    let delete = Action::Delete { uid: None, resource_version: None };
    Undo::By(Box::new(Step::new(format!("delete {reference}"), reference, delete)))
}

/// A definition is never taken back, since the old schema would drop what was stored meanwhile. The old
/// controller can work with the new one only if it serves, stores and converts as before.
pub(crate) fn of_definition(new: &Value, live: &Value) -> Undo {
    fn served(crd: &Value) -> BTreeSet<&str> {
        items(&crd["spec"]["versions"]).iter().filter(|it| it["served"] == true).map(|it| text(&it["name"])).collect()
    }
    let converter = |crd: &Value| crd.pointer("/spec/conversion/webhook/clientConfig/service/name").cloned();
    let is_alike = served(new) == served(live)
        && definitions::storage_version(new) == definitions::storage_version(live)
        && converter(new) == converter(live);
    if is_alike { Undo::Needless } else { Undo::Impossible }
}
