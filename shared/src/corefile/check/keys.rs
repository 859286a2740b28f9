//! Reads the keys of a server block, and words their faults.

use super::{
    explain::elsewhere,
    reading::{Keys, ValidKey},
};
use crate::{
    corefile::{
        Release, codes,
        knowledge::Behaviour,
        model::{Findings, Sources, Token, Word},
        suggest::{SPACE_BEFORE_BRACE, WITHOUT_DOT},
        zones::{Key, Names, has_leading_dot},
    },
    plan::Finding,
};

/// For a key, in its block's list and then among those that are served.
const KEY_BYTES: usize = 288;

pub(crate) fn read<'s>(
    sources: &'s Sources,
    keys: &[Token],
    release: Release<'s>,
    findings: &mut Findings,
) -> Keys<'s> {
    let mut valid = Vec::new();
    for key in keys.iter().map(|&key| sources.word(key)) {
        if !key.is_unknown() && !findings.is_full() && release.meter.charge(400, KEY_BYTES + key.text.len()) {
            valid.extend(read_key(key, release, findings));
        }
    }
    let has_other_transport = valid.iter().any(|key| key.transport.name != "dns");
    Keys { complete: valid.len() == keys.len(), has_other_transport, valid }
}

fn read_key<'s>(word: Word<'s>, release: Release<'s>, findings: &mut Findings) -> Option<ValidKey<'s>> {
    let (transport, address) = Key::parse(word.text).split_transport(release);
    let resolved = address.resolve(release);
    let transport = transport?;
    let (mut names, port) =
        resolved.map_err(|why| findings.add(word.token, bad_key(word, address, why, release))).ok()?;
    let Ok(port) = port.map_or(Ok(transport.default_port), u16::try_from) else {
        findings.add(word.token, codes::BAD_KEY.error(format!("the port of {word} is not between 0 and 65535")));
        return None;
    };
    let is_odd = |c: char| !c.is_alphanumeric() && !".-_*/\\".contains(c);
    if matches!(&names, Names::One(name) if name.contains(is_odd)) || address.text.contains("//") {
        findings.add(word.token, odd_key(word, release));
    } else if has_leading_dot(address.text) {
        let message = format!("no query reaches {word}, as it starts with a dot");
        findings.add(word.token, codes::SUSPICIOUS.warning(message).with_fix(WITHOUT_DOT));
    }
    if release.has(Behaviour::KeysFoldCase)
        && let Names::One(name) = &mut names
    {
        *name = name.to_lowercase();
    }
    Some(ValidKey { word, names, transport, port })
}

fn bad_key(word: Word, address: Key, reason: &str, release: Release) -> Finding {
    let fault = codes::BAD_KEY.error(format!("{word} is not a valid zone: {reason}"));
    let fault = if has_leading_dot(address.text) { fault.with_fix(WITHOUT_DOT) } else { fault };
    match elsewhere(release, |other| address.resolve(other).is_ok()) {
        _ if word.text.ends_with('{') => fault.with_fix(SPACE_BEFORE_BRACE),
        Some(elsewhere) => elsewhere.of_value(&word.to_string(), fault),
        None => fault,
    }
}

fn odd_key(key: Word, release: Release) -> Finding {
    let scheme = Key::parse(key.text).scheme.strip_suffix("://");
    let later = release.knowledge.transports().iter().find(|transport| Some(&*transport.name) == scheme);
    let fix = match later.and_then(|transport| Some((&transport.name, transport.releases.since?))) {
        Some((name, since)) => format!("`{name}://` needs {since} or later"),
        None if key.text == "}" => "remove the surplus `}`".into(),
        None if key.text.contains('{') => SPACE_BEFORE_BRACE.into(),
        None => "write it as [SCHEME://]ZONE[:PORT], with spaces between zones".into(),
    };
    codes::SUSPICIOUS.warning(format!("all of {key} is taken as the name of a zone")).with_fix(fix)
}
