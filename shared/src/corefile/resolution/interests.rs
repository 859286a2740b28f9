//! The names, types and clients that some plugins tell apart. One query for each class of these shows
//! all that the plugins do.

use std::{
    collections::{BTreeSet, HashSet},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use ipnet::IpNet;
use itertools::Itertools;

use super::{
    names::{self, Zones},
    pattern::Matcher,
};
use crate::corefile::model::Token;

/// Where nothing is known of the client, it is taken for a pod of a usual network.
pub(super) const SOME_POD: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 244, 0, 1));
pub(super) const SOME_V6_POD: IpAddr = IpAddr::V6(Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 1));

/// A rule that gives a query another name.
#[derive(Clone, Copy)]
pub(super) struct Renaming<'r> {
    pub at: Token,
    pub from: &'r Matcher,
    pub to: &'r str,
    /// Later rules see the new name.
    pub continues: bool,
}

/// A line that is there to decide some queries.
pub(super) struct Claim<'r> {
    pub at: Token,
    pub zone: &'r str,
    pub record_type: &'r str,
}

#[derive(Default)]
pub(super) struct Interests<'r> {
    /// Each makes two classes: the name itself, and the other names below it.
    pub zones: Vec<String>,
    /// Names of further classes.
    pub samples: Vec<String>,
    /// Tests on a name's text that no zone can stand for.
    pub patterns: Vec<(Token, &'r Matcher)>,
    pub renamings: Vec<Renaming<'r>>,
    pub claims: Vec<Claim<'r>>,
    /// Empty if every type fares alike.
    pub types: BTreeSet<&'r str>,
    /// Further types, which differ only in how a plugin says that it has no record.
    pub types_of_misses: BTreeSet<&'r str>,
    pub networks: Vec<IpNet>,
    /// Some answers depend on what the server says of another name.
    pub has_aliases: bool,
}

/// An address that stands for those of the narrowest network that it is in.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Client {
    pub address: IpAddr,
    pub network: Option<IpNet>,
}

impl<'r> Interests<'r> {
    pub(super) fn add_zones(&mut self, zones: &Zones) {
        self.zones.extend(zones.iter().map(str::to_owned));
    }

    pub(super) fn claim(&mut self, at: Token, zones: &'r Zones, record_type: &'r str) {
        self.add_zones(zones);
        let forward_first = zones.iter().min_by_key(|zone| names::is_reverse(zone));
        self.claims.extend(forward_first.map(|zone| Claim { at, zone, record_type }));
    }

    pub(super) fn add_matcher(&mut self, at: Token, matcher: &'r Matcher) {
        match matcher {
            Matcher::Exact(name) => self.zones.push(name.clone()),
            Matcher::Suffix(text) if text.starts_with('.') => self.zones.extend(names::parent(text).map(str::to_owned)),
            Matcher::Suffix(text) => {
                // A suffix is text, so `corp.example` takes `mycorp.example` too.
                self.zones.push(text.clone());
                self.samples.push(format!("my{text}"));
                self.patterns.push((at, matcher));
            }
            _ => self.patterns.push((at, matcher)),
        }
    }

    /// The types to ask for a name. If there are several, the last stands for all others.
    pub(super) fn types_for(&self, name: &str) -> Vec<&'r str> {
        let first = if names::is_reverse(name) { "PTR" } else { "A" };
        if self.types.is_empty() {
            return vec![first];
        }
        let other = ["MX", "SRV", "CAA", "NAPTR", "SSHFP"].into_iter().find(|other| !self.types.contains(other));
        [first, "A", "AAAA"].into_iter().chain(self.types.iter().copied()).chain(other).unique().collect()
    }

    /// One client for each class, with `preferred` addresses first.
    pub(super) fn clients(&self, preferred: &[IpAddr]) -> Vec<Client> {
        let networks: HashSet<_> = self.networks.iter().map(IpNet::trunc).collect();
        let lengths = networks.iter().map(IpNet::prefix_len).sorted_unstable().dedup().collect_vec();
        let class = |address| {
            let mut around = lengths.iter().rev().filter_map(|&length| Some(IpNet::new(address, length).ok()?.trunc()));
            Client { address, network: around.find(|network| networks.contains(network)) }
        };
        // Whoever tells loopback addresses apart is on loopback.
        let local = self.networks.iter().map(IpNet::network).find(|address| address.is_ipv4() && address.is_loopback());
        let edges = self.networks.iter().flat_map(|it| [after(it.network()), it.network(), after(it.broadcast())]);
        let usual = preferred.iter().copied().chain(local.map(|_| Ipv4Addr::LOCALHOST.into())).chain([SOME_POD]);
        let addresses = usual.chain(edges).filter(|address| !address.is_unspecified());
        addresses.map(class).unique_by(|client| client.network).collect()
    }
}

pub(super) fn after(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(address) => Ipv4Addr::from_bits(address.to_bits().wrapping_add(1)).into(),
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits().wrapping_add(1)).into(),
    }
}
