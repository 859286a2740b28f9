//! The token that lets one denied change through the webhook.

use crate::{kubernetes::Metadata, plan::Finding, text::fingerprint};

pub(crate) const ANNOTATION: &str = "kubectl-kcp/override";
/// Between the tokens of a write that is judged in several states.
pub(crate) const SEPARATOR: &str = ",";

/// Names one change by what it goes `from` and `to` (images, or a ConfigMap's content) and by the
/// `faults` that it brings beyond the version rules. It is no secret: it only proves that whoever
/// sets it has read the denial of this very change.
pub(crate) fn token<'a>(from: &'a str, to: &'a str, faults: impl IntoIterator<Item = &'a Finding>) -> String {
    let faults = faults.into_iter().flat_map(|fault| [fault.code.name, fault.culprit()]);
    let mut token = fingerprint([from, to].into_iter().chain(faults));
    token.truncate(8);
    token
}

pub(crate) fn carried_by(object: &Metadata) -> Option<&str> {
    object.annotations.get(ANNOTATION).map(String::as_str)
}

/// Whether `token` is among those in the annotation's value.
pub(crate) fn lists(value: &str, token: &str) -> bool {
    value.split(SEPARATOR).any(|listed| listed.trim() == token)
}
