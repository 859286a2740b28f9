//! `file` and `auto`: authoritative answers from zone files.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::records::{Node, Records};
use crate::corefile::{
    Contents, codes,
    knowledge::Behaviour,
    model::Token,
    resolution::{
        interests::{Claim, Interests},
        lines::Lines,
        names::{self, SOME_LABEL, Zones, ancestry, child},
        outcome::{Alias, NXDOMAIN, Outcome, REFUSED, SERVFAIL, fingerprint},
        pattern::Regex,
        visit::{Flow, Handler, Visit},
    },
    zones::normal_name,
};

const MAX_ALIASES: usize = 8;

pub(super) struct ZoneFiles {
    at: Token,
    zones: BTreeMap<String, (Token, Zone)>,
    /// `auto` looks for a file only within these.
    origins: Option<Zones>,
    fallthrough: Zones,
    refuses_if_last: bool,
    /// `auto` fails a name of its origins that no file is for.
    fails_without_file: bool,
    wildcards_are_strict: bool,
}

enum Zone {
    Read(Records),
    Missing,
    /// With why, and a fingerprint of what is known of it.
    Unseen(String, u64),
}

enum Lookup {
    Ends(Outcome),
    /// `fallthrough` applies.
    Misses(Outcome),
    Unknown,
}

impl ZoneFiles {
    fn new(at: Token, lines: &Lines) -> Self {
        Self {
            at,
            zones: BTreeMap::new(),
            origins: None,
            fallthrough: Zones::default(),
            refuses_if_last: lines.has(Behaviour::FilesRefuse),
            fails_without_file: false,
            wildcards_are_strict: lines.has(Behaviour::StrictWildcards),
        }
    }

    pub(super) fn of_files(lines: &Lines) -> Option<Self> {
        let mut files = Self::new(lines.uses().next()?.at, lines);
        files.fallthrough = lines.fallthrough(lines.uses().filter_map(|line| line.last("fallthrough")).last())?;
        let mut is_any_missing = false;
        for line in lines.uses() {
            let (&path, origins) = line.arguments.split_first()?;
            let contents = lines.read(path);
            is_any_missing |= contents == Contents::Missing;
            for origin in lines.zones_or_the_blocks(origins)?.iter() {
                let unseen = |why: &str| Zone::Unseen(format!("{path} {why}"), fingerprint((path.text, &contents)));
                let zone = match &contents {
                    Contents::Missing => Zone::Missing,
                    Contents::Unknown => unseen("is out of sight"),
                    Contents::Text(_) if is_any_missing => {
                        unseen("is not read until a reload, as an earlier zone file is missing")
                    }
                    Contents::Text(text) => match Records::parse(text, origin, lines.release().meter) {
                        Some(records) if has_soa(&records, origin) => Zone::Read(records),
                        Some(records) if records.nodes.values().all(|node| !node.contains_key("SOA")) => {
                            let message = format!("the zone file {path} has no SOA record: CoreDNS would exit");
                            lines.remark(path.token, codes::INCOMPLETE.error(message));
                            Zone::Missing
                        }
                        Some(_) => unseen("has its SOA record for another zone"),
                        None => {
                            let message =
                                format!("{path} was not checked, as kubectl-kcp cannot read it as a zone file");
                            lines.remark(path.token, codes::NOT_CHECKED.warning(message));
                            unseen("has syntax that kubectl-kcp does not read")
                        }
                    },
                };
                files.zones.insert(origin.to_owned(), (line.at, zone));
            }
        }
        Some(files)
    }

    pub(super) fn of_folder(lines: &Lines) -> Option<Self> {
        let (line, context) = (lines.uses().exactly_one().ok()?, lines.context);
        let (meter, origins) = (lines.release().meter, lines.zones_or_the_blocks(line.arguments)?);
        let mut files = Self::new(line.at, lines);
        let directory = line.last("directory").filter(|words| words.iter().all(|word| !word.is_unknown()))?;
        let argument = |index: usize, default| directory.get(index).map_or(default, |word| word.text);
        let (pattern, template) = (Regex::new(argument(1, r"db\.(.*)")), argument(2, "{1}"));
        let found = context.environment.files_under(&lines.path(argument(0, "")), context.path);
        lines.note_read(&found);
        if found.is_none() {
            let unseen = || Zone::Unseen(format!("the folder {} is out of sight", directory[0]), lines.fingerprint());
            files.zones.extend(origins.iter().map(|origin| (origin.to_owned(), (line.at, unseen()))));
        }
        for (name, text) in found.iter().flatten() {
            let Some(groups) = pattern.groups(name, meter).ok()? else { continue };
            let origin = normal_name(&groups.fill(template));
            let zone = match Records::parse(text, &origin, meter) {
                Some(records) if has_soa(&records, &origin) => Zone::Read(records),
                _ => Zone::Unseen(format!("the file for {origin} cannot be read as its zone file"), fingerprint(text)),
            };
            files.zones.entry(origin).or_insert((line.at, zone));
        }
        Some(Self { origins: Some(origins), fails_without_file: !lines.has(Behaviour::AutoPassesOn), ..files })
    }

    fn lookup(&self, records: &Records, origin: &str, name: &str, record_type: &str) -> Lookup {
        // CoreDNS keeps the SOA and NS records of the top apart from the rest.
        let is_kept_apart = |name: &str, record_type: &str| name == origin && ["SOA", "NS"].contains(&record_type);
        let node_of =
            |name: &str| records.nodes.get(name).filter(|node| node.keys().any(|it| !is_kept_apart(name, it)));
        let is_cut = |name: &str| name != origin && records.nodes.get(name).is_some_and(|node| node.contains_key("NS"));
        let of_type = |node: &Node, record_type: &str| node.get(record_type).cloned().unwrap_or_default();
        if is_kept_apart(name, record_type) {
            return Lookup::Ends(Outcome::records(of_type(&records.nodes[origin], record_type)));
        }
        let below_the_top = || ancestry(name).take_while(|ancestor| *ancestor != origin);
        if below_the_top().any(|cut| is_cut(cut) && (cut, record_type) != (name, "DS")) {
            return Lookup::Ends(Outcome { why: "delegates it to other servers", ..Outcome::records(Vec::new()) });
        }
        let no_such_name = || {
            let exists = records.parents.contains(name);
            Lookup::Misses(if exists {
                Outcome::records(Vec::new())
            } else {
                Outcome::rcode(NXDOMAIN, "has no such name")
            })
        };
        let node = match node_of(name) {
            Some(node) => node,
            None => {
                let exists = |it: &str| {
                    records.nodes.contains_key(it) || self.wildcards_are_strict && records.parents.contains(it)
                };
                let missing = below_the_top().filter(|ancestor| node_of(ancestor).is_none());
                let Some(zone) = missing.filter_map(names::parent).find(|zone| exists(&child("*", zone))) else {
                    return no_such_name();
                };
                let mut between = ancestry(name).skip(1).take_while(|ancestor| *ancestor != zone);
                if self.wildcards_are_strict && between.any(|closer| records.parents.contains(closer)) {
                    return no_such_name();
                }
                let Some(node) = node_of(&child("*", zone)) else { return Lookup::Ends(Outcome::records(Vec::new())) };
                node
            }
        };

        let (mut node, mut answers) = (node, Vec::new());
        while record_type != "CNAME"
            && let Some(target) = node.get("CNAME").and_then(|targets| targets.first())
        {
            let target = target.to_ascii_lowercase();
            answers.push(target.clone());
            if answers.len() > MAX_ALIASES || ancestry(&target).any(is_cut) || ["NS", "SOA"].contains(&record_type) {
                return Lookup::Unknown;
            }
            let Some(next) = node_of(&target) else {
                let alias = Some(Alias { target, passes_rcode_on: true });
                return Lookup::Ends(Outcome { alias, ..Outcome::records(answers) });
            };
            node = next;
        }
        answers.extend(of_type(node, record_type));
        Lookup::Ends(Outcome::records(answers))
    }
}

fn has_soa(records: &Records, origin: &str) -> bool {
    records.nodes.get(origin).is_some_and(|node| node.contains_key("SOA"))
}

impl Handler for ZoneFiles {
    fn handle(&self, visit: &mut Visit) -> Flow {
        let name = visit.name.clone();
        if self.origins.as_ref().is_some_and(|origins| !origins.hold(&name)) {
            return Flow::GoesOn;
        }
        let Some((origin, (at, zone))) = ancestry(&name).find_map(|zone| self.zones.get_key_value(zone)) else {
            let rcode = if self.fails_without_file { SERVFAIL } else { REFUSED };
            let is_final = self.fails_without_file || self.refuses_if_last && visit.is_last;
            return if is_final {
                visit.end(self.at, Outcome::rcode(rcode, "has no zone for it"))
            } else {
                Flow::GoesOn
            };
        };
        let falls_through = self.fallthrough.hold(&name);
        let lookup = match zone {
            Zone::Read(records) => self.lookup(records, origin, &name, visit.record_type),
            Zone::Missing => Lookup::Ends(Outcome::rcode(SERVFAIL, "has no zone file")),
            Zone::Unseen(why, contents) => {
                let flow = visit.end_unknown(*at, why, *contents);
                return if falls_through || self.origins.is_some() { Flow::GoesOn } else { flow };
            }
        };
        match lookup {
            Lookup::Misses(_) if falls_through => visit.fall_through(*at),
            Lookup::Ends(outcome) | Lookup::Misses(outcome) => {
                visit.meter.spend(3000 + 100 * outcome.answers.as_ref().map_or(0, Vec::len));
                visit.end(*at, Outcome { is_specific: true, ..outcome })
            }
            Lookup::Unknown => visit.end_unknown(*at, "where this alias leads cannot be computed", 0),
        }
    }

    fn add_interests<'r>(&'r self, interests: &mut Interests<'r>) {
        interests.add_zones(&self.fallthrough);
        self.origins.iter().for_each(|origins| interests.add_zones(origins));
        for (origin, (at, zone)) in &self.zones {
            interests.zones.push(origin.clone());
            interests.claims.push(Claim { at: *at, zone: origin, record_type: "A" });
            let Zone::Read(records) = zone else { continue };
            let names = records.nodes.keys().chain(&records.parents);
            for name in names.filter(|name| names::within(name, origin).is_some()) {
                match name.strip_prefix("*.") {
                    Some(zone) => interests.samples.push(child(&[SOME_LABEL; 2].join("."), zone)),
                    None => interests.zones.push(name.clone()),
                }
            }
            interests.types.extend(records.nodes.values().flat_map(Node::keys).map(String::as_str));
            interests.has_aliases |= records.nodes.values().any(|node| node.contains_key("CNAME"));
        }
    }
}
