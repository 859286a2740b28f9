//! Points a binding at another role. `roleRef` is immutable, so that takes a delete and a create.
//!
//! A copy of the new binding stands in meanwhile. It keeps the rights in force, and keeps the
//! subjects, labels and annotations in the cluster for the next run if this one is killed.

use serde_json::{Value, json};

use super::{
    grants::{Grant, manifest},
    state::State,
};
use crate::{
    kubernetes::{ClusterRoleBinding as Binding, Edit, Gap, Object, ObjectRef, path},
    plan::Step,
};

pub(crate) fn stand_in(grant: &Grant) -> ObjectRef {
    ObjectRef { name: format!("kubectl-kcp:{}", grant.name), ..grant.binding() }
}

fn like(model: &Value, reference: &ObjectRef, grant: &Grant) -> Value {
    let kept = ["labels", "annotations", "ownerReferences"].map(|key| (key, model["metadata"][key].clone()));
    let content =
        json!({"metadata": Value::from_iter(kept), "roleRef": grant.role_ref(), "subjects": model["subjects"]});
    manifest(reference, content)
}

/// Empty unless the binding refers to `old_role`, or an earlier replacement was cut short.
pub(crate) fn steps(state: &State, grant: &Grant, old_role: &str) -> Result<Vec<Step>, Gap> {
    let (reference, spare) = (grant.binding(), stand_in(grant));
    let (binding, left) = (state.get::<Binding>(&reference), state.get::<Binding>(&spare));
    // Files seldom hold a stand-in, and say nothing by lacking it.
    let (binding, left) = (binding?, left.or_else(|gap| if state.snapshot.is_live() { Err(gap) } else { Ok(None) })?);
    let own = |step: Step| Step { bookkeeping: true, ..step };
    let create = |model: &Value| {
        let description = format!("Grant {}, with the same subjects as before", grant.rights);
        Step::create(description, &reference, like(model, &reference, grant))
    };
    let remove = |copy: &Value| own(Step::delete("Delete the stand-in", &spare, copy));

    Ok(match (binding, left) {
        (Some(old), left) if old.view.role_ref.name == old_role => {
            let copy = like(old.raw, &spare, grant);
            let stale = left.map(|left| remove(left.raw));
            let replacement = [
                own(Step::create(format!("Grant {}, through a stand-in for now", grant.rights), &spare, copy.clone())),
                Step::delete("Delete the binding to the old role", &reference, old.raw),
                create(old.raw),
                remove(&copy),
            ];
            stale.into_iter().chain(replacement).collect()
        }
        (_, None) => Vec::new(),
        (None, Some(left)) => vec![create(left.raw), remove(left.raw)],
        (Some(new), Some(left)) => restore_subjects(&new, &left).into_iter().chain([remove(left.raw)]).collect(),
    })
}

/// kubeadm may have recreated the binding since the kill, with only its own subjects.
fn restore_subjects(binding: &Object<Binding>, left: &Object<Binding>) -> Option<Step> {
    let mut edit = Edit::of(binding.raw);
    for (index, subject) in left.view.subjects.iter().enumerate() {
        if binding.view.role_ref == left.view.role_ref && !binding.view.subjects.contains(subject) {
            edit.append(&path!["subjects"], left.raw["subjects"][index].clone());
        }
    }
    Step::patch("Grant the role again to the subjects that only the stand-in has", &binding.reference, edit)
}
