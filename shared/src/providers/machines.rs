//! Which Machines a new release of the kubeadm control-plane provider would replace.

use jiff::Timestamp;

use super::{
    codes,
    inventory::Inventory,
    queue::{Item, Move},
};
use crate::{
    cluster_api::{ControlPlanes, Releases, Scope},
    clusterctl::{Provider, Type},
    corefile::Knowledge,
    hint::{Command, Subcommand},
    install::write,
    kubernetes::{Input, Snapshot},
    plan::Finding,
    rollout::{self, RolloutRequest, codes::MACHINE_ROLLOUT},
};

pub(crate) fn replaced(snapshot: &Snapshot, inventory: &Inventory, item: &Item, now: Timestamp) -> Vec<Finding> {
    let is_kcp = item.provider.kind == Type::ControlPlane && item.provider.is_default();
    if !is_kcp || item.action() != Move::Upgrade {
        return Vec::new();
    }
    let Ok(release) = item.tag.to_string().parse::<Releases>() else { return Vec::new() };
    let unknown =
        |reason: &str| codes::MACHINES.warning(format!("cannot tell which Machines {} replaces: {reason}", item.tag));
    // Reading their objects may take a conversion webhook, which a stopped controller does not serve.
    if Provider::defaults().iter().flat_map(|it| inventory.controllers_of(it)).any(write::is_paused) {
        return vec![unknown("the controllers are stopped for this upgrade")];
    }
    let everywhere = Scope::default();
    let found = ControlPlanes::read(snapshot, &everywhere);
    let Input::Present(control_planes) = &found.control_planes else {
        let gap = found.control_planes.gap("the list of KubeadmControlPlanes");
        return Vec::from_iter(gap.map(|gap| unknown(&gap.reason).with_fix(gap.remedy)));
    };

    let (knowledge, controller) = (Knowledge::builtin(), found.controller);
    let today = RolloutRequest { knowledge, now, controller, capi_version: None, kubernetes_version: None };
    let doubts = [rollout::codes::MACHINE_UNKNOWN, rollout::codes::NOT_CHECKED, rollout::codes::RELEASE_UNVERIFIED];
    let mut findings: Vec<Finding> = Vec::new();
    for control_plane in control_planes {
        let after =
            rollout::plan(control_plane, None, &RolloutRequest { capi_version: Some(release), ..today }).findings;
        let is_replacement = |finding: &Finding| finding.code == MACHINE_ROLLOUT;
        let before = after.iter().any(is_replacement).then(|| rollout::plan(control_plane, None, &today).findings);
        let is_relevant = |it: &Finding| !it.is_error() && (is_replacement(it) || doubts.contains(&it.code));
        for mut finding in after.into_iter().filter(is_relevant) {
            if is_replacement(&finding) {
                let is_due = before.iter().flatten().any(|due| is_replacement(due) && due.object == finding.object);
                finding.message += if is_due { ", with or without this upgrade" } else { " because of this upgrade" };
            } else if findings.contains(&finding) {
                continue;
            }
            findings.push(finding);
        }
    }
    if !findings.is_empty() {
        let count = findings.iter().filter(|finding| finding.code == MACHINE_ROLLOUT).count();
        let outcome = match count {
            0 => "will replace none of the Machines that could be judged".to_owned(),
            _ => format!("will replace {count} of the Machines"),
        };
        let finding = codes::MACHINES.info(format!("{} {} {outcome}", item.provider, item.tag));
        let command = Command::plugin(Subcommand::RolloutPlan).with(["-A", "--capi-version"]).with([&item.tag]);
        findings.push(finding.with_fix(command));
    } else if !control_planes.is_empty() {
        findings.push(codes::MACHINES.info(format!("{} {} will replace no Machine", item.provider, item.tag)));
    }
    findings
}
