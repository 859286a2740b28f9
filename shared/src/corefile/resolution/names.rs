//! Domain names, each in lower case and with its final dot.

use std::{
    collections::HashMap,
    iter,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use itertools::Itertools;

use crate::corefile::suggest::distance;

pub(super) const ROOT: &str = ".";
pub(super) const USUAL_DOMAIN: &str = "cluster.local.";
pub(super) const REVERSE_V4: &str = "in-addr.arpa.";
pub(super) const REVERSE_V6: &str = "ip6.arpa.";
/// The label of an example that stands for any name.
pub(super) const SOME_LABEL: &str = "host";

pub(super) fn parent(name: &str) -> Option<&str> {
    match name.split_once('.')? {
        ("", "") => None,
        (_, "") => Some(ROOT),
        (_, rest) => Some(rest),
    }
}

/// The name itself, and each zone above it up to the root.
pub(super) fn ancestry(name: &str) -> impl Iterator<Item = &str> {
    iter::successors(Some(name), |name| parent(name))
}

pub(super) fn child(labels: &str, zone: &str) -> String {
    [labels, ".", zone.trim_start_matches('.')].concat()
}

/// The labels of `name` before `zone`, if it is that zone or lies in it.
pub(super) fn within<'n>(name: &'n str, zone: &str) -> Option<&'n str> {
    if zone == ROOT {
        return name.strip_suffix('.');
    }
    let labels = name.strip_suffix(zone)?;
    if labels.is_empty() { Some(labels) } else { labels.strip_suffix('.') }
}

/// As people write it.
pub(super) fn shown(name: &str) -> &str {
    if name == ROOT { name } else { name.trim_end_matches('.') }
}

pub(super) fn is_reverse(name: &str) -> bool {
    within(name, REVERSE_V4).or(within(name, REVERSE_V6)).is_some()
}

pub(super) fn reverse_name(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => child(&address.octets().iter().rev().join("."), REVERSE_V4),
        IpAddr::V6(address) => child(&format!("{:032x}", address.to_bits()).chars().rev().join("."), REVERSE_V6),
    }
}

pub(super) fn address_of(name: &str) -> Option<IpAddr> {
    if let Some(labels) = within(name, REVERSE_V4) {
        return labels.rsplit('.').join(".").parse::<Ipv4Addr>().ok().map(IpAddr::from);
    }
    // CoreDNS reads the labels in fours, and drops up to three that are left over.
    let labels = within(name, REVERSE_V6).filter(|labels| labels.split('.').count() / 4 == 8)?;
    let digits = Some(labels.rsplit('.').take(32).join("")).filter(|digits| digits.len() == 32)?;
    u128::from_str_radix(&digits, 16).ok().map(|bits| Ipv6Addr::from_bits(bits).to_canonical())
}

/// A name below `zone` that is not `is_taken`. In a reverse zone it is that of an address.
pub(super) fn below(zone: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let count = |labels: &str| labels.split_terminator('.').count();
    let missing = match (within(zone, REVERSE_V4), within(zone, REVERSE_V6)) {
        (Some(labels), _) => 4_usize.saturating_sub(count(labels)),
        (_, Some(labels)) => 32_usize.saturating_sub(count(labels)),
        _ => 0,
    };
    let address = (1..10).rev().map(|digit| child(&digit.to_string(), zone)).take(9 * missing).find(|it| !is_taken(it));
    if let Some(address) = address {
        return "1.".repeat(missing - 1) + &address;
    } else if zone == ROOT && !is_taken("org.") {
        return "example.org.".to_owned();
    }
    let labels = iter::once(SOME_LABEL.to_owned()).chain((2..).map(|number| format!("{SOME_LABEL}{number}")));
    labels.map(|label| child(&label, zone)).find(|name| !is_taken(name)).expect("the labels never run out")
}

/// Whether a zone is one edit away from the `real` one. `cluster2.local` is another cluster, and no slip.
pub(super) fn is_slip(zone: &str, real: &str) -> bool {
    let digits = |text: &str| text.bytes().filter(u8::is_ascii_digit).collect_vec();
    let shares_an_end = zone.get(..2) == real.get(..2) || zone.rsplit('.').next() == real.rsplit('.').next();
    shares_an_end && zone.len().abs_diff(real.len()) < 2 && distance(zone, real) == 1 && digits(zone) == digits(real)
}

/// A sorted list of zones.
#[derive(Clone, Debug, Default)]
pub(super) struct Zones(Vec<String>);

impl FromIterator<String> for Zones {
    fn from_iter<I: IntoIterator<Item = String>>(zones: I) -> Self {
        Self(zones.into_iter().sorted_unstable().dedup().collect())
    }
}

impl Zones {
    /// The longest that holds the name.
    pub(super) fn matching<'n>(&self, name: &'n str) -> Option<&'n str> {
        ancestry(name).find(|zone| self.0.binary_search_by(|known| known.as_str().cmp(zone)).is_ok())
    }

    pub(super) fn hold(&self, name: &str) -> bool {
        self.matching(name).is_some()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

/// Rules in the order of the file, found by their zones without trying each.
pub(super) struct ByZone<Rule> {
    pub rules: Vec<(Zones, Rule)>,
    /// Empty while the rules are few.
    index: HashMap<String, Vec<usize>>,
}

impl<Rule> ByZone<Rule> {
    pub(super) fn new(rules: Vec<(Zones, Rule)>) -> Self {
        let indexed = if rules.len() > 8 { &rules[..] } else { &[] };
        let entries =
            indexed.iter().zip(0..).flat_map(|((zones, _), at)| zones.iter().map(move |zone| (zone.into(), at)));
        Self { index: entries.into_group_map(), rules }
    }

    /// Each rule that is for the name, with its position and the zone that matched.
    pub(super) fn matching<'n>(&self, name: &'n str) -> impl Iterator<Item = (usize, &'n str, &Rule)> {
        let few = 0..if self.index.is_empty() { self.rules.len() } else { 0 };
        let indexed = ancestry(name).filter_map(|zone| self.index.get(zone)).kmerge().copied().dedup();
        few.chain(indexed).filter_map(move |at| Some((at, self.rules[at].0.matching(name)?, &self.rules[at].1)))
    }
}
