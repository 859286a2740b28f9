//! A plugin that may answer, in a way that the model does not compute.

use crate::corefile::{
    model::{Token, Word},
    resolution::{
        interests::Interests,
        lines::Lines,
        names::Zones,
        outcome::Source,
        visit::{Flow, Handler, Visit},
    },
    zones::normal_name,
};

pub(crate) struct Opaque {
    at: Token,
    why: String,
    fingerprint: u64,
    /// `None` for every name.
    zones: Option<Zones>,
    /// Empty for every type.
    types: &'static [&'static str],
}

impl Opaque {
    pub(crate) fn new(at: Token, why: String, fingerprint: u64) -> Self {
        Self { at, why, fingerprint, zones: None, types: &[] }
    }

    pub(super) fn read(lines: &Lines) -> Self {
        let each = |zones_of: &dyn Fn(&[Word]) -> Option<Zones>| {
            let lists: Option<Vec<_>> = lines.uses().map(|line| zones_of(line.arguments)).collect();
            Some(lists?.iter().flat_map(Zones::iter).map(str::to_owned).collect())
        };
        let field = |index: usize| {
            each(&|words| {
                let known = words
                    .iter()
                    .map(|word: &Word| if word.is_unknown() { None } else { word.text.split(':').nth(index) });
                known.map(|zone| zone.map(normal_name)).collect()
            })
        };
        let listed = || each(&|words| lines.zones_or_the_blocks(words));
        let (zones, types): (_, &[_]) = match lines.plugin {
            "etcd" | "secondary" | "dynupdate" | "federation" => (listed(), &[]),
            "route53" | "clouddns" => (field(0), &[]),
            "azure" => (field(1), &[]),
            "dnssec" => (listed(), &["DNSKEY"]),
            "dns64" => (None, &["AAAA"]),
            "transfer" => (None, &["AXFR", "IXFR"]),
            "tsig" if !lines.uses().any(|line| line.has("require")) => (Some(Zones::default()), &[]),
            _ => (None, &[]),
        };
        let why = format!("what `{}` answers here cannot be computed", lines.plugin);
        Self { zones, types, ..Self::new(lines.reading.words[0].token, why, lines.fingerprint()) }
    }
}

impl Handler for Opaque {
    fn handle(&self, visit: &mut Visit) -> Flow {
        let is_its_type = self.types.is_empty() || self.types.contains(&visit.record_type);
        if is_its_type && self.zones.as_ref().is_none_or(|zones| zones.hold(&visit.name)) {
            visit.add_unknown(self.at, Source::Unknown, &self.why, self.fingerprint);
        }
        Flow::GoesOn
    }

    fn add_interests<'r>(&'r self, interests: &mut Interests<'r>) {
        self.zones.iter().for_each(|zones| interests.add_zones(zones));
        // Nobody resolves names by zone transfers or keys.
        interests.types.extend(self.types.iter().filter(|record_type| **record_type == "AAAA"));
    }
}
