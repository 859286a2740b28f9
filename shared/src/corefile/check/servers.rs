//! The keys of server blocks, and what blocks may not have in common.

use std::collections::{HashMap, HashSet};

use super::{
    Release, codes,
    explain::elsewhere,
    findings::Findings,
    rules::listeners::{Agreement, Settings},
    sources::{Quoted, Sources, Token, Word},
    suggest::{SPACE_BEFORE_BRACE, WITHOUT_DOT},
    values::zone,
};
use crate::{
    corefile::knowledge::{Behaviour, Transport},
    finding::Finding,
};

/// Past this many pairs of key and address in one block, its overlaps are not looked for.
const MAX_BINDINGS: usize = 4096;
/// A CIDR of a few bytes can stand for 128 zones. Those past this number are not compared.
const MAX_ZONES: usize = 1 << 19;

/// One zone of a server block.
pub struct Zone<'s> {
    pub key: Word<'s>,
    pub name: String,
    pub transport: &'s Transport,
    port: u16,
}

pub struct Zones<'s> {
    pub list: Vec<Zone<'s>>,
    /// No key was unknown or faulty.
    pub complete: bool,
}

/// What a block's plugins change about where it listens.
#[derive(Default)]
pub struct Traits<'s> {
    pub addresses: Vec<&'s str>,
    pub has_view: bool,
    pub has_tls: bool,
    pub listener: Settings<'s>,
    /// For all we know it listens elsewhere, or has a view.
    pub uncertain: bool,
}

pub fn without_comma(key: &str) -> &str {
    key.strip_suffix(',').unwrap_or(key)
}

pub fn zones<'s>(sources: &'s Sources, keys: &[Token], release: Release<'s>, findings: &mut Findings) -> Zones<'s> {
    let mut zones = Zones { list: Vec::new(), complete: true };
    for key in keys.iter().map(|&key| sources.word(key)) {
        let before = zones.list.len();
        if !key.is_unknown() && before < MAX_ZONES && !findings.is_full() {
            read_key(key, release, &mut zones.list, findings);
        }
        zones.complete &= zones.list.len() > before;
    }
    zones
}

fn read_key<'s>(key: Word<'s>, release: Release<'s>, zones: &mut Vec<Zone<'s>>, findings: &mut Findings) {
    let text = without_comma(key.text);
    let (transport, address) = zone::split_transport(text, release);
    let (Some(transport), parsed) = (transport, zone::parse(address, release)) else { return };
    let (names, port) = match parsed {
        Ok(parsed) => parsed,
        Err(reason) => {
            let fault = codes::BAD_KEY.error(format!("{key} is not a valid zone: {reason}"));
            let fault = Finding { fix: zone::has_leading_dot(address).then(|| WITHOUT_DOT.into()), ..fault };
            let finding = match elsewhere(release, |other| zone::parse(address, other).is_ok()) {
                _ if key.text.ends_with('{') => fault.with_fix(SPACE_BEFORE_BRACE),
                Some(elsewhere) => elsewhere.of_value(&key.to_string(), fault),
                None => fault,
            };
            return findings.add(key.token, finding);
        }
    };
    let Ok(port) = port.map_or(Ok(transport.default_port), u16::try_from) else {
        return findings.add(key.token, codes::BAD_KEY.error(format!("the port of {key} is not between 0 and 65535")));
    };
    if names[0].contains(|c: char| !c.is_alphanumeric() && !".-_*/\\".contains(c)) || address.contains("//") {
        findings.add(key.token, odd_key(key, release));
    } else if zone::has_leading_dot(address) {
        let message = format!("no query reaches {key}, as it starts with a dot");
        findings.add(key.token, codes::SUSPICIOUS.warning(message).with_fix(WITHOUT_DOT));
    }
    let fold = release.has(Behaviour::KeysFoldCase);
    zones.extend(names.into_iter().map(|name| {
        let name = if fold { name.to_lowercase() } else { name };
        Zone { key, name, transport, port }
    }));
}

fn odd_key(key: Word, release: Release) -> Finding {
    let scheme = key.text.split_once("://").map(|(scheme, _)| scheme);
    let later = release.knowledge.transports().iter().find(|transport| Some(&*transport.name) == scheme);
    let fix = match later.and_then(|transport| Some((&transport.name, transport.releases.since?))) {
        Some((name, since)) => format!("`{name}://` needs {since} or later"),
        None if key.text == "}" => "remove the surplus `}`".into(),
        None if key.text.contains('{') => SPACE_BEFORE_BRACE.into(),
        None => "write it as [SCHEME://]ZONE[:PORT], with spaces between zones".into(),
    };
    codes::SUSPICIOUS.warning(format!("all of {key} is taken as the name of a zone")).with_fix(fix)
}

/// The addresses on which a zone is served so far. The empty one stands for all.
type Addresses<'s> = HashSet<&'s str>;

pub struct Listeners<'s> {
    release: Release<'s>,
    served: HashMap<(&'s str, u16, String), Addresses<'s>>,
    /// One block with `tls` is enough for its port.
    with_tls: HashSet<(&'s str, u16)>,
    needing_tls: Vec<(Word<'s>, &'s str, u16)>,
    agreement: Agreement<'s>,
}

impl<'s> Listeners<'s> {
    pub fn new(release: Release<'s>) -> Self {
        Self {
            release,
            served: HashMap::new(),
            with_tls: HashSet::new(),
            needing_tls: Vec::new(),
            agreement: Agreement::default(),
        }
    }

    pub fn add(&mut self, zones: Zones<'s>, traits: Traits<'s>, findings: &mut Findings) {
        let comparable =
            !traits.uncertain && traits.addresses.len().saturating_sub(8) * zones.list.len() <= MAX_BINDINGS;
        for (index, zone) in zones.list.into_iter().enumerate() {
            let socket = (&*zone.transport.name, zone.port);
            if zone.transport.needs_tls && (traits.has_tls || traits.uncertain) {
                self.with_tls.insert(socket);
            } else if zone.transport.needs_tls {
                self.needing_tls.push((zone.key, socket.0, socket.1));
            }
            if comparable && self.served.len() < MAX_ZONES {
                if self.release.has(Behaviour::ListenersAgree) {
                    self.agreement.add(zone.key, socket, &traits, findings);
                }
                let unbound = traits.addresses.is_empty() || index > 0 && self.release.has(Behaviour::BindFirstKeyOnly);
                self.serve(zone, if unbound { &[""] } else { &traits.addresses }, traits.has_view, findings);
            }
        }
    }

    fn serve(&mut self, zone: Zone<'s>, addresses: &[&'s str], has_view: bool, findings: &mut Findings) {
        let Zone { key, name, transport, port } = zone;
        let views_share = self.release.has(Behaviour::ViewsInAnyOrder);
        let served = self.served.entry((&transport.name, port, name)).or_default();
        for &address in addresses {
            let (problem, fix) = match (served.contains(address), has_view) {
                (true, true) if views_share => continue,
                (true, true) => ("is already served", "put the blocks that have a `view` before the one without"),
                (true, false) => ("is already served", "merge the two blocks, or give one another port"),
                _ if served.contains("") || address.is_empty() && !served.is_empty() => {
                    ("is served both with and without `bind`", "give both blocks a `bind`, or one another port")
                }
                (false, true) => continue,
                (false, false) => {
                    served.insert(address);
                    continue;
                }
            };
            let message = format!("the zone of {key} {problem} on this port");
            return findings.add(key.token, codes::DUPLICATE_ZONE.error(message).with_fix(fix));
        }
    }

    pub fn finish(self, findings: &mut Findings) {
        for (key, transport, port) in self.needing_tls {
            if !self.with_tls.contains(&(transport, port)) {
                let message = format!("a {} server needs the `tls` plugin", Quoted(&format!("{transport}://")));
                findings.add(key.token, codes::INCOMPLETE.error(message));
            }
        }
    }
}
