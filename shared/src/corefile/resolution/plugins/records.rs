//! Resource records, read from the text of a zone file or of a template.

use std::collections::{BTreeMap, HashMap, HashSet};

use hickory_proto::{rr::Name, serialize::txt::Parser};

use crate::{budget::Meter, corefile::resolution::names};

/// The data of one name's records, by type.
pub(super) type Node = BTreeMap<String, Vec<String>>;

#[derive(Default)]
pub(super) struct Records {
    pub nodes: HashMap<String, Node>,
    /// The names that have others below them.
    pub parents: HashSet<String>,
}

impl Records {
    /// `None` if the library cannot read the text, which CoreDNS still may.
    pub(super) fn parse(text: &str, origin: &str, meter: Meter) -> Option<Self> {
        // The library would read an included file from this machine's disk.
        let includes = text.as_bytes().windows(8).any(|bytes| bytes.eq_ignore_ascii_case(b"$INCLUDE"));
        // It compares each record with the others of its name.
        let lines = text.lines().count();
        if includes || !meter.charge(2000 + 300 * text.len() + 10 * lines * lines, 20 * text.len() + 600 * lines) {
            return None;
        }
        // CoreDNS has a default for the TTL, and the library has none.
        let parser = Parser::new(format!("$TTL 3600\n{text}\n"), None, Some(Name::from_ascii(origin).ok()?));
        let mut records = Self::default();
        for record in parser.parse().ok()?.1.values().flat_map(|set| set.records_without_rrsigs()) {
            let name = record.name.to_ascii().to_ascii_lowercase();
            records.parents.extend(names::ancestry(&name).skip(1).map(str::to_owned));
            let data = records.nodes.entry(name).or_default().entry(record.record_type().to_string()).or_default();
            data.push(record.data.to_string());
        }
        Some(records)
    }
}
