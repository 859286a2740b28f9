//! Tells from a cluster's Nodes which KCP it belongs to.

use super::codes::{KCP_MANAGED, KCP_WRONG_CLUSTER, NOT_CHECKED};
use crate::{
    cluster_api::{KCP, command_name},
    hint::{Command, Fix, Subcommand, Target},
    kubeadm::taints::CONTROL_PLANE,
    kubernetes::{Input, Kind, ObjectRef, Selection, Snapshot, every_node, metadata::annotation},
    plan::{Finding, Severity},
};

/// Cluster API annotates each Node with its Machine's owner. With `thorough`, all Nodes are looked at
/// if none has the control-plane label, which kubeadm adds only once a Node has joined.
fn owners(snapshot: &Snapshot, thorough: bool) -> Input<Vec<ObjectRef>> {
    let nodes = match snapshot.raw_list(&Selection::all(Kind::NODE).labelled(CONTROL_PLANE, None)) {
        Input::Present(nodes) if nodes.is_empty() && thorough => snapshot.raw_list(&every_node()),
        labelled => labelled,
    };
    let owner = |node| {
        let said = |what| annotation(node, &format!("cluster.x-k8s.io/{what}")).map(str::to_owned);
        let name = said("owner-name").unwrap_or_else(|| "KCP".to_owned());
        (said("owner-kind")? == KCP.kind).then(|| ObjectRef { namespace: said("cluster-namespace"), ..KCP.named(name) })
    };
    nodes.map(|nodes| nodes.into_iter().filter_map(owner).collect())
}

/// Saves planning twice: the answer comes with the first round of reads.
pub(crate) fn ask_early(snapshot: &Snapshot) {
    owners(snapshot, false);
}

/// For a plan that was made without naming a KCP. `severity` applies if the plan `writes`.
pub(crate) fn unnamed_owner(snapshot: &Snapshot, writes: bool, severity: Severity) -> Option<Finding> {
    let owner = match owners(snapshot, writes) {
        Input::Forbidden if writes => {
            let message = "listing Nodes is forbidden, so this cluster may belong to a KubeadmControlPlane";
            return Some(NOT_CHECKED.info(message));
        }
        owners => owners.into_present()?.into_iter().next()?,
    };
    let message = format!("this cluster belongs to {owner}, which would undo a direct change or fail on it");
    let command = Command::plugin(Subcommand::CorednsPlan).against(Target::Management(command_name(&owner)));
    let fix = Fix::run("against the management cluster, run: ", command);
    Some(KCP_MANAGED.finding(if writes { severity } else { Severity::Info }, message).with_fix(fix))
}

/// For a plan that names a KCP, if no Node agrees.
pub(crate) fn other_owner(snapshot: &Snapshot, named: &ObjectRef, severity: Severity) -> Option<Finding> {
    let owners = owners(snapshot, false).into_present()?;
    let is_named = |owner: &ObjectRef| {
        owner.name == named.name && owner.namespace.as_ref().is_none_or(|_| owner.namespace == named.namespace)
    };
    if owners.iter().any(is_named) {
        return None;
    }
    let other = owners.first()?;
    let message = format!("the workload cluster's Nodes belong to {other}, not to {named}");
    Some(KCP_WRONG_CLUSTER.finding(severity, message).with_fix("check which cluster the workload kubeconfig is for"))
}
