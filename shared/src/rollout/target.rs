//! What the Cluster's topology and `--kubernetes-version` add to the KCP that is planned for.

use super::{Proposal, codes};
use crate::{
    cluster_api::{ControlPlane, Kcp, Topology, with_prefix},
    plan::Finding,
    version::Version,
};

/// Whether the flag, which may be a bare minor, agrees with a version.
fn agrees(flag: &str, version: &str) -> bool {
    if flag.parse::<Version>().is_err()
        && let Ok(version) = version.parse::<Version>()
    {
        return Version::parse_allowing_minor(flag).is_ok_and(|minor| minor == version.minor_release());
    }
    with_prefix(flag) == version
}

/// Gives `kcp` the deadline and the version to plan for. The finding says that `flag` is at odds with
/// another version, and is an error if that one was proposed.
pub(crate) fn aim(
    kcp: &mut Kcp,
    stored: &Kcp,
    control_plane: &ControlPlane,
    proposal: Option<&Proposal>,
    flag: Option<&str>,
) -> Result<Option<Finding>, String> {
    let topology = proposal.and_then(|proposal| Topology::of(proposal.cluster.as_ref()?)).or(control_plane.topology());
    if let Some(topology) = topology {
        kcp.rollout_after = topology.deadline()?.or(kcp.rollout_after);
    }
    if let Some(version) = proposal.and_then(|proposal| proposal.topology_version.as_deref()) {
        kcp.move_to(version).map_err(|cause| cause.to_string())?;
    }
    let Some(flag) = flag else { return Ok(None) };
    if kcp.version != stored.version && !agrees(flag, &kcp.version) {
        let message = format!("--kubernetes-version is {flag}, but the proposal asks for {}", kcp.version);
        return Ok(Some(codes::VERSION_CONFLICT.error(message).with_fix("leave the flag out, or make the two agree")));
    }
    kcp.move_to(flag).map_err(|cause| cause.to_string())?;

    let wanted = topology.and_then(Topology::version);
    let mut machines = control_plane.members.present().into_iter().flatten().flat_map(|member| &member.machine);
    let calls_off = kcp.kubernetes < stored.kubernetes && machines.any(|machine| machine.version != stored.version);
    let pending = wanted.filter(|wanted| *wanted != stored.version).or(calls_off.then(|| stored.version.clone()));
    let Some(pending) = pending.filter(|pending| !agrees(flag, pending)) else { return Ok(None) };
    let message = format!("--kubernetes-version is {flag}, but a rollout to {pending} is pending already");
    let fix = format!("to plan for that one: --kubernetes-version {pending}");
    Ok(Some(codes::VERSION_CONFLICT.warning(message).with_fix(fix)))
}
