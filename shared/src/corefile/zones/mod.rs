//! Zones as CoreDNS reads them, in keys and in arguments: `[SCHEME://]NAME-OR-CIDR[:PORT]`.

mod names;

use std::net::{IpAddr, Ipv4Addr};

pub(crate) use self::names::{Group, Names};
use super::{
    Release, go,
    knowledge::{Behaviour, Transport},
};

const MAX_LABEL_BYTES: usize = 63;
const MAX_NAME_BYTES: usize = 255;

/// A key of a server block, or a zone argument, in its parts as written. What they mean depends on the release.
#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    pub text: &'a str,
    /// With its `://`, or empty.
    pub scheme: &'a str,
    pub zone: &'a str,
    /// With its colon, or empty.
    pub port: &'a str,
}

impl<'a> Key<'a> {
    /// Reads a key of a server block, which may end in a comma.
    pub(crate) fn parse(word: &'a str) -> Self {
        Self::of_argument(without_comma(word))
    }

    fn of_argument(text: &'a str) -> Self {
        let separator = text.find(':').filter(|&colon| text[colon..].starts_with("://"));
        let (scheme, rest) = text.split_at(separator.map_or(0, |colon| colon + "://".len()));
        let colon = rest.rfind(':').filter(|&colon| !rest[colon..].contains('/'));
        let (zone, port) = rest.split_at(colon.unwrap_or(rest.len()));
        Self { text, scheme, zone, port }
    }

    /// Its transport and port spelled one way, and the labels of its zone. Keys for the same queries agree in both.
    pub(crate) fn identity(self) -> (String, Vec<String>) {
        let scheme = self.scheme.trim_start_matches("dns://");
        let port = if scheme.is_empty() && self.port.is_empty() { ":53" } else { self.port };
        ([scheme, port].concat(), labels(self.zone))
    }

    /// Splits off a scheme that the release knows. Any other stays part of the name.
    pub(crate) fn split_transport<'k>(self, release: Release<'k>) -> (Option<&'k Transport>, Self) {
        let named = |name: &str| {
            let mut transports = release.knowledge.transports().iter();
            transports.find(|transport| transport.name == name && transport.releases.contains(release.version))
        };
        match self.scheme.strip_suffix("://").and_then(named) {
            Some(transport) => (Some(transport), Self { text: &self.text[self.scheme.len()..], scheme: "", ..self }),
            None => (named("dns"), self),
        }
    }

    /// The zones that it stands for, and its port. A port that is no number stays part of the name.
    pub(crate) fn resolve(self, release: Release) -> Result<(Names, Option<i64>), &'static str> {
        let port = self.port.strip_prefix(':').and_then(go::integer);
        let host = if port.is_some() { &self.text[..self.text.len() - self.port.len()] } else { self.text };
        if self.port == ":" {
            return Err("a port must follow the colon");
        } else if host.len() > MAX_NAME_BYTES {
            return Err("the name is too long");
        }
        release.meter.spend(200 + 5 * self.text.len());
        domain(host, release)?;
        match go::cidr(host, release) {
            Some((IpAddr::V6(_), _)) if host.starts_with([':', '0']) && release.has(Behaviour::CidrNibbles) => {
                Err("an IPv6 CIDR may not start with `:` or `0`")
            }
            Some((ip, bits)) => Ok((Names::of_network(ip, bits, release), port)),
            None => Ok((Names::One(qualified(host)), port)),
        }
    }
}

pub(crate) fn without_comma(key: &str) -> &str {
    key.strip_suffix(',').unwrap_or(key)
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

/// The zones that a plugin's argument stands for.
pub(crate) fn of_argument(text: &str, release: Release) -> Result<Names, &'static str> {
    let (_, address) = Key::of_argument(text).split_transport(release);
    address.resolve(release).map(|(names, _)| names)
}

fn qualified(name: &str) -> String {
    [name, if name.ends_with('.') { "" } else { "." }].concat()
}

pub(crate) fn normal_name(name: &str) -> String {
    qualified(name).to_lowercase()
}

/// What a plugin makes of a zone argument. An invalid one is dropped, or once became the root.
pub(crate) fn normalize<'r>(text: &str, release: Release<'r>) -> impl Iterator<Item = String> + use<'r> {
    let names = match of_argument(text, release) {
        Ok(names) => Some(names),
        Err(_) if release.has(Behaviour::CidrExpansion) => None,
        Err(_) => Some(Names::One(".".into())),
    };
    names.into_iter().flat_map(move |names| names.normal(release))
}

/// A zone's labels from the root down. An IPv4 network stands for the reverse zone that holds it.
pub(crate) fn labels(zone: &str) -> Vec<String> {
    if let Some((address, bits)) = zone.split_once('/')
        && let (Ok(address), Ok(bits)) = (address.parse::<Ipv4Addr>(), bits.parse::<usize>())
    {
        let octets = address.octets().into_iter().take(bits / 8).map(|octet| octet.to_string());
        return ["arpa", "in-addr"].map(str::to_owned).into_iter().chain(octets).collect();
    }
    zone.rsplit('.').filter(|label| !label.is_empty()).map(str::to_ascii_lowercase).collect()
}

/// The labels of each zone from the root down to this one.
pub(crate) fn enclosing(labels: &[String]) -> impl Iterator<Item = &[String]> {
    (0..=labels.len()).map(|depth| &labels[..depth])
}

/// Whether `narrow` is `wide` or lies below it.
pub(crate) fn covers(wide: &str, narrow: &str) -> bool {
    labels(narrow).starts_with(&labels(wide))
}
