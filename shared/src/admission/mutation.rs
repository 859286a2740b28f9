//! The two patches. Each rides along with a change of the pod template, and never causes one.

use json_patch::{Patch, PatchOperation, RemoveOperation};
use serde_json::{Value, json};

use super::{Judge, Outcome, Reliance, Revision, Verdict, Write, codes::OVERRIDE_SPENT, image_of};
use crate::{
    coredns::{TolerationChange, overrides, tolerations},
    kubeadm::taints::{CONTROL_PLANE, MASTER},
    kubernetes::{Deployment, Edit, LAST_APPLIED, metadata, owner, path},
};

impl Judge<'_> {
    /// Adds to `verdict` the removal of an override token that has had its turn. The token still counts
    /// for this write, on the old object. `objects` gives them whole, and is called only if there is a token.
    pub fn spending_the_token(
        &self,
        write: &Write<Deployment>,
        verdict: Verdict,
        objects: impl FnOnce() -> Option<Write<Value>>,
    ) -> Verdict {
        let Some(reliance) = self.token_is_spent(write, objects) else { return verdict };
        let (mut patch, mut changes) = match verdict.outcome {
            Outcome::Patched(patch, changes) => (patch, changes),
            _ => Default::default(),
        };
        let path = path!["metadata", "annotations", overrides::ANNOTATION];
        patch.0.push(PatchOperation::Remove(RemoveOperation { path }));
        changes
            .push(OVERRIDE_SPENT.info("removing the override token, which lasts for one change of the pod template"));
        Verdict { outcome: Outcome::Patched(patch, changes), reliance: verdict.reliance.max(reliance), ..verdict }
    }

    /// If it is, what that answer relies on.
    fn token_is_spent(
        &self,
        write: &Write<Deployment>,
        objects: impl FnOnce() -> Option<Write<Value>>,
    ) -> Option<Reliance> {
        let (tokens, old, new) = (overrides::carried_by(&write.new.metadata)?, write.old.as_ref()?, &write.new);
        let whole = objects()?;
        if whole.old?["spec"]["template"] == whole.new["spec"]["template"] || token_may_be_in_a_manifest(&whole.new) {
            return None;
        }
        let is_for_this_write = match self.deployment(write).outcome {
            Outcome::Denied(_) => return None,
            Outcome::Overridden(denial) => overrides::lists(tokens, &denial.token),
            _ => overrides::lists(tokens, &overrides::token(image_of(old)?, image_of(new)?, [])),
        };
        if overrides::carried_by(&old.metadata) == Some(tokens) {
            return Some(Reliance::None);
        }
        // The write brings the token: its own, or one that `kubectl rollout undo` found on a ReplicaSet.
        (!is_for_this_write).then_some(Reliance::Fresh)
    }

    /// `templates` gives the write's whole pod templates. It is called only if a patch is due.
    pub fn tolerations(&self, write: &Write<Deployment>, templates: impl FnOnce() -> Option<Write<Value>>) -> Verdict {
        let Write { old, new } = write;
        if !tolerations::are_managed(new, self.cluster.maker) || new.metadata.deletion_timestamp.is_some() {
            return Verdict::UNTOUCHED;
        }
        let (present, kubernetes) = (&new.pod().tolerations, self.cluster.kubernetes);
        let change = TolerationChange {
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
        if Revision::any_has(&self.cluster.revisions, &templates.new) {
            return Verdict::admit(Vec::new(), Reliance::Watched);
        }

        let pod = json!({ "tolerations": templates.new["spec"]["tolerations"] });
        let mut edit = Edit::of(&json!({ "spec": { "template": { "spec": pod } } }));
        let stored_suffice =
            old.as_ref().is_some_and(|old| tolerations::missing(&old.pod().tolerations, kubernetes).is_empty());
        let repeated = templates.old.filter(|old| stored_suffice && unmanaged(old) == unmanaged(&templates.new));
        let mut findings = change.findings();
        match repeated {
            // The same manifest, applied again, must come out as it did before, whatever has
            // happened to the Kubernetes version or the Nodes since.
            Some(old) if !change.add.is_empty() => {
                edit.set(&path!["spec", "template", "spec", "tolerations"], old["spec"]["tolerations"].clone());
                findings = TolerationChange { remove: Vec::new(), ..change }.findings();
            }
            _ => change.apply_to(&mut edit),
        }
        let patch = Patch(edit.finish().0.changes().cloned().collect());
        Verdict { outcome: Outcome::Patched(patch, findings), warnings: Vec::new(), reliance: Reliance::Fresh }
    }
}

/// Taking such a token off would be drift, and its owner would put it back.
fn token_may_be_in_a_manifest(deployment: &Value) -> bool {
    let applies_it = |entry: &Value| {
        let owned = &entry["fieldsV1"]["f:metadata"]["f:annotations"];
        entry["operation"] == "Apply" && owned.get(format!("f:{}", overrides::ANNOTATION)).is_some()
    };
    metadata::managers(deployment).iter().any(applies_it)
        || match deployment["metadata"]["annotations"][LAST_APPLIED].as_str() {
            Some(manifest) => manifest.contains(overrides::ANNOTATION),
            None => owner::of(deployment).is_some(),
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
