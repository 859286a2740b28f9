//! The keys of server blocks, and what blocks may not have in common.

use std::collections::{HashMap, HashSet};

use super::{
    Release, codes,
    explain::elsewhere,
    findings::Findings,
    rules::listeners::{Agreement, Settings},
    sources::{Quoted, Sources, Token, Word},
    suggest::{SPACE_BEFORE_BRACE, WITHOUT_DOT},
    values::{
        names::{Group, Names},
        zone,
    },
};
use crate::{
    corefile::knowledge::{Behaviour, Transport},
    plan::Finding,
};

/// Past this many pairs of key and address in one block, its overlaps are not looked for.
const MAX_BINDINGS: usize = 4096;
/// For a key, in its block's list and then among those that are served.
const ZONE_BYTES: usize = 288;

/// The zones of one key of a server block.
pub struct Zone<'s> {
    pub key: Word<'s>,
    pub names: Names,
    pub transport: &'s Transport,
    port: u16,
}

pub struct Zones<'s> {
    pub list: Vec<Zone<'s>>,
    /// No key was unknown or faulty.
    pub complete: bool,
    /// Some key is not for plain DNS.
    pub has_other_transport: bool,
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
    let mut zones = Zones { list: Vec::new(), complete: true, has_other_transport: false };
    for key in keys.iter().map(|&key| sources.word(key)) {
        let before = zones.list.len();
        if !key.is_unknown() && !findings.is_full() && release.meter.charge(400, ZONE_BYTES + key.text.len()) {
            read_key(key, release, &mut zones.list, findings);
        }
        zones.complete &= zones.list.len() > before;
    }
    zones.has_other_transport = zones.list.iter().any(|zone| zone.transport.name != "dns");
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
    let is_odd = |c: char| !c.is_alphanumeric() && !".-_*/\\".contains(c);
    if matches!(&names, Names::One(name) if name.contains(is_odd)) || address.contains("//") {
        findings.add(key.token, odd_key(key, release));
    } else if zone::has_leading_dot(address) {
        let message = format!("no query reaches {key}, as it starts with a dot");
        findings.add(key.token, codes::SUSPICIOUS.warning(message).with_fix(WITHOUT_DOT));
    }
    let names = match names {
        Names::One(name) if release.has(Behaviour::KeysFoldCase) => Names::One(name.to_lowercase()),
        names => names,
    };
    zones.push(Zone { key, names, transport, port });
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

/// Which members of a group of zones are served so far, each as one bit.
#[derive(Clone, Copy, Default)]
struct Served {
    /// On every address.
    unbound: u128,
    /// On some address that a `bind` names.
    bound: u128,
}

struct Clash {
    problem: &'static str,
    fix: &'static str,
}

impl Clash {
    const REPEATED: Self = Self { problem: "is already served", fix: "merge the two blocks, or give one another port" };
    const VIEW_TOO_LATE: Self =
        Self { problem: "is already served", fix: "put the blocks that have a `view` before the one without" };
    const MIXED: Self = Self {
        problem: "is served both with and without `bind`",
        fix: "give both blocks a `bind`, or one another port",
    };
}

pub struct Listeners<'s> {
    release: Release<'s>,
    /// The index in `served` of each group of zones, by its transport and port.
    groups: HashMap<(&'s str, u16, Group), usize>,
    served: Vec<Served>,
    /// The members that are served on one address, by that index.
    bindings: HashMap<(usize, &'s str), u128>,
    /// One block with `tls` is enough for its port.
    with_tls: HashSet<(&'s str, u16)>,
    needing_tls: Vec<(Word<'s>, &'s str, u16)>,
    agreement: Agreement<'s>,
}

impl<'s> Listeners<'s> {
    pub fn new(release: Release<'s>) -> Self {
        Self {
            release,
            groups: HashMap::new(),
            served: Vec::new(),
            bindings: HashMap::new(),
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
            if !comparable {
                continue;
            }
            if self.release.has(Behaviour::ListenersAgree) {
                self.agreement.add(zone.key, socket, &traits, findings, self.release.meter);
            }
            let (group, mut members) = zone.names.into_members();
            let next = self.served.len();
            let group = *self.groups.entry((socket.0, socket.1, group)).or_insert(next);
            self.served.resize(next.max(group + 1), Served::default());
            let mut bound = if traits.addresses.is_empty() { 0 } else { members };
            if self.release.has(Behaviour::BindFirstKeyOnly) {
                bound &= if index == 0 { 1 << members.trailing_zeros() } else { 0 };
            }
            members &= !bound;
            let clash = self.serve(group, bound, &traits.addresses, traits.has_view);
            let unbound_clash = self.serve(group, members, &[""], traits.has_view);
            if let Some(Clash { problem, fix }) = clash.or(unbound_clash) {
                let message = format!("the zone of {} {problem} on this port", zone.key);
                findings.add(zone.key.token, codes::DUPLICATE_ZONE.error(message).with_fix(fix));
            }
        }
    }

    /// Notes that these `members` of a group are served, and returns the first clash. The empty address
    /// stands for all.
    fn serve(&mut self, group: usize, mut members: u128, addresses: &[&'s str], has_view: bool) -> Option<Clash> {
        let views_share = self.release.has(Behaviour::ViewsInAnyOrder);
        let (served, mut clash) = (&mut self.served[group], None);
        for &address in addresses {
            if members == 0 || !address.is_empty() && !self.release.meter.charge(150 + address.len(), 128) {
                break;
            }
            let (here, elsewhere) = match address {
                "" => (served.unbound, served.bound),
                _ => (self.bindings.get(&(group, address)).copied().unwrap_or(0), served.unbound),
            };
            let repeated = if has_view && views_share { 0 } else { members & here };
            let mixed = members & !here & elsewhere;
            if repeated != 0 {
                clash.get_or_insert(if has_view { Clash::VIEW_TOO_LATE } else { Clash::REPEATED });
            } else if mixed != 0 {
                clash.get_or_insert(Clash::MIXED);
            }
            members &= !(repeated | mixed);
            match address {
                _ if has_view => {}
                "" => served.unbound |= members,
                _ => {
                    served.bound |= members;
                    self.bindings.insert((group, address), here | members);
                }
            }
        }
        clash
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
