//! The toleration patch. It rides along with a change of the pod template and never causes one.

use json_patch::Patch;
use serde_json::{Value, json};

use super::{Judge, Outcome, Reliance, Verdict, Write};
use crate::{
    coredns::{
        tolerations::{self, CONTROL_PLANE, Change, MASTER},
        views::Deployment,
    },
    patch::Edit,
    path,
};

impl Judge<'_> {
    /// `templates` gives the write's whole pod templates. It is called only if a patch is due.
    pub fn tolerations(&self, write: &Write<Deployment>, templates: impl FnOnce() -> Option<Write<Value>>) -> Verdict {
        let Write { old, new } = write;
        let opted_out = new.metadata.annotations.get(tolerations::ANNOTATION).is_some_and(|value| value == "false");
        if opted_out || new.metadata.deletion_timestamp.is_some() {
            return Verdict::UNTOUCHED;
        }
        let (present, kubernetes) = (&new.pod().tolerations, self.cluster.kubernetes);
        let change = Change {
            add: tolerations::missing(present, kubernetes),
            remove: tolerations::obsolete(present, kubernetes, || {
                let [new, old] = self.cluster.master_taint_in_use;
                Some(new? | old?)
            }),
        };
        let Some(templates) = (!change.is_empty()).then(templates).flatten() else { return Verdict::UNTOUCHED };
        if templates.old.as_ref() == Some(&templates.new) {
            return Verdict::UNTOUCHED;
        }
        // Patching an undo would make a new ReplicaSet instead of bringing the old one back.
        if self.cluster.revisions.iter().any(|revision| revision.template == templates.new) {
            return Verdict::admit(Vec::new(), Reliance::Watched);
        }

        let mut edit = Edit::of(&json!({ "spec": { "template": templates.new } }));
        let stored_suffice =
            old.as_ref().is_some_and(|old| tolerations::missing(&old.pod().tolerations, kubernetes).is_empty());
        let repeated = templates.old.filter(|old| stored_suffice && unmanaged(old) == unmanaged(&templates.new));
        let mut findings = change.findings();
        match repeated {
            // The same manifest, applied again, must come out as it did before, whatever has
            // happened to the Kubernetes version or the Nodes since.
            Some(old) if !change.add.is_empty() => {
                edit.set(&path!["spec", "template", "spec", "tolerations"], old["spec"]["tolerations"].clone());
                findings = Change { remove: Vec::new(), ..change }.findings();
            }
            _ => change.apply_to(&mut edit),
        }
        let patch = Patch(edit.finish().0.changes().cloned().collect());
        Verdict { outcome: Outcome::Patched(patch, findings), warnings: Vec::new(), reliance: Reliance::Fresh }
    }
}

/// The template without the tolerations that the patch may add or remove.
fn unmanaged(template: &Value) -> Value {
    let mut template = template.clone();
    if let Some(pod) = template.get_mut("spec").and_then(Value::as_object_mut) {
        let all = pod.get("tolerations").and_then(Value::as_array).into_iter().flatten();
        let managed = [CONTROL_PLANE, MASTER].map(|key| json!({ "key": key, "effect": "NoSchedule" }));
        let others = all.filter(|toleration| !managed.contains(toleration)).cloned().collect();
        pod.insert("tolerations".to_owned(), others);
    }
    template
}
