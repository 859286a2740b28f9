//! Server blocks that share a port: what they may not have in common, and what they must agree on.

use std::collections::{HashMap, HashSet};

use super::reading::{Keys, Reading, ValidKey};
use crate::{
    budget::Meter,
    corefile::{
        Release, codes, go,
        knowledge::Behaviour,
        model::{Findings, Quoted, Word},
        zones::Group,
    },
    plan::Finding,
};

/// Past this many pairs of key and address in one block, its overlaps are not looked for.
const MAX_BINDINGS: usize = 4096;
const VIEWS_FIRST: &str = "put the blocks that have a `view` before the one without";
const BIND_BOTH: &str = "give both blocks a `bind`, or one another port";

/// The name of a transport, and a port.
type Socket<'s> = (&'s str, u16);

/// What a block's plugins change about where and how it listens.
#[derive(Default)]
pub(crate) struct Listening<'s> {
    pub addresses: Vec<&'s str>,
    pub has_view: bool,
    pub settings: Settings<'s>,
    /// For all we know it listens elsewhere, or has a view.
    pub uncertain: bool,
}

/// What one server block asks of its listeners.
#[derive(Clone, Copy, Default)]
pub(crate) struct Settings<'s> {
    tls: Option<Tls<'s>>,
    https_streams: Option<i64>,
    /// A line was faulty, or had a word that cannot be resolved.
    is_uncertain: bool,
}

#[derive(Clone, Copy)]
struct Tls<'s> {
    /// `None` with ACME.
    certificate: Option<&'s str>,
    authority: Option<&'s str>,
    client_auth: &'s str,
}

impl<'s> Listening<'s> {
    pub(crate) fn note(&mut self, plugin: &str, Reading { words, stanzas, options }: &Reading<'s>) {
        match (plugin, stanzas.last()) {
            ("view", _) => self.has_view = true,
            ("bind", _) => {
                for stanza in stanzas {
                    let addresses = &words[stanza.line.arguments.clone()];
                    self.uncertain |=
                        !stanza.sound || !stanza.options.is_empty() || addresses.iter().any(Word::is_unknown);
                    self.addresses.extend(addresses.iter().map(|word| word.text));
                }
            }
            ("tls" | "https", Some(stanza)) => {
                self.settings.is_uncertain |= !stanza.sound || words.iter().any(Word::is_unknown);
                let value = |option: &str| {
                    let line = options[stanza.options.clone()].iter().rfind(|line| words[line.name].text == option)?;
                    Some(words[line.arguments.clone()].first()?.text)
                };
                let argument = |index: usize| Some(words[stanza.line.arguments.clone()].get(index)?.text);
                if plugin == "https" {
                    self.settings.https_streams = value("max_streams").and_then(go::integer);
                } else {
                    self.settings.tls = Some(Tls {
                        certificate: argument(0),
                        authority: argument(2).filter(|path| !path.is_empty()),
                        client_auth: value("client_auth").unwrap_or("nocert"),
                    });
                }
            }
            _ => {}
        }
    }
}

impl Settings<'_> {
    fn conflict(&self, other: &Self, key: Word, transport: &str) -> Option<Finding> {
        let say = |what: &str| format!("{key} shares its port with an earlier block, but {what}");
        let refuse = |what: &str| {
            Some(codes::CONFLICT.error(say(what)).with_fix("give both blocks the same lines, or one another port"))
        };
        if transport == "https" && self.https_streams.zip(other.https_streams).is_some_and(|(one, two)| one != two) {
            return refuse("their `max_streams` in `https` differ");
        }
        let (one, two) = match (self.tls, other.tls) {
            (None, None) => return None,
            (Some(one), Some(two)) => (one, two),
            _ => return refuse("only one of them has `tls`"),
        };
        if one.certificate.is_some() != two.certificate.is_some() {
            refuse("only one of them uses `acme`")
        } else if one.client_auth != two.client_auth {
            refuse("their `client_auth` differ")
        } else if one.authority.is_some() != two.authority.is_some() {
            refuse("only one of them gives `tls` a CA")
        } else if (one.certificate, one.authority) != (two.certificate, two.authority) {
            let what = "names other files in `tls`: CoreDNS does not start unless they hold the same certificates";
            Some(codes::NOT_CHECKED.warning(say(what)))
        } else {
            None
        }
    }
}

/// Which members of a group of zones are served so far, each as one bit.
#[derive(Clone, Copy, Default)]
struct Served {
    /// On every address.
    unbound: u128,
    /// On some address that a `bind` names.
    bound: u128,
}

enum Clash {
    Repeated,
    /// One block has a `bind`, and the other has none.
    Mixed,
}

#[derive(Default)]
pub(crate) struct Listeners<'s> {
    /// The index in `served` of each group of zones, by its transport and port.
    groups: HashMap<(&'s str, u16, Group), usize>,
    served: Vec<Served>,
    /// The members that are served on one address, by that index.
    bindings: HashMap<(usize, &'s str), u128>,
    /// One block with `tls` is enough for its port.
    with_tls: HashSet<Socket<'s>>,
    needing_tls: Vec<(Word<'s>, Socket<'s>)>,
    /// The settings of each encrypted listener so far, by its address.
    settings: HashMap<(Socket<'s>, &'s str), Settings<'s>>,
}

impl<'s> Listeners<'s> {
    pub(crate) fn add(&mut self, keys: Keys<'s>, block: &Listening<'s>, release: Release, findings: &mut Findings) {
        let comparable = !block.uncertain && block.addresses.len().saturating_sub(8) * keys.valid.len() <= MAX_BINDINGS;
        for (index, ValidKey { word, names, transport, port }) in keys.valid.into_iter().enumerate() {
            let socket = (&*transport.name, port);
            if transport.needs_tls && (block.settings.tls.is_some() || block.uncertain) {
                self.with_tls.insert(socket);
            } else if transport.needs_tls {
                self.needing_tls.push((word, socket));
            }
            if !comparable {
                continue;
            }
            if release.has(Behaviour::ListenersAgree)
                && let Some(finding) = self.disagreement(word, socket, block, release.meter)
            {
                findings.add(word.token, finding);
            }
            let (group, members) = names.into_members();
            let next = self.served.len();
            let group = *self.groups.entry((&transport.name, port, group)).or_insert(next);
            self.served.resize(next.max(group + 1), Served::default());
            let mut bound = if block.addresses.is_empty() { 0 } else { members };
            if release.has(Behaviour::BindFirstKeyOnly) {
                bound &= if index == 0 { 1 << members.trailing_zeros() } else { 0 };
            }
            let clash = self.serve(group, bound, &block.addresses, block.has_view, release);
            let unbound_clash = self.serve(group, members & !bound, &[""], block.has_view, release);
            let (problem, fix) = match clash.or(unbound_clash) {
                None => continue,
                Some(Clash::Repeated) if block.has_view => ("is already served", VIEWS_FIRST),
                Some(Clash::Repeated) => ("is already served", "merge the two blocks, or give one another port"),
                Some(Clash::Mixed) => ("is served both with and without `bind`", BIND_BOTH),
            };
            let message = format!("the zone of {word} {problem} on this port");
            findings.add(word.token, codes::DUPLICATE_ZONE.error(message).with_fix(fix));
        }
    }

    /// Notes the block's settings, and returns how they differ from those of an earlier one on its listeners.
    fn disagreement(&mut self, key: Word, socket: Socket<'s>, block: &Listening<'s>, meter: Meter) -> Option<Finding> {
        let ((transport, _), wanted) = (socket, block.settings);
        if transport == "dns" || wanted.is_uncertain {
            return None;
        }
        for &address in if block.addresses.is_empty() { &[""] } else { &block.addresses[..] } {
            let paths = wanted.tls.iter().flat_map(|tls| [tls.certificate, tls.authority]).flatten();
            if !meter.charge(200 + address.len() + paths.map(str::len).sum::<usize>() / 8, 2 * size_of::<Settings>()) {
                break;
            }
            let shared = self.settings.entry((socket, address)).or_insert(wanted);
            if let Some(finding) = shared.conflict(&wanted, key, transport) {
                return Some(finding);
            }
            shared.https_streams = shared.https_streams.or(wanted.https_streams);
        }
        None
    }

    /// Notes that these `members` of a group are served, and returns the first clash. The empty address
    /// stands for all.
    fn serve(
        &mut self,
        group: usize,
        mut members: u128,
        addresses: &[&'s str],
        has_view: bool,
        release: Release,
    ) -> Option<Clash> {
        let views_share = release.has(Behaviour::ViewsInAnyOrder);
        let (served, mut clash) = (&mut self.served[group], None);
        for &address in addresses {
            if members == 0 || !address.is_empty() && !release.meter.charge(150 + address.len(), 128) {
                break;
            }
            let (here, elsewhere) = match address {
                "" => (served.unbound, served.bound),
                _ => (self.bindings.get(&(group, address)).copied().unwrap_or(0), served.unbound),
            };
            let repeated = if has_view && views_share { 0 } else { members & here };
            let mixed = members & !here & elsewhere;
            if repeated != 0 {
                clash.get_or_insert(Clash::Repeated);
            } else if mixed != 0 {
                clash.get_or_insert(Clash::Mixed);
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

    pub(crate) fn finish(self, findings: &mut Findings) {
        for (key, (transport, _)) in self.needing_tls.iter().filter(|(_, socket)| !self.with_tls.contains(socket)) {
            let message = format!("a {} server needs the `tls` plugin", Quoted(&format!("{transport}://")));
            findings.add(key.token, codes::INCOMPLETE.error(message));
        }
    }
}
