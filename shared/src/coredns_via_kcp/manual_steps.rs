//! A plan's writes to a KCP, for someone who makes them in its source.

use crate::{
    cluster_api::{DNS, DnsSettings, KCP, SKIP_ANNOTATION, Skip, dns::changed_fields},
    kubernetes::ObjectRef,
    plan::Step,
};

pub(crate) fn is_control_plane(object: &ObjectRef) -> bool {
    object.kind.kind == KCP.kind
}

/// Lines that say what to change in the KCP, and in which order. None if the `steps` leave it alone.
///
/// They show nothing of the KCP but its `dns` fields, so they are safe to print whatever else it holds.
pub fn instructions(steps: &[Step]) -> Vec<String> {
    let writes = Vec::from_iter(steps.iter().filter(|step| is_control_plane(&step.object)));
    let states = writes.first().and_then(|first| first.before.as_ref()).into_iter();
    let states = Vec::from_iter(states.chain(writes.iter().flat_map(|step| &step.after)).map(DnsSettings::of));
    let [start, .., end] = states[..] else { return Vec::new() };

    let mut actions = Vec::new();
    if start.skip == Skip::Unset {
        let annotation = format!("{SKIP_ANNOTATION}: \"true\"");
        actions.push(("Add this annotation, and wait until it is applied:", vec![annotation]));
    }
    if writes.len() < steps.len() {
        actions.push(("Apply the workload cluster's manifests, and wait for the new pods.", Vec::new()));
    }
    if start.tag.is_some() && end.tag.is_some() && states.iter().any(|state| state.tag.is_none()) {
        actions.push(("Remove this field, and wait until that is applied:", vec![format!("{DNS}.imageTag")]));
    }
    let (old, new) = (start.dns(), end.dns());
    if old != new {
        actions.push(("Set:", changed_fields(&old, &new).iter().map(ToString::to_string).collect()));
    }
    if end.skip == Skip::Unset {
        actions.push(("Remove the skip-coredns annotation.", Vec::new()));
    }

    let mut lines = vec![
        format!("{} is in the management cluster.", writes[0].object),
        "To keep it from making its own upgrade, go in this order:".to_owned(),
    ];
    for (index, (action, fields)) in actions.into_iter().enumerate() {
        lines.push(format!("{}. {action}", index + 1));
        lines.extend(fields.into_iter().map(|field| format!("   {field}")));
    }
    lines
}
