//! Judges an edit of a KubeadmControlPlane: its CoreDNS tag, and the Machines that it replaces.

use jiff::Timestamp;
use serde_json::Value;

use super::{Denial, Reliance, Verdict, Write, codes::REVIEW_NOT_CHECKED, verdict::annotate_command, weight};
use crate::{
    budget::Meter,
    cluster_api::{ControlPlanes, DnsSettings, Kcp, Scope, command_for},
    coredns::{kcp_tag, overrides},
    corefile::Knowledge,
    hint::Subcommand,
    kubernetes::{Metadata, Snapshot, metadata::is_deleting, view_of},
    plan::Finding,
    rollout::{codes::MACHINE_UNKNOWN, edit},
};

/// Only the tag can be denied, and that depends on nothing in `snapshot`.
pub fn judge_control_plane(
    knowledge: &Knowledge,
    write: &Write<Value>,
    snapshot: &Snapshot,
    now: Timestamp,
    meter: Meter,
) -> Verdict {
    let Write { old: Some(old), new } = write else { return Verdict::UNTOUCHED };
    if old["spec"] == new["spec"] || is_deleting(new) || !weight::pay_for_reading(old, new, meter) {
        return Verdict::UNTOUCHED;
    }
    let (old, new) = match Kcp::read(old).and_then(|old| Ok((old.edited_to(new)?, old))) {
        Ok((new, old)) if edit::may_roll(&old, &new) => (old, new),
        Ok(_) => return Verdict::UNTOUCHED,
        Err(cause) => {
            let unchecked = REVIEW_NOT_CHECKED.warning(format!("kcp-webhook admitted this edit unchecked: {cause}"));
            return Verdict::admit(vec![unchecked], Reliance::None);
        }
    };
    let scope = Scope { namespace: new.reference.namespace.clone(), name: Some(new.reference.name.clone()) };
    let found = ControlPlanes::read(snapshot, &scope);
    let findings = kcp_tag::judge(knowledge, &old, &new, &new.reference, found.controller.releases);
    let (errors, mut warnings): (Vec<_>, Vec<_>) = findings.into_iter().partition(Finding::is_error);
    if weight::pay_for_the_forecast(&found, old.raw, new.raw, meter) {
        warnings.splice(0..0, edit::warning(&found, &old, &new, now));
    } else {
        let message = format!(
            "this edit may replace Machines; see {}",
            command_for(Subcommand::RolloutPlan, Some(&new.reference))
        );
        warnings.insert(0, MACHINE_UNKNOWN.warning(message));
    }
    let Some(error) = errors.into_iter().next() else { return Verdict::admit(warnings, Reliance::None) };

    let [from, to] = [&old, &new].map(|kcp| DnsSettings::of(kcp.raw).tag.unwrap_or_default());
    let token = overrides::token(from, to, []);
    let object = format!("kubeadmcontrolplane/{}", new.reference.name);
    let denial = Denial {
        code: error.code,
        headline: format!("{}, so the KubeadmControlPlane would fail on every reconcile", error.message),
        faults: Vec::new(),
        fixes: Vec::from_iter(error.fix),
        way_out: annotate_command(scope.namespace.as_deref().unwrap_or("default"), &object, &token),
        token,
    };
    let [old, new] = [old, new].map(|kcp| view_of::<Metadata>(&kcp.raw["metadata"]).ok());
    Verdict::deny(denial, [old.as_ref(), new.as_ref()], warnings)
}
