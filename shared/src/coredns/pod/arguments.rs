//! Checks that CoreDNS accepts the container's arguments.

use super::Pod;
use crate::{
    coredns::{
        COREFILE_KEY, NAME, codes,
        container::{self, Refusal},
        node_cache::{self, NodeCache},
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
    let cache = NodeCache::of(&pod.release.image);
    let no_address = if cache.is_some() { missing_address(container) } else { None };
    let finding = move |refusal| {
        let program = || match cache {
            Some(build) => format!("{} {}", node_cache::PROGRAM, build.tag),
            None => format!("CoreDNS {release}"),
        };
        // The libraries of node-cache add flags that the data does not list.
        if let (Some(_), Refusal::UnknownFlag(name)) = (cache, refusal)
            && !name.contains(' ')
        {
            return codes::ARGUMENT
                .warning(format!("the flag `-{name}` was not checked: {} itself has none of that name", program()));
        }
        let remove = |word: &str| format!("remove `{word}` from the container's args");
        let (fault, fix) = match refusal {
            Refusal::UnknownFlag(name) if name.contains(' ') => (
                "a flag and its value are in one argument".to_owned(),
                "give the flag and its value as two items of the container's args".to_owned(),
            ),
            Refusal::UnknownFlag(name) | Refusal::NotInThisRelease(name) => (
                format!("{} has no flag `-{name}`", program()),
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
    container::refusals(container, release)
        .into_iter()
        .map(move |refusal| finding(refusal).blaming(refusal.word()))
        .chain(no_address)
}

fn missing_address(container: &Container) -> Option<Finding> {
    let may_hide_it = container::is_wrapped(container) || container.args.iter().any(|word| word.starts_with("$("));
    if may_hide_it || container::flag(container, "localip").is_some() {
        return None;
    }
    let finding = codes::ARGUMENT.error("node-cache is given no `-localip`: new pods would exit at once");
    Some(finding.with_fix("add `-localip` and the addresses to listen on to the container's args").blaming("localip"))
}
