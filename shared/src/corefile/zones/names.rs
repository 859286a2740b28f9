//! The zones that one word stands for. A CIDR of a few bytes can stand for 128, so those are kept as
//! a range and spelled out only on demand.

use std::{fmt::Write, net::IpAddr};

use crate::corefile::{Release, knowledge::Behaviour};

/// Fully qualified. There is at least one.
#[derive(Clone)]
pub(crate) enum Names {
    One(String),
    Reverse(Reverse),
}

/// The reverse zones of `count` networks in a row.
#[derive(Clone, Copy)]
pub(crate) struct Reverse {
    tree: &'static Tree,
    /// How many labels each has under the tree's root.
    depth: u32,
    /// The labels of the first, as a number.
    first: u128,
    /// A power of two up to 128, which divides `first`.
    count: u32,
}

/// The reverse zones of one family of addresses.
#[derive(PartialEq)]
struct Tree {
    root: &'static str,
    label_bits: u32,
    address_bits: u32,
}

const V4: &Tree = &Tree { root: "in-addr.arpa.", label_bits: 8, address_bits: 32 };
const V6: &Tree = &Tree { root: "ip6.arpa.", label_bits: 4, address_bits: 128 };

/// Up to 128 zones that are compared at once, each as one bit of a `u128`.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Group {
    One(Box<str>),
    /// `number` is that of any member's labels, without the last seven bits.
    Reverse {
        is_v4: bool,
        depth: u8,
        number: [u8; 16],
    },
}

impl Tree {
    /// The value of a label, if it is spelled as CoreDNS spells those of a CIDR.
    fn value_of(&self, label: &str) -> Option<u8> {
        match label.as_bytes() {
            [b'0'] | [b'1'..=b'9', ..] if self == V4 => label.parse().ok(),
            [b'0'..=b'9' | b'a'..=b'f'] if self == V6 => u8::from_str_radix(label, 16).ok(),
            _ => None,
        }
    }
}

impl Reverse {
    /// The one zone that `name` spells, if a CIDR could stand for it too.
    fn spelled(name: &str) -> Option<Self> {
        let (tree, labels) = [V4, V6].into_iter().find_map(|tree| Some((tree, name.strip_suffix(tree.root)?)))?;
        let mut zone = Self { tree, depth: 0, first: 0, count: 1 };
        for label in labels.split_inclusive('.').rev() {
            zone.first = zone.first << tree.label_bits | u128::from(tree.value_of(label.strip_suffix('.')?)?);
            zone.depth += 1;
        }
        (zone.depth * tree.label_bits <= tree.address_bits).then_some(zone)
    }

    fn name(self, index: u32) -> String {
        let (number, bits) = (self.first + u128::from(index), self.tree.label_bits);
        let mut name = String::new();
        for label in (0..self.depth).map(|place| (number >> (place * bits)) as u32 & ((1 << bits) - 1)) {
            let _ = if self.tree == V4 { write!(name, "{label}.") } else { write!(name, "{label:x}.") };
        }
        name + self.tree.root
    }
}

impl Names {
    pub(crate) fn of_network(ip: IpAddr, bits: u32, release: Release) -> Self {
        let (tree, address) = match ip {
            IpAddr::V4(ip) => (V4, u128::from(ip.to_bits())),
            IpAddr::V6(ip) => (V6, ip.to_bits()),
        };
        let (host_bits, label_bits) = (tree.address_bits - bits, tree.label_bits);
        let labels = tree.address_bits / label_bits;
        if !release.has(Behaviour::CidrExpansion) {
            let dropped = labels.min((host_bits + host_bits % label_bits) / label_bits);
            let first = address.unbounded_shr(dropped * label_bits);
            return Self::Reverse(Reverse { tree, depth: labels - dropped, first, count: 1 });
        }
        let spare_bits = host_bits % if release.has(Behaviour::CidrNibbles) { label_bits } else { 8 };
        let depth = labels - (host_bits - spare_bits) / label_bits;
        let first = address.unbounded_shr(host_bits) << spare_bits;
        Self::Reverse(Reverse { tree, depth, first, count: 1 << spare_bits })
    }

    /// Each name in lower case, for as long as the budget lasts.
    pub(crate) fn normal<'r>(&self, release: Release<'r>) -> impl Iterator<Item = String> + use<'r> {
        let names = self.clone();
        let (count, work) = match &names {
            Self::One(name) => (1, 100 + name.len()),
            // Enough that a set of all the names that can be paid for is a few megabytes.
            Self::Reverse(zones) => (zones.count, 1500 + 50 * zones.depth as usize),
        };
        (0..count).take_while(move |_| release.meter.spend(work)).map(move |index| match &names {
            Self::One(name) => name.to_ascii_lowercase(),
            Self::Reverse(zones) => zones.name(index),
        })
    }

    /// The same as a listener has them, which before 1.14.7 kept the case of a key.
    pub(crate) fn as_keys<'r>(&self, release: Release<'r>) -> impl Iterator<Item = String> + use<'r> {
        let mut written = if let Self::One(name) = self { Some(name.clone()) } else { None };
        self.normal(release).map(move |name| written.take().unwrap_or(name))
    }

    /// Their group, and which of its members they are. Equal zones agree in both, however they were written.
    pub(crate) fn into_members(self) -> (Group, u128) {
        let zones = match self {
            Self::Reverse(zones) => zones,
            Self::One(name) => match Reverse::spelled(&name) {
                Some(zone) => zone,
                None => return (Group::One(name.into()), 1),
            },
        };
        let Reverse { tree, depth, first, count } = zones;
        let group = Group::Reverse { is_v4: tree == V4, depth: depth as u8, number: (first >> 7).to_be_bytes() };
        (group, u128::MAX >> (128 - count) << (first % 128))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;
    use crate::corefile::{Context, Knowledge};

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_network_is_the_zones_that_it_spells(
            ip: IpAddr,
            bits in 0..=128u32,
            version in prop::sample::select(&["1.8.3", "1.8.4", "1.12.1"][..]),
        ) {
            let release = Context::new(Knowledge::builtin(), version.parse().unwrap()).release();
            let names = Names::of_network(ip, if ip.is_ipv4() { bits % 33 } else { bits }, release);
            let (spelled, (group, members)) = (names.normal(release), names.into_members());
            let mut all = 0;
            for (own_group, member) in spelled.map(|name| Names::One(name).into_members()) {
                prop_assert!(own_group == group && all & member == 0);
                all |= member;
            }
            prop_assert_eq!(all, members);
        }
    }
}
