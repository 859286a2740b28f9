//! The shell lines that take one cluster to the target, in order.

use serde_json::json;

use super::Report;
use crate::{
    cluster_api::{ControlPlane, Kcp},
    coredns,
    kubernetes::owner,
    plan::{Plan, Status},
    post_upgrade,
    text::shell_word,
    version::Version,
};

pub struct Commands<'a> {
    pub control_plane: Option<&'a ControlPlane<'a>>,
    /// The connection flags.
    pub flags: &'a str,
    /// What selects the cluster in one of our commands, those flags included.
    pub arguments: &'a str,
    /// The version to go to, and its text as a KCP is to have it.
    pub upgrade: Option<(Version, String)>,
}

pub fn joined(words: &[&str]) -> String {
    words.iter().copied().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// A comment that is harmless even in a shell that takes it for a command, as an interactive zsh does.
pub fn remark(text: &str) -> String {
    let words: Vec<_> = text.split(' ').map(|word| shell_word(word.trim_matches('`'))).collect();
    format!("# {}", words.join(" "))
}

impl Commands<'_> {
    /// Repairs that are safe now come first, even where the upgrade itself is blocked.
    pub fn for_report(&self, report: &Report) -> Vec<String> {
        let is_clear = report.status == Status::Ready;
        let target = self.upgrade.as_ref().map(|(target, _)| format!("--kubernetes-version {target}"));
        let is_due = |plan: &&Plan| match plan.subject {
            _ if plan.status != Status::Ready || report.status == Status::Skipped => false,
            post_upgrade::SUBJECT => true,
            coredns::plan::SUBJECT => {
                is_clear || self.upgrade.is_none() && plan.facts["runningImage"] == plan.facts["targetImage"]
            }
            _ => false,
        };
        let due = report.plans.iter().filter(is_due);
        let mut lines: Vec<_> =
            due.map(|plan| self.apply(plan.subject, target.as_deref().unwrap_or_default())).collect();

        if let Some((_, version)) = self.upgrade.as_ref().filter(|_| is_clear) {
            lines.push(self.upgrade_to(version));
            // The patch returns long before the upgrade ends, so this one is for a person to run.
            if report.all_findings().any(|finding| finding.code == post_upgrade::codes::LATER) {
                lines.push(format!("# Once that upgrade has finished: {}", self.apply(post_upgrade::SUBJECT, "")));
            }
        }
        lines
    }

    fn apply(&self, subject: &str, flags: &str) -> String {
        joined(&[&format!("kubectl kcp {subject}-apply"), self.arguments, flags])
    }

    fn upgrade_to(&self, version: &str) -> String {
        let Some(control_plane) = self.control_plane else {
            return remark(&format!("On a control-plane Node: kubeadm upgrade apply {version}"));
        };
        // Several projects have a kind named Cluster.
        let (kind, name, object, field, spec) = match Kcp::is_topology_owned(control_plane.raw) {
            true => {
                let (cluster, spec) =
                    (control_plane.cluster.present().copied(), json!({"topology": {"version": version}}));
                ("clusters.cluster.x-k8s.io", control_plane.name_of_cluster(), cluster, "spec.topology.version", spec)
            }
            false => {
                let (name, spec) = (control_plane.reference.name.as_str(), json!({"version": version}));
                ("kubeadmcontrolplane", name, Some(control_plane.raw), "spec.version", spec)
            }
        };
        if let Some(owner) = object.and_then(owner::of) {
            return remark(&format!("Set {field} of {kind} {name} to {version} in {}", owner.source));
        }
        let patch = json!({"spec": spec}).to_string();
        let [namespace, name, patch] = [control_plane.namespace(), name, &patch].map(shell_word);
        joined(&["kubectl", self.flags, "-n", &namespace, "patch", kind, &name, "--type merge -p", &patch])
    }
}
