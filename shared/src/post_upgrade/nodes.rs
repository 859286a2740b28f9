//! The renaming of the control plane's label and taint from `master` to `control-plane`.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::state::{Checked, Repair, State};
use crate::{
    kubeadm::taints::{self, CONTROL_PLANE, MASTER},
    kubernetes::{
        Edit, Gap, Keys, Kind, Metadata, NodeSpec, Object, Selection, Taint, Toleration, items, kubelet_version,
        null_as_default, path, view_of,
    },
    plan::Step,
    text::some_of,
    version::Version,
};

/// What decides where a workload's pods may run.
const PLACEMENT: &[Keys] = &[
    &["spec", "template", "spec", "affinity", "nodeAffinity"],
    &["spec", "template", "spec", "nodeSelector"],
    &["spec", "template", "spec", "tolerations"],
];
const MASTER_TAINT_REMOVED: Version = Version::new(1, 25, 0);
const WORKLOADS: [Kind; 3] = [Kind::DEPLOYMENT, Kind::new("apps/v1", "DaemonSet"), Kind::new("apps/v1", "StatefulSet")];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Node {
    metadata: Metadata,
    #[serde(deserialize_with = "null_as_default")]
    spec: NodeSpec,
}

fn labelled<'a>(state: &State<'a>, label: &str) -> Result<Vec<Object<'a, Node>>, Gap> {
    state.list(&Selection::all(Kind::NODE).labelled(label, None))
}

/// Two selections, so that a large cluster's workers are not read.
pub(crate) fn control_plane<'a>(state: &State<'a>) -> Result<Vec<Object<'a, Node>>, Gap> {
    let (old, new) = (labelled(state, MASTER), labelled(state, CONTROL_PLANE));
    let nodes = old?.into_iter().chain(new?).unique_by(|node| node.reference.clone());
    Ok(nodes.sorted_by_key(|node| node.reference.clone()).collect())
}

/// The names of those whose kubelet, and so most likely whose kubeadm, is older than `version`.
pub(crate) fn older_than(nodes: &[Object<Node>], version: Version) -> Option<String> {
    let old = nodes.iter().filter(|node| kubelet_version(node.raw).is_some_and(|kubelet| kubelet < version));
    Some(some_of(old.map(|node| &node.reference.name))).filter(|names| !names.is_empty())
}

/// For Nodes that all have the `fault`.
fn repair_of(nodes: &[Object<Node>], fault: &str, steps: impl Iterator<Item = Step>) -> Option<Repair> {
    let names = some_of(nodes.iter().map(|node| &node.reference.name));
    let subject = if nodes.len() == 1 { format!("Node {names} has") } else { format!("Nodes {names} have") };
    let steps = steps.enumerate().map(|(index, step)| Step { concurrent: index > 0, ..step });
    (!nodes.is_empty()).then(|| Repair::new(format!("{subject} {fault}"), None, steps))
}

fn patch(node: &Object<Node>, description: &str, change: impl Fn(&mut Edit)) -> Option<Step> {
    let mut edit = Edit::of(node.raw);
    change(&mut edit);
    Step::patch(description, &node.reference, edit)
}

/// A migration that is held back makes no steps, each of which would hold two copies of its Node.
fn if_named<'n, 'a>(state: &State, nodes: &'n [Object<'a, Node>]) -> &'n [Object<'a, Node>] {
    if state.request.only.is_empty() { &[] } else { nodes }
}

fn lacks_label(node: &Object<Node>) -> bool {
    !node.view.metadata.labels.contains_key(CONTROL_PLANE)
}

fn add_label(edit: &mut Edit) {
    edit.set(&path!["metadata", "labels", CONTROL_PLANE], "");
}

pub(crate) fn control_plane_label(state: &State) -> Checked {
    let mut nodes = labelled(state, MASTER)?;
    nodes.retain(lacks_label);
    let steps = nodes.iter().filter_map(|node| patch(node, "Add the control-plane label", add_label));
    Ok(repair_of(&nodes, &format!("the `master` label and not {CONTROL_PLANE}"), steps))
}

pub(crate) fn master_label(state: &State) -> Checked {
    let nodes = labelled(state, MASTER)?;
    let steps = if_named(state, &nodes).iter().filter_map(|node| {
        patch(node, "Remove the master label", |edit| {
            if lacks_label(node) {
                add_label(edit);
            }
            edit.remove(&path!["metadata", "labels", MASTER]);
        })
    });
    let repair = repair_of(&nodes, &format!("the label {MASTER}, which kubeadm dropped in 1.24"), steps);
    Ok(repair.map(|repair| Repair {
        details: stranded(state, "selects it", selects_master),
        ..repair.only_when_named("workloads that select it could no longer be scheduled")
    }))
}

pub(crate) fn master_taint(state: &State) -> Checked {
    let replaces = state.running >= MASTER_TAINT_REMOVED;
    let (fault, description) = if replaces {
        (format!("the taint {MASTER}, which kubeadm dropped in 1.25"), "Replace the master taint")
    } else {
        (format!("the `master` taint and not {CONTROL_PLANE}"), "Add the control-plane taint")
    };
    let is_kubeadms = |taint: &Taint, key: &str| taint.key == key && taint.effect == "NoSchedule";
    let old = |node: &Object<Node>| {
        node.view.spec.taints.iter().position(|taint| is_kubeadms(taint, MASTER) && taint.value.is_empty())
    };
    let lacks_new = |node: &Object<Node>| !node.view.spec.taints.iter().any(|taint| is_kubeadms(taint, CONTROL_PLANE));
    let mut nodes = control_plane(state)?;
    // A Node with neither taint takes workloads on purpose.
    nodes.retain(|node| old(node).is_some() && (replaces || lacks_new(node)));
    let steps = if_named(state, &nodes).iter().filter_map(|node| {
        patch(node, description, |edit| {
            edit.require(&path!["spec", "taints"]);
            if lacks_new(node) {
                edit.append(&path!["spec", "taints"], json!({"key": CONTROL_PLANE, "effect": "NoSchedule"}));
            }
            if replaces && let Some(index) = old(node) {
                edit.remove(&path!["spec", "taints", index]);
            }
        })
    });
    Ok(repair_of(&nodes, &fault, steps).map(|repair| Repair {
        details: stranded(state, "tolerates only `master`", tolerates_only_master),
        ..repair.only_when_named("it changes which pods can be scheduled there")
    }))
}

/// Terms are alternatives, so one that does without the label is enough.
fn selects_master(pod: &Value) -> bool {
    let required = &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let needs_label = |term: &Value| {
        let mut expressions = items(&term["matchExpressions"]).iter();
        expressions.any(|it| it["key"] == MASTER && (it["operator"] == "Exists" || it["operator"] == "In"))
    };
    let terms = required["nodeSelectorTerms"].as_array().filter(|terms| !terms.is_empty());
    !pod["nodeSelector"][MASTER].is_null() || terms.is_some_and(|terms| terms.iter().all(needs_label))
}

fn tolerates_only_master(pod: &Value) -> bool {
    let present: Vec<Toleration> = view_of(&pod["tolerations"]).unwrap_or_default();
    let tolerates = |key| present.iter().any(|toleration| taints::covers(toleration, key));
    tolerates(MASTER) && !tolerates(CONTROL_PLANE)
}

/// A line for each workload whose pod template is affected.
fn stranded(state: &State, how: &str, is_affected: fn(&Value) -> bool) -> Vec<String> {
    if !state.request.lists_workloads {
        return Vec::new();
    }
    let mut lines = Vec::new();
    for kind in WORKLOADS {
        match state.list::<serde::de::IgnoredAny>(&Selection::all(kind).keeping(PLACEMENT)) {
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
