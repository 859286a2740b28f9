//! Checks that CoreDNS accepts the container's arguments.

use super::Pod;
use crate::{
    coredns::{arguments::Refusal, codes, views::Container},
    finding::{Finding, Severity},
    version::Version,
};

pub fn check(pod: &Pod, container: &Container, release: Version) -> Vec<Finding> {
    let finding = |refusal| {
        let remove = |word: &str| format!("remove `{word}` from the container's args");
        let (fault, fix) = match refusal {
            Refusal::UnknownFlag(name) if name.contains(' ') => (
                "a flag and its value are in one argument".to_owned(),
                "give the flag and its value as two items of the container's args".to_owned(),
            ),
            Refusal::UnknownFlag(name) | Refusal::NotInThisRelease(name) => {
                (format!("CoreDNS {release} has no flag `-{name}`"), remove(&format!("-{name}")))
            }
            Refusal::MissingValue(name) => {
                (format!("the flag `-{name}` has no value"), format!("give `-{name}` a value, or remove it"))
            }
            Refusal::Exits(name) => (format!("the flag `-{name}` only prints something"), remove(&format!("-{name}"))),
            Refusal::Stray(word) => (format!("the argument `{word}` belongs to no flag"), remove(word)),
        };
        // Another build may add flags, but hardly one that CoreDNS has in other releases.
        let severity = match refusal {
            Refusal::NotInThisRelease(_) => Severity::Error,
            _ => pod.severity_for_own_build(),
        };
        let subject = if severity == Severity::Error { "new pods" } else { "CoreDNS's own build" };
        codes::ARGUMENT.finding(severity, format!("{fault}: {subject} would exit at once")).with_fix(fix)
    };
    container.refusals(release).into_iter().map(finding).collect()
}
