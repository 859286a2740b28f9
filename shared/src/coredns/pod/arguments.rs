//! Checks that CoreDNS accepts the container's arguments.

use super::Pod;
use crate::{
    coredns::{
        COREFILE_KEY, NAME, codes,
        container::{self, Refusal},
    },
    kubernetes::Container,
    plan::{Finding, Severity},
    version::Version,
};

/// Whether a stray word is a path, a number or a switch's value. Any other may be a credential.
fn is_plain(word: &str) -> bool {
    let is_path = word.starts_with("/etc/") && !word.contains([' ', '=', '@']);
    is_path || word.parse::<u16>().is_ok() || ["true", "false", COREFILE_KEY, NAME].contains(&word)
}

pub(crate) fn check(pod: &Pod, container: &Container, release: Version) -> impl Iterator<Item = Finding> {
    let finding = move |refusal| {
        let remove = |word: &str| format!("remove `{word}` from the container's args");
        let (fault, fix) = match refusal {
            Refusal::UnknownFlag(name) if name.contains(' ') => (
                "a flag and its value are in one argument".to_owned(),
                "give the flag and its value as two items of the container's args".to_owned(),
            ),
            Refusal::UnknownFlag(name) | Refusal::NotInThisRelease(name) => (
                format!("CoreDNS {release} has no flag `-{name}`"),
                format!("remove `-{name}`, with any value that follows it, from the container's args"),
            ),
            Refusal::BadSwitch(name) => (
                format!("the flag `-{name}` is neither true nor false"),
                format!("write `-{name}` by itself, or remove it"),
            ),
            Refusal::MissingValue(name) => {
                (format!("the flag `-{name}` has no value"), format!("give `-{name}` a value, or remove it"))
            }
            Refusal::Exits(name) => (format!("the flag `-{name}` only prints something"), remove(&format!("-{name}"))),
            Refusal::Stray(word) if !is_plain(word) => (
                "an argument belongs to no flag".to_owned(),
                "leave only flags and their values in the container's args".to_owned(),
            ),
            Refusal::Stray(word) => (format!("the argument `{word}` belongs to no flag"), remove(word)),
        };
        // Another build may add flags, but hardly one that CoreDNS has in other releases.
        if matches!(refusal, Refusal::NotInThisRelease(_)) || pod.severity_for_own_build() == Severity::Error {
            return codes::ARGUMENT.error(format!("{fault}: new pods would exit at once")).with_fix(fix);
        }
        // This image may need the very flag, so nobody is told to remove it.
        match refusal {
            Refusal::UnknownFlag(name) if !name.contains(' ') => codes::ARGUMENT
                .warning(format!("the flag `-{name}` was not checked: CoreDNS's own build has none of that name")),
            _ => codes::ARGUMENT.warning(format!("{fault}: CoreDNS's own build would exit at once")),
        }
    };
    container::refusals(container, release).into_iter().map(move |refusal| finding(refusal).blaming(refusal.word()))
}
