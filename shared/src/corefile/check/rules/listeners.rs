//! What server blocks that share an encrypted listener must agree on.

use std::collections::HashMap;

use super::Reading;
use crate::{
    budget::Meter,
    corefile::check::{codes, findings::Findings, servers::Traits, sources::Word, values::number},
    plan::Finding,
};

/// What one server block asks of its listeners.
#[derive(Clone, Copy, Default)]
pub struct Settings<'s> {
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

impl<'s> Settings<'s> {
    pub(super) fn note(&mut self, reading: &Reading<'_, 's>) {
        let Reading { subject, words, stanzas, options, .. } = reading;
        let (Some(stanza), "tls" | "https") = (stanzas.last(), subject.plugin) else { return };
        self.is_uncertain |= !stanza.sound || words.iter().any(Word::is_unknown);
        let value = |option: &str| {
            let line = options[stanza.options.clone()].iter().rfind(|line| words[line.name].text == option)?;
            Some(words[line.arguments.clone()].first()?.text)
        };
        let argument = |index: usize| Some(words[stanza.line.arguments.clone()].get(index)?.text);
        if subject.plugin == "https" {
            self.https_streams = value("max_streams").and_then(number::integer);
        } else {
            self.tls = Some(Tls {
                certificate: argument(0),
                authority: argument(2).filter(|path| !path.is_empty()),
                client_auth: value("client_auth").unwrap_or("nocert"),
            });
        }
    }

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

/// The settings of each listener so far, by transport, port and address.
#[derive(Default)]
pub struct Agreement<'s>(HashMap<(&'s str, u16, &'s str), Settings<'s>>);

impl<'s> Agreement<'s> {
    pub fn add(
        &mut self,
        key: Word,
        (transport, port): (&'s str, u16),
        traits: &Traits<'s>,
        findings: &mut Findings,
        meter: Meter,
    ) {
        let wanted = traits.listener;
        if transport == "dns" || wanted.is_uncertain {
            return;
        }
        for &address in if traits.addresses.is_empty() { &[""] } else { &traits.addresses[..] } {
            let paths = wanted.tls.iter().flat_map(|tls| [tls.certificate, tls.authority]).flatten();
            if !meter.charge(200 + address.len() + paths.map(str::len).sum::<usize>() / 8, 2 * size_of::<Settings>()) {
                return;
            }
            let shared = self.0.entry((transport, port, address)).or_insert(wanted);
            if let Some(finding) = shared.conflict(&wanted, key, transport) {
                return findings.add(key.token, finding);
            }
            shared.https_streams = shared.https_streams.or(wanted.https_streams);
        }
    }
}
