//! The zones that server blocks and plugins name, and how they lie to each other.

use std::{cell::OnceCell, collections::HashSet};

use super::outline::Server;

/// A server block's key, in its parts.
pub struct Key<'a> {
    pub scheme: &'a str,
    pub zone: &'a str,
    pub port: &'a str,
}

impl<'a> Key<'a> {
    pub fn parse(key: &'a str) -> Self {
        let key = key.trim_end_matches(',');
        let (scheme, rest) = key.split_at(key.find("://").map_or(0, |separator| separator + 3));
        let (zone, port) =
            rest.split_at(rest.rfind(':').filter(|&colon| !rest[colon..].contains('/')).unwrap_or(rest.len()));
        Self { scheme, zone, port }
    }

    /// The transport and port, spelled one way.
    pub fn listener(&self) -> String {
        let scheme = self.scheme.trim_start_matches("dns://");
        [scheme, if scheme.is_empty() && self.port.is_empty() { ":53" } else { self.port }].concat()
    }
}

/// A zone's labels from the root down. An IPv4 network stands for its reverse zone.
pub fn labels(zone: &str) -> Vec<String> {
    if let Some((Ok(address), Ok(bits))) =
        zone.split_once('/').map(|(ip, bits)| (ip.parse::<std::net::Ipv4Addr>(), bits.parse::<usize>()))
    {
        let octets = address.octets().into_iter().take(bits / 8).map(|octet| octet.to_string());
        return ["arpa", "in-addr"].map(str::to_owned).into_iter().chain(octets).collect();
    }
    zone.rsplit('.').filter(|label| !label.is_empty()).map(str::to_ascii_lowercase).collect()
}

/// The zones of all server blocks, by transport and port. Few migrations ask.
pub struct Served<'d> {
    servers: &'d [Server<'d>],
    zones: OnceCell<HashSet<(String, Vec<String>)>>,
}

impl<'d> Served<'d> {
    pub fn by(servers: &'d [Server<'d>]) -> Self {
        Self { servers, zones: OnceCell::new() }
    }

    /// Whether another block takes the queries for `zone` from the one with this key.
    pub fn overrides(&self, key: &Key, zone: &[String]) -> bool {
        let keys = || self.servers.iter().flat_map(|server| server.keys).flat_map(|line| line.words()).map(Key::parse);
        let zones = self.zones.get_or_init(|| keys().map(|key| (key.listener(), labels(key.zone))).collect());
        (labels(key.zone).len() + 1..=zone.len()).any(|depth| zones.contains(&(key.listener(), zone[..depth].to_vec())))
    }
}

/// Whether `narrow` is `wide` or lies below it.
pub fn covers(wide: &str, narrow: &str) -> bool {
    labels(narrow).starts_with(&labels(wide))
}

/// The number of the first word that names a zone. `file` takes its path before them.
pub fn first_zone(plugin: &str) -> usize {
    if plugin == "file" { 2 } else { 1 }
}
