//! The addresses that plugins listen on and send to.

use std::net::{IpAddr, Ipv6Addr};

use super::{Verdict, ensure, require};
use crate::corefile::{Release, go, knowledge::Behaviour, zones};

/// The longest name that Linux gives an interface.
const MAX_INTERFACE_BYTES: usize = 15;

/// A prefix of one of the lengths of RFC 6052.
pub(crate) fn nat64_prefix(text: &str, release: Release) -> Option<(Ipv6Addr, u32)> {
    match go::cidr(text, release)? {
        (IpAddr::V6(ip), bits @ (32 | 40 | 48 | 56 | 64 | 96)) => Some((ip, bits)),
        _ => None,
    }
}

/// A number, or what may be the name of a service.
pub(crate) fn port(text: &str) -> Verdict {
    let is_name = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let is_number = go::integer(text).is_some_and(|port| (0..=65535).contains(&port));
    require(matches!(text, "" | "+" | "-") || is_name || is_number, "the port is not a number up to 65535")
}

/// Whether a name could resolve. One that ends in a number is a mistyped address.
fn may_resolve(host: &str, release: Release) -> bool {
    let last_label = host.trim_end_matches('.').rsplit('.').next().unwrap_or_default();
    host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && !last_label.bytes().all(|byte| byte.is_ascii_digit())
        && zones::domain(host, release).is_ok()
}

pub(crate) fn listen_address(text: &str, release: Release) -> Verdict {
    let (host, port_text) = go::split_host_port(text).ok_or(None)?;
    port(port_text)?;
    let is_host = host.is_empty() || go::scoped_ip(host, release).is_some() || may_resolve(host, release);
    require(is_host, "the host is neither an IP address nor a name")
}

pub(crate) fn is_peer(text: &str, release: Release) -> bool {
    let host = go::split_host_port(text).map_or(text, |(host, _)| host);
    let read = if release.has(Behaviour::ScopedPeers) { go::scoped_ip } else { go::ip };
    read(host, release).is_some()
}

pub(crate) fn is_interface(text: &str) -> bool {
    let is_mistyped_address = text.starts_with(|c: char| c.is_ascii_digit()) && text.contains('.');
    (1..=MAX_INTERFACE_BYTES).contains(&text.len())
        && !is_mistyped_address
        && text.chars().any(char::is_alphabetic)
        && !text.contains(['/', ':', ' ', '{', '}', ','])
}

/// A folder passes for a resolv.conf file that lists no servers.
pub(crate) fn is_folder(text: &str) -> bool {
    matches!(text, "." | ".." | "/")
}

/// CoreDNS tries to open any word that is not an address. We cannot, so a word passes if it is
/// spelled like a path, and is otherwise taken for the mistake that it nearly always is.
pub(crate) fn is_path(text: &str) -> bool {
    let first = text.split('/').next().unwrap_or_default();
    let is_mistyped_address =
        first.contains(':') || first.starts_with(|c: char| c.is_ascii_digit()) && first.contains('.');
    is_folder(text) || text.ends_with(".conf") && !first.contains(':') || text.contains('/') && !is_mistyped_address
}

fn split_scheme<'t>(text: &'t str, schemes: &[String]) -> Result<(&'t str, &'t str), Option<&'static str>> {
    match text.split_once("://") {
        Some((scheme, target)) if schemes.iter().any(|known| known == scheme) => Ok((scheme, target)),
        Some(_) => Err(Some("the scheme is not supported")),
        None => Ok(("dns", text)),
    }
}

pub(crate) fn upstream(text: &str, schemes: &[String], release: Release) -> Verdict {
    let (scheme, target) = split_scheme(text, schemes)?;
    if is_path(target) || scheme == "unix" && !target.is_empty() {
        return Ok(());
    }
    let host = match go::split_host_port(target) {
        Some(_) if scheme == "https" && target.contains('/') => return Err(Some("it may not have a path")),
        Some((host, _)) => host,
        None if release.has(Behaviour::BracketedUpstreams) => target.trim_matches(['[', ']']),
        None => target,
    };
    let read = if release.has(Behaviour::ScopedUpstreams) { go::scoped_ip } else { go::ip };
    ensure(read(host, release).is_some())
}

pub(crate) fn host_name(text: &str, schemes: &[String], release: Release) -> Verdict {
    let (_, target) = split_scheme(text, schemes)?;
    let host = go::split_host_port(target).map_or(target, |(host, _)| host);
    ensure(may_resolve(host.rsplit_once('%').map_or(host, |(host, _)| host), release))
}

/// The likely faults after a URL's `//`: a port that is not a number, or a stray character.
fn has_sound_host(after_scheme: &str) -> bool {
    let authority = after_scheme.split(['/', '?', '#']).next().unwrap_or_default();
    let host = authority.rsplit([']', '@']).next().unwrap_or_default();
    let port = host.rsplit_once(':').map_or("", |(_, port)| port);
    port.bytes().all(|byte| byte.is_ascii_digit()) && !host.ends_with('%') && !host.contains(['{', '}', ' ', '\\'])
}

pub(crate) fn tap_url(text: &str) -> Verdict {
    require(text.strip_prefix("tcp://").is_none_or(has_sound_host), "the host or port is not valid")
}

/// What Kubernetes's client takes for a server: a URL, or a host with no path.
pub(crate) fn is_api_server(text: &str) -> bool {
    match text.split_once("://") {
        Some((_, rest)) => !rest.starts_with('/') && has_sound_host(rest),
        None => text.split_once('/').is_none_or(|(_, path)| path.is_empty()) && has_sound_host(text),
    }
}
