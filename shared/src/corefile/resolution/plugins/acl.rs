//! `acl`: the first policy that fits a query's zone, type and client decides.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::corefile::{
    model::{Token, Word},
    resolution::{
        interests::Interests,
        lines::Lines,
        names::ByZone,
        outcome::{DROP, NOERROR, Outcome, REFUSED},
        visit::{Flow, Handler, Visit},
    },
};

pub(super) struct Acl(ByZone<(Token, Vec<Policy>)>);

struct Policy {
    at: Token,
    /// `None` allows.
    rcode: Option<&'static str>,
    /// Each is `None` for all.
    types: Option<Vec<String>>,
    networks: Option<Vec<IpNet>>,
}

impl Policy {
    fn read(action: Word, words: &[Word]) -> Option<Self> {
        let (mut types, mut networks, mut is_type) = (Vec::new(), Vec::new(), true);
        for word in words {
            match word.text {
                _ if word.is_unknown() => return None,
                section if section.eq_ignore_ascii_case("type") => is_type = true,
                section if section.eq_ignore_ascii_case("net") => is_type = false,
                text if is_type => types.push(text.to_owned()),
                text => networks.push(text),
            }
        }
        let network = |text: &&str| text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
        let is_for_any_client = networks.is_empty() || networks.contains(&"*");
        let is_for_any_type = types.is_empty() || types.iter().any(|name| name == "*" || name == "None");
        let rcode = match &*action.text.to_ascii_lowercase() {
            "block" => Some(REFUSED),
            "filter" => Some(NOERROR),
            "drop" => Some(DROP),
            _ => None,
        };
        let networks =
            if is_for_any_client { None } else { Some(networks.iter().map(network).collect::<Option<_>>()?) };
        Some(Self { at: action.token, rcode, types: (!is_for_any_type).then_some(types), networks })
    }

    fn fits(&self, visit: &Visit) -> bool {
        visit
            .meter
            .spend(20 + 10 * (self.types.as_ref().map_or(0, Vec::len) + self.networks.as_ref().map_or(0, Vec::len)))
            && self.types.as_ref().is_none_or(|types| types.iter().any(|name| name == visit.record_type))
            && self.networks.as_ref().is_none_or(|all| all.iter().any(|network| network.contains(&visit.client)))
    }
}

impl Acl {
    pub(super) fn read(lines: &Lines) -> Option<Self> {
        let rules = lines.uses().map(|line| {
            let policies = line.options().map(|(action, words)| Policy::read(action, words)).collect::<Option<_>>()?;
            Some((lines.zones_or_the_blocks(line.arguments)?, (line.at, policies)))
        });
        Some(Self(ByZone::new(rules.collect::<Option<_>>()?)))
    }
}

impl Handler for Acl {
    fn handle(&self, visit: &mut Visit) -> Flow {
        let found =
            self.0.matching(&visit.name).take_while(|_| visit.meter.spend(100)).find_map(|(_, _, (at, policies))| {
                policies.iter().find(|policy| policy.fits(visit)).map(|policy| (*at, policy))
            });
        let Some((at, policy)) = found else { return Flow::GoesOn };
        let Some(rcode) = policy.rcode else {
            visit.touch(policy.at, || "allows it".to_owned());
            return Flow::GoesOn;
        };
        visit.touch(policy.at, || "fits it".to_owned());
        visit.end(at, Outcome::rcode(rcode, "blocks it"))
    }

    fn add_interests<'r>(&'r self, interests: &mut Interests<'r>) {
        for (zones, (_, policies)) in &self.0.rules {
            interests.add_zones(zones);
            for Policy { types, networks, .. } in policies {
                interests.types.extend(types.iter().flatten().map(String::as_str));
                interests.networks.extend(networks.iter().flatten());
            }
        }
    }
}
