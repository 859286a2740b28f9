//! The renaming of the control plane's label and taint from `master` to `control-plane`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::state::{Checked, Repair, State};
use crate::{
    coredns::{
        tolerations::{self, CONTROL_PLANE, MASTER},
        views::{NodeSpec, Taint, Toleration},
    },
    object::{Gap, Kind, Metadata, Object, null_as_default, view_of},
    patch::Edit,
    path,
    plan::Step,
    snapshot::Selection,
    text::some_of,
    version::Version,
};

pub const KUBELET_VERSION: &str = "/status/nodeInfo/kubeletVersion";
const MASTER_TAINT_REMOVED: Version = Version::new(1, 25, 0);
const WORKLOADS: [Kind; 3] = [Kind::DEPLOYMENT, Kind::new("apps/v1", "DaemonSet"), Kind::new("apps/v1", "StatefulSet")];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    metadata: Metadata,
    #[serde(deserialize_with = "null_as_default")]
    spec: NodeSpec,
}

fn labelled<'a>(state: &State<'a>, label: &str) -> Result<Vec<Object<'a, Node>>, Gap> {
    state.list(&Selection::all(Kind::NODE).labelled(label, None))
}

/// Two selections, so that a large cluster's workers are not read.
pub fn control_plane<'a>(state: &State<'a>) -> Result<Vec<Object<'a, Node>>, Gap> {
    let (old, new) = (labelled(state, MASTER), labelled(state, CONTROL_PLANE));
    let mut nodes: Vec<_> = old?.into_iter().chain(new?).collect();
    nodes.sort_by(|one, other| one.reference.cmp(&other.reference));
    nodes.dedup_by(|one, other| one.reference == other.reference);
    Ok(nodes)
}

/// The names of those whose kubelet, and so most likely whose kubeadm, is older than `version`.
pub fn older_than(nodes: &[Object<Node>], version: Version) -> Option<String> {
    let kubelet = |node: &Object<Node>| node.raw.pointer(KUBELET_VERSION)?.as_str()?.parse().ok();
    let old = nodes.iter().filter(|node| kubelet(node).is_some_and(|kubelet: Version| kubelet < version));
    Some(some_of(old.map(|node| &node.reference.name))).filter(|names| !names.is_empty())
}

/// One step for each Node that `change` changes.
fn edit_each(
    nodes: &[Object<Node>],
    fault: &str,
    description: &str,
    change: impl Fn(&Node, &mut Edit),
) -> Option<Repair> {
    let steps = nodes.iter().filter_map(|node| {
        let mut edit = Edit::of(node.raw);
        change(&node.view, &mut edit);
        Step::patch(description, &node.reference, edit)
    });
    let steps: Vec<_> = steps.collect();
    let names = some_of(steps.iter().map(|step| &step.object.name));
    let subject = if steps.len() == 1 { format!("Node {names} has") } else { format!("Nodes {names} have") };
    (!steps.is_empty()).then(|| Repair::new(format!("{subject} {fault}"), None, steps))
}

fn add_label(node: &Node, edit: &mut Edit) {
    if node.metadata.labels.contains_key(MASTER) && !node.metadata.labels.contains_key(CONTROL_PLANE) {
        edit.set(&path!["metadata", "labels", CONTROL_PLANE], "");
    }
}

pub fn control_plane_label(state: &State) -> Checked {
    let fault = format!("the `master` label and not {CONTROL_PLANE}");
    Ok(edit_each(&labelled(state, MASTER)?, &fault, "Add the control-plane label", add_label))
}

pub fn master_label(state: &State) -> Checked {
    let fault = format!("the label {MASTER}, which kubeadm dropped in 1.24");
    let repair = edit_each(&labelled(state, MASTER)?, &fault, "Remove the master label", |node, edit| {
        add_label(node, edit);
        edit.remove(&path!["metadata", "labels", MASTER]);
    });
    Ok(repair.map(|repair| Repair {
        details: stranded(state, "selects it", selects_master),
        ..repair.only_when_named("workloads that select it could no longer be scheduled")
    }))
}

pub fn master_taint(state: &State) -> Checked {
    let is_kubeadms = |taint: &Taint, key: &str| taint.key == key && taint.effect == "NoSchedule";
    let (fault, description) = match state.running >= MASTER_TAINT_REMOVED {
        true => (format!("the taint {MASTER}, which kubeadm dropped in 1.25"), "Replace the master taint"),
        false => (format!("the `master` taint and not {CONTROL_PLANE}"), "Add the control-plane taint"),
    };
    // A Node with neither taint takes workloads on purpose.
    let repair = edit_each(&control_plane(state)?, &fault, description, |node, edit| {
        let taints = &node.spec.taints;
        let Some(index) = taints.iter().position(|taint| is_kubeadms(taint, MASTER) && taint.value.is_empty()) else {
            return;
        };
        edit.require(&path!["spec", "taints"]);
        if !taints.iter().any(|taint| is_kubeadms(taint, CONTROL_PLANE)) {
            edit.append(&path!["spec", "taints"], json!({"key": CONTROL_PLANE, "effect": "NoSchedule"}));
        }
        if state.running >= MASTER_TAINT_REMOVED {
            edit.remove(&path!["spec", "taints", index]);
        }
    });
    Ok(repair.map(|repair| Repair {
        details: stranded(state, "tolerates only `master`", tolerates_only_master),
        ..repair.only_when_named("it changes which pods can be scheduled there")
    }))
}

/// Terms are alternatives, so one that does without the label is enough.
fn selects_master(pod: &Value) -> bool {
    let required = &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let needs_label = |term: &Value| {
        let mut expressions = term["matchExpressions"].as_array().into_iter().flatten();
        expressions.any(|it| it["key"] == MASTER && (it["operator"] == "Exists" || it["operator"] == "In"))
    };
    let terms = required["nodeSelectorTerms"].as_array().filter(|terms| !terms.is_empty());
    !pod["nodeSelector"][MASTER].is_null() || terms.is_some_and(|terms| terms.iter().all(needs_label))
}

fn tolerates_only_master(pod: &Value) -> bool {
    let present: Vec<Toleration> = view_of(&pod["tolerations"]).unwrap_or_default();
    let tolerates = |key| present.iter().any(|toleration| tolerations::covers(toleration, key));
    tolerates(MASTER) && !tolerates(CONTROL_PLANE)
}

/// A line for each workload whose pod template is affected.
fn stranded(state: &State, how: &str, is_affected: fn(&Value) -> bool) -> Vec<String> {
    let mut lines = Vec::new();
    for kind in WORKLOADS.into_iter().filter(|_| state.request.lists_workloads) {
        match state.list::<serde::de::IgnoredAny>(&Selection::all(kind)) {
            Ok(workloads) => {
                let affected =
                    workloads.iter().filter(|workload| is_affected(&workload.raw["spec"]["template"]["spec"]));
                lines.extend(affected.map(|workload| format!("{} {how}", workload.reference)));
            }
            Err(gap) => lines.push(format!("not checked: {}", gap.reason)),
        }
    }
    lines
}
