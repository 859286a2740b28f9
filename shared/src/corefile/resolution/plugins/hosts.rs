//! `hosts`: addresses from a file, and from the plugin's own block.

use std::{cell::OnceCell, collections::HashMap, net::IpAddr};

use itertools::Itertools;

use crate::corefile::{
    Contents, codes, go,
    knowledge::Behaviour,
    model::{Token, Word},
    resolution::{
        interests::Interests,
        lines::Lines,
        names::{self, SOME_LABEL, Zones},
        outcome::{DROP, Outcome, SERVFAIL, Source, fingerprint},
        visit::{Flow, Handler, Visit},
    },
    zones::normal_name,
};

type Entries = HashMap<Box<str>, Vec<IpAddr>>;

pub(super) struct Hosts {
    at: Token,
    zones: Zones,
    fallthrough: Zones,
    /// Those of the file, and those of the block. Both answer.
    entries: [Entries; 2],
    /// The path of a file that is out of sight.
    unseen: Option<String>,
    /// `None` with `no_reverse`.
    names_of: Option<OnceCell<HashMap<IpAddr, Vec<String>>>>,
    has_wildcards: bool,
    /// A name that it knows gets an empty answer for another type, and does not fall through.
    keeps_known_names: bool,
    /// Types that a hosts file cannot hold fall through all the same.
    passes_other_types: bool,
    on_a_miss: &'static str,
}

impl Hosts {
    pub(super) fn read(lines: &Lines) -> Option<Self> {
        let (line, release) = (lines.uses().next()?, lines.release());
        let zones = lines.zones_or_the_blocks(line.arguments.get(1..).unwrap_or_default())?;
        let address = |text: &str| go::scoped_ip(text, release).map(|address| address.to_canonical());
        let add = |entries: &mut Entries, address, name: &str| {
            let name = normal_name(name);
            let is_served = zones.hold(&name);
            if is_served && release.meter.charge(500, 140 + name.len()) {
                entries.entry(name.into()).or_insert_with(|| Vec::with_capacity(1)).push(address);
            }
            is_served
        };
        let (mut of_file, mut of_block, mut unseen) = (Entries::new(), Entries::new(), None);
        match line.arguments.first().map(|&path| (path, lines.read(path))) {
            Some((_, Contents::Text(text))) => {
                for mut words in text.lines().map(|line| line.split('#').next().unwrap_or(line).split_whitespace()) {
                    let Some(address) = words.next().and_then(address) else { continue };
                    for name in words.take_while(|_| release.meter.spend(200)) {
                        add(&mut of_file, address, name);
                    }
                }
            }
            Some((path, Contents::Unknown)) => unseen = Some(path.to_string()),
            _ => {}
        }
        for (first, names) in line.options() {
            if first.is_unknown() || names.iter().any(Word::is_unknown) {
                return None;
            }
            let Some(address) = address(first.text) else { continue };
            for name in names.iter().filter(|name| !add(&mut of_block, address, name.text)) {
                let message = format!("`hosts` ignores {name}, which is outside its zones");
                let fix = "name its zone after the file, as in `hosts /dev/null ZONE`, or move it to that zone's block";
                lines.remark(name.token, codes::NO_EFFECT.warning(message).with_fix(fix));
            }
        }
        Some(Self {
            at: line.at,
            fallthrough: lines.fallthrough(line.last("fallthrough"))?,
            entries: [of_file, of_block],
            zones,
            unseen,
            names_of: (!line.has("no_reverse")).then(OnceCell::new),
            has_wildcards: lines.has(Behaviour::HostsWildcards),
            keeps_known_names: lines.has(Behaviour::HostsKeepKnownNames),
            passes_other_types: lines.has(Behaviour::HostsPassOtherTypes) || line.has("fallthrough_unsupported"),
            on_a_miss: if lines.has(Behaviour::HostsMissFails) { SERVFAIL } else { DROP },
        })
    }

    fn is_wildcard(&self, name: &str) -> bool {
        self.has_wildcards && name.starts_with("*.")
    }

    fn addresses(&self, name: &str, wants_v4: bool) -> Vec<String> {
        let wildcard = names::parent(name).map(|zone| names::child("*", zone));
        let lookup = |entries: &Entries| {
            let of = |name: &str| {
                entries.get(name).into_iter().flatten().filter(|it| it.is_ipv4() == wants_v4).collect_vec()
            };
            let own = of(name);
            let found = match &wildcard {
                Some(wildcard) if own.is_empty() && self.has_wildcards => of(wildcard),
                _ => own,
            };
            found.into_iter().map(ToString::to_string).collect_vec()
        };
        self.entries.iter().flat_map(lookup).collect()
    }

    fn names_at(&self, reverse_name: &str) -> Option<&Vec<String>> {
        let names_of = self.names_of.as_ref()?.get_or_init(|| {
            let named = self.entries.iter().flatten().filter(|(name, _)| !self.is_wildcard(name));
            let pairs =
                named.flat_map(|(name, addresses)| addresses.iter().map(|&address| (address, name.to_string())));
            pairs.sorted().into_group_map()
        });
        names_of.get(&names::address_of(reverse_name)?)
    }
}

impl Handler for Hosts {
    fn handle(&self, visit: &mut Visit) -> Flow {
        let is_reverse = visit.record_type == "PTR";
        if !is_reverse && !self.zones.hold(&visit.name) {
            return Flow::GoesOn;
        }
        let falls_through = self.fallthrough.hold(&visit.name);
        let [v4, v6] = [true, false].map(|wants_v4| self.addresses(&visit.name, wants_v4));
        visit.meter.spend(600 + 300 * (v4.len() + v6.len()));
        let is_known = !is_reverse && (!v4.is_empty() || !v6.is_empty());
        let answers = match visit.record_type {
            "PTR" => self.names_at(&visit.name).cloned().unwrap_or_default(),
            "A" => v4,
            "AAAA" => v6,
            _ if falls_through && self.passes_other_types => return visit.fall_through(self.at),
            _ => Vec::new(),
        };
        if let Some(path) = &self.unseen {
            visit.add_unknown(self.at, Source::UnseenList, &format!("{path} is out of sight"), fingerprint(path));
        }
        if !answers.is_empty() || is_known && (self.keeps_known_names || !falls_through) {
            visit.end(self.at, Outcome { is_specific: true, ..Outcome::records(answers) })
        } else if falls_through || is_reverse {
            visit.fall_through(self.at)
        } else {
            visit.end(self.at, Outcome::without_fallthrough(self.on_a_miss, "has no `fallthrough`"))
        }
    }

    fn add_interests<'r>(&'r self, interests: &mut Interests<'r>) {
        interests.claim(self.at, &self.zones, "A");
        interests.add_zones(&self.fallthrough);
        interests.types.extend(["A", "PTR"]);
        for (name, addresses) in self.entries.iter().flatten() {
            if self.is_wildcard(name)
                && let Some(zone) = names::parent(name)
            {
                // A wildcard stands for one label.
                interests.samples.push(names::child(&[SOME_LABEL; 2].join("."), zone));
                interests.zones.push(zone.to_owned());
            } else {
                interests.zones.push(name.to_string());
                interests.zones.extend(addresses.iter().copied().map(names::reverse_name));
            }
        }
    }
}
