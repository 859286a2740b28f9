//! The changed objects as they will be, without what the server sets, for a Git repository.

use std::collections::HashMap;

use kcp_shared::{
    cluster_api::config::holds_secrets,
    coredns_via_kcp::manual_steps,
    hint::Command,
    kubernetes::{Kind, LAST_APPLIED},
    plan::{Action, Disclosure, Plan, Step},
    secrets,
    text::printable,
    yaml,
};
use serde_json::{Value, json};

use crate::{
    invocation,
    outcome::{Failure, Result},
};

const SERVER_METADATA: &[&str] =
    &["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];
const SERVER_ANNOTATIONS: &[&str] = &["deployment.kubernetes.io/revision", LAST_APPLIED];

pub(crate) fn of(plans: &[Plan], show_secrets: bool) -> Result<String> {
    let mut text = String::new();
    for plan in plans {
        text.extend(plan.steps.iter().filter_map(patch_to_make_by_hand));
        text.extend(manual_steps::instructions(&plan.steps).iter().map(|line| format!("# {}\n", printable(line))));
        let is_shown = |step: &&Step| step.result().is_some() || matches!(step.action, Action::Delete { .. });
        let steps = || plan.steps.iter().filter(|step| !step.bookkeeping).filter(is_shown);
        let last: HashMap<_, &Step> = steps().map(|step| ((&step.cluster, &step.object), step)).collect();
        for step in steps().filter(|step| std::ptr::eq(*step, last[&(&step.cluster, &step.object)])) {
            let Some(object) = step.result() else {
                text += &format!("# Delete {}\n", printable(&step.object.to_string()));
                continue;
            };
            if !show_secrets && holds_secrets(object) {
                text += "# The KubeadmControlPlane is left out: it holds files, commands or credentials.\n";
                text += "# --show-secrets prints it.\n";
                continue;
            }
            let object = without_server_fields(object.clone());
            // Half of a change, or a mask in place of a password, must not end up in a repository.
            if !show_secrets && let Some(content) = withheld_content(step, &object) {
                return Err(Failure::new(format!("{} holds {content}", step.object))
                    .with_fix("pass --show-secrets to print it all the same"));
            }
            text += &format!("---\n{}", yaml::to_string(&object));
        }
    }
    Ok(text)
}

/// A Secret has no place in a repository, but the manifests may be unsafe without its change.
fn patch_to_make_by_hand(step: &Step) -> Option<String> {
    let Action::Patch(patch) = &step.action else { return None };
    if !step.bookkeeping || step.disclosure != Disclosure::Public || step.object.kind != Kind::SECRET {
        return None;
    }
    let (namespace, name) = (step.object.namespace.as_deref().unwrap_or_default(), &step.object.name);
    let command =
        Command::kubectl(["-n", namespace, "patch", "secret", name, "--type=json", "-p"]).with([json!(patch.patch)]);
    let command = invocation::current().spell(&command);
    Some(format!("# Before applying these manifests: {}\n#   {}\n", printable(&step.description), printable(&command)))
}

/// What keeps the object from being printed. It may be in a field that the plan leaves alone.
fn withheld_content(step: &Step, object: &Value) -> Option<String> {
    if matches!(step.disclosure, Disclosure::StandIn(_)) {
        return Some("the values of variables".to_owned());
    }
    let place = secrets::place_of_secret(object).map(|place| format!("credentials, in `{place}`"));
    place.or((step.disclosure != Disclosure::Public).then(|| "credentials".to_owned()))
}

fn remove(object: &mut Value, parent: &str, keys: &[&str]) {
    if let Some(Value::Object(fields)) = object.pointer_mut(parent) {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

fn without_server_fields(mut object: Value) -> Value {
    remove(&mut object, "", &["status"]);
    remove(&mut object, "/metadata", SERVER_METADATA);
    remove(&mut object, "/metadata/annotations", SERVER_ANNOTATIONS);
    remove(&mut object, "/spec/template/metadata", &["creationTimestamp"]);
    if object["metadata"]["annotations"].as_object().is_some_and(|annotations| annotations.is_empty()) {
        remove(&mut object, "/metadata", &["annotations"]);
    }
    object
}
