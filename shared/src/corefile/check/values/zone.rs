//! Zones as CoreDNS reads them, in keys and in arguments: `[SCHEME://]NAME-OR-CIDR[:PORT]`.

use std::net::IpAddr;

use super::{Release, address, names::Names, number};
use crate::corefile::knowledge::{Behaviour, Transport};

const MAX_LABEL_BYTES: usize = 63;
const MAX_NAME_BYTES: usize = 255;

/// Splits off a scheme that the release knows. Any other stays part of the name.
pub(crate) fn split_transport<'t, 'k>(text: &'t str, release: Release<'k>) -> (Option<&'k Transport>, &'t str) {
    let named = |name: &str| {
        let mut transports = release.knowledge.transports().iter();
        transports.find(|transport| transport.name == name && transport.releases.contains(release.version))
    };
    let scheme = text.find(':').and_then(|colon| Some((named(&text[..colon])?, text[colon..].strip_prefix("://")?)));
    scheme.map_or_else(|| (named("dns"), text), |(transport, rest)| (Some(transport), rest))
}

/// Whether a zone is written as a suffix, like `.example.org`. No query's name ends in such a zone.
pub(crate) fn has_leading_dot(zone: &str) -> bool {
    zone.strip_prefix('.').is_some_and(|rest| rest.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
}

/// `dns.IsDomainName`, which allows any character.
pub(crate) fn domain(name: &str, release: Release) -> Result<(), &'static str> {
    if name.is_empty() {
        return Err("the name is empty");
    } else if name.len() > 1 && name.starts_with('.') && release.has(Behaviour::NoLeadingDot) {
        return Err("a name may not start with a dot");
    }
    let (mut label, mut total, mut after_dot) = (0, 1, false);
    let mut rest = name.as_bytes();
    while let [byte, after @ ..] = rest {
        rest = match (byte, after) {
            (b'\\', [a, b, c, after @ ..]) if [a, b, c].iter().all(|digit| digit.is_ascii_digit()) => after,
            (b'\\', [_, after @ ..]) => after,
            (b'.', _) if after_dot => return Err("it has two dots in a row"),
            _ => after,
        };
        after_dot = *byte == b'.';
        label = if after_dot { 0 } else { label + 1 };
        total += usize::from(!(after_dot && rest.is_empty()));
        if label > MAX_LABEL_BYTES {
            return Err("a label is longer than 63 bytes");
        }
    }
    if total > MAX_NAME_BYTES + 1 { Err("the name is too long") } else { Ok(()) }
}

/// The zones that `text` stands for, and its port.
pub(crate) fn parse(text: &str, release: Release) -> Result<(Names, Option<i64>), &'static str> {
    let (host, port) = match text.rsplit_once(':') {
        Some((_, "")) => return Err("a port must follow the colon"),
        Some((host, port)) => number::integer(port).map_or((text, None), |port| (host, Some(port))),
        None => (text, None),
    };
    if host.len() > MAX_NAME_BYTES {
        return Err("the name is too long");
    }
    release.meter.spend(200 + 5 * text.len());
    domain(host, release)?;
    let names = match address::cidr(host, release) {
        Some((IpAddr::V6(_), _)) if host.starts_with([':', '0']) && release.has(Behaviour::CidrNibbles) => {
            return Err("an IPv6 CIDR may not start with `:` or `0`");
        }
        Some((ip, bits)) => Names::of_network(ip, bits, release),
        None => Names::One(qualified(host)),
    };
    Ok((names, port))
}

fn qualified(name: &str) -> String {
    [name, if name.ends_with('.') { "" } else { "." }].concat()
}

pub fn normal_name(name: &str) -> String {
    qualified(name).to_lowercase()
}

/// What a plugin makes of a zone argument. An invalid one is dropped, or once became the root.
pub(crate) fn normalize<'r>(text: &str, release: Release<'r>) -> impl Iterator<Item = String> + use<'r> {
    let names = match parse(split_transport(text, release).1, release) {
        Ok((names, _)) => Some(names),
        Err(_) if release.has(Behaviour::CidrExpansion) => None,
        Err(_) => Some(Names::One(".".into())),
    };
    names.into_iter().flat_map(move |names| names.normal(release))
}
