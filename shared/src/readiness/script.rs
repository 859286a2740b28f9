//! The shell lines that take one cluster to the target, in order.

use serde_json::json;

use super::{checks::Surveyed, report::ScriptLine};
use crate::{
    cluster_api::{Kcp, command_for, patch_command, with_prefix},
    hint::Subcommand::{self, CorednsApply, PostUpgradeApply},
    kubernetes::owner,
    plan::Status,
    post_upgrade,
};

impl Surveyed<'_> {
    /// Repairs that are safe now come first, even where the upgrade itself is blocked.
    pub(crate) fn script(&self, verdict: Status) -> Vec<ScriptLine> {
        let is_clear = verdict == Status::Ready;
        let apply = |subcommand: Subcommand| command_for(subcommand, self.kcp());
        let target =
            || self.upgrade.into_iter().flat_map(|target| ["--kubernetes-version".to_owned(), target.to_string()]);
        let mut lines = Vec::new();
        if self.repairs.status == Status::Ready {
            lines.push(ScriptLine::Run(apply(PostUpgradeApply).with(target()).into()));
        }
        let only_repairs = self.upgrade.is_none() && self.coredns.facts.keeps_image();
        if self.coredns.status == Status::Ready && verdict != Status::Skipped && (is_clear || only_repairs) {
            lines.push(ScriptLine::Run(apply(CorednsApply).with(target()).into()));
        }
        if let Some((_, version)) = self.request.kubernetes
            && self.upgrade.is_some()
            && is_clear
        {
            lines.push(self.upgrade_to(&with_prefix(version)));
            // The patch returns long before the upgrade ends, so this one is for a person to run.
            if self.repairs.findings.iter().any(|finding| finding.code == post_upgrade::codes::LATER) {
                let lead = "Once that upgrade has finished:".to_owned();
                lines.push(ScriptLine::Manual(lead, Some(apply(PostUpgradeApply))));
            }
        }
        lines
    }

    fn upgrade_to(&self, version: &str) -> ScriptLine {
        let Some(control_plane) = self.control_plane else {
            return ScriptLine::Manual(format!("On a control-plane Node: kubeadm upgrade apply {version}"), None);
        };
        let (kind, name, object, field, spec) = if Kcp::is_topology_owned(control_plane.raw) {
            let (cluster, spec) = (control_plane.cluster.present().copied(), json!({"topology": {"version": version}}));
            // Several projects have a kind named Cluster.
            ("clusters.cluster.x-k8s.io", control_plane.name_of_cluster(), cluster, "spec.topology.version", spec)
        } else {
            let (name, spec) = (control_plane.reference.name.as_str(), json!({"version": version}));
            ("kubeadmcontrolplane", name, Some(control_plane.raw), "spec.version", spec)
        };
        match object.and_then(owner::of) {
            Some(owner) => {
                ScriptLine::Manual(format!("Set {field} of {kind} {name} to {version} in {}", owner.source), None)
            }
            None => ScriptLine::Run(patch_command(control_plane.namespace(), kind, name, spec).into()),
        }
    }
}
