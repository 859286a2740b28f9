//! Whether a word is of a kind, by the rules of the Go code that CoreDNS hands it to.

pub(crate) mod address;
pub(crate) mod expression;
mod regex;
mod selector;
mod template;

use std::net::IpAddr;

use itertools::Itertools;

use crate::{
    corefile::{
        Release,
        expression::parse as parse_expression,
        go,
        knowledge::{Behaviour, Kind, Mismatch, Pattern, Plain},
        model::Word,
        zones,
    },
    duration,
};

/// A refusal, with the reason if the description of the kind does not make it plain.
pub(crate) type Verdict = Result<(), Option<&'static str>>;

const MAX_REGEX_BYTES: usize = 10_000;
const EDNS0_VARIABLES: &[&str] =
    &["qname", "qtype", "client_ip", "client_port", "protocol", "server_ip", "server_port"];

fn ensure(condition: bool) -> Verdict {
    if condition { Ok(()) } else { Err(None) }
}

fn require(condition: bool, reason: &'static str) -> Verdict {
    if condition { Ok(()) } else { Err(Some(reason)) }
}

pub(super) fn run(pattern: &Pattern, words: &[Word], release: Release) -> Result<usize, Mismatch> {
    pattern.run(words.len(), |kind, at| judge(kind, words, at, release).is_ok())
}

/// Among words that fit the pattern, the first that it takes as a zone and that starts with a dot.
pub(super) fn dotted_zone(pattern: &Pattern, words: &[Word], release: Release) -> Option<usize> {
    let is_dotted = |word: &Word| zones::has_leading_dot(word.text) && !word.is_unknown();
    words.iter().find(|word| is_dotted(word))?;
    let fits = |kind: &Kind, at| !(kind.is_zone() && is_dotted(&words[at])) && judge(kind, words, at, release).is_ok();
    pattern.run(words.len(), fits).err().map(|mismatch| mismatch.at).filter(|&at| words.get(at).is_some_and(is_dotted))
}

/// The words that a kind lists, for "did you mean".
pub(super) fn spellings<'k>(kind: &'k Kind, release: Release) -> Vec<&'k str> {
    match kind {
        Kind::Literal { word, .. } => vec![word],
        Kind::Choice { choice, .. } => choice.words_in(release.version).collect(),
        _ => Vec::new(),
    }
}

/// Judges the word at `at`. A few kinds also look at its neighbours.
pub(super) fn judge(kind: &Kind, words: &[Word], at: usize, release: Release) -> Verdict {
    let text = words[at].text;
    if words[at].is_unknown() || !pay_for(kind, words, at, release) {
        return Ok(());
    }
    let spells = |word: &str, any_case: bool| if any_case { word.eq_ignore_ascii_case(text) } else { word == text };
    match kind {
        Kind::Literal { word, any_case } => ensure(spells(word, *any_case)),
        Kind::Choice { choice, any_case } => {
            ensure(choice.words_in(release.version).any(|word| spells(word, *any_case)))
        }
        Kind::Except(others) => ensure(!others.iter().any(|other| other == text)),
        Kind::Integer(bounds) => ensure(bounds.admit(go::integer(text))),
        Kind::Unsigned(bounds) => ensure(bounds.admit(go::unsigned(text))),
        Kind::Code(bounds) => ensure(bounds.admit(go::prefixed(text))),
        Kind::Number(bounds) => {
            ensure(go::float(text).is_some_and(|value| !(value < bounds.min as f64 || value > bounds.max as f64)))
        }
        Kind::Percent(bounds) => ensure(bounds.admit(text.strip_suffix('%').and_then(go::integer))),
        Kind::Duration(bounds) => match duration::nanoseconds(text) {
            None if go::float(text).is_some() => Err(Some("it needs a unit, such as s or m")),
            nanos => ensure(bounds.admit(nanos)),
        },
        Kind::Seconds(bounds) => ensure(bounds.admit(duration::nanoseconds_or_seconds(text))),
        Kind::WholeSeconds(bounds) => {
            ensure(bounds.admit(duration::nanoseconds(text).filter(|nanos| nanos % duration::SECOND == 0)))
        }
        Kind::Upstream(schemes) => address::upstream(text, schemes, release),
        Kind::HostName(schemes) => address::host_name(text, schemes, release),
        Kind::TapUrl(others) => ensure(!others.iter().any(|other| other == text)).and(address::tap_url(text)),
        Kind::Fields(example) => {
            let count = example.split(':').count();
            ensure(text.splitn(count, ':').filter(|field| !field.is_empty()).count() == count)
        }
        Kind::CapturingRegex { max_bytes } if text.len() > *max_bytes => Err(Some("it is too long")),
        Kind::CapturingRegex { .. } => ensure(groups(text, release)? > 0),
        Kind::Template(functions) => template::check(text, functions).map_err(Some),
        Kind::Plain(plain) => judge_plain(*plain, words, at, release),
    }
}

/// Charges for judging a word, with the neighbours that its kind looks at.
fn pay_for(kind: &Kind, words: &[Word], at: usize, release: Release) -> bool {
    let with_previous = || words[at.saturating_sub(1)..=at].iter().map(|word| word.text.len()).sum();
    // A parser keeps a few words of state for each bracket that is open.
    let parsed =
        |bytes: usize| bytes.saturating_mul(32) <= release.meter.room() && release.meter.spend(200 + 60 * bytes);
    let is_paid = match kind {
        Kind::Literal { .. } | Kind::Plain(Plain::Word | Plain::File | Plain::Zone) => release.meter.spend(20),
        Kind::Plain(Plain::Replacement | Plain::ExactName) => parsed(with_previous()),
        Kind::Plain(Plain::Selector | Plain::Expression) if at == 0 => release.meter.spend(expression::work(words)),
        Kind::Template(_) | Kind::CapturingRegex { .. } | Kind::Plain(Plain::Regex) => parsed(words[at].text.len()),
        _ => release.meter.spend(150 + 10 * words[at].text.len()),
    };
    if !is_paid {
        release.meter.give_up();
    }
    is_paid
}

fn judge_plain(kind: Plain, words: &[Word], at: usize, release: Release) -> Verdict {
    let text = words[at].text;
    let previous = at.checked_sub(1).map(|at| words[at]).filter(|word| !word.is_unknown()).map(|word| word.text);
    match kind {
        Plain::Word | Plain::File | Plain::Zone => Ok(()),
        Plain::OpenedFile => ensure(!text.is_empty() && !address::is_folder(text)),
        Plain::Blank => ensure(text.trim().is_empty()),
        Plain::ValidZone => zones::of_argument(text, release).map(drop).map_err(Some),
        Plain::Domain => zones::domain(text, release).map_err(Some),
        Plain::CertificateName => {
            let name = text.strip_prefix("*.").unwrap_or(text);
            ensure(!name.contains(['*', '_', ' ']) && name != "." && go::ip(name, release).is_none())?;
            zones::domain(name, release).map_err(Some)
        }
        Plain::NonInteger => ensure(go::integer(text).is_none()),
        Plain::Boolean => ensure("1 t T TRUE true True 0 f F FALSE false False".split(' ').any(|word| word == text)),
        Plain::TtlRange => ensure(is_ttl_range(text)),
        Plain::Ip => ensure(go::ip(text, release).is_some()),
        Plain::Ipv4 => ensure(go::ip(text, release).is_some_and(|ip| ip.to_canonical().is_ipv4())),
        Plain::Ipv6 => ensure(go::ip(text, release).is_some_and(|ip| ip.to_canonical().is_ipv6())),
        Plain::Peer => ensure(address::is_peer(text, release)),
        Plain::Interface => ensure(go::ip(text, release).is_some() || address::is_interface(text)),
        Plain::Cidr => ensure(go::cidr(text, release).is_some()),
        Plain::Network => ensure(go::cidr(text, release).is_some() || go::ip(text, release).is_some()),
        Plain::Dns64Prefix => {
            ensure(matches!(go::cidr(text, release), Some((IpAddr::V6(_), bits @ 32..=96)) if bits % 8 == 0))
        }
        Plain::Nat64Prefix => ensure(address::nat64_prefix(text, release).is_some()),
        Plain::SiitPrefix => {
            let (ip, bits) = address::nat64_prefix(text, release).ok_or(None)?;
            require(bits <= 64 || ip.octets()[8] == 0, "its bits 64 to 71 must be zero")
        }
        Plain::NumberedType => {
            let number = text.to_ascii_uppercase().strip_prefix("TYPE").and_then(go::unsigned);
            ensure(number.is_some_and(|number| (1..65535).contains(&number)))
        }
        Plain::HostPort => go::split_host_port(text).map(drop).ok_or(None),
        Plain::ListenAddress => address::listen_address(text, release),
        Plain::ServerAddress => ensure(go::split_host_port(text).is_some_and(|(host, port)| {
            !host.is_empty() && go::integer(port).is_some_and(|port| (1..=65535).contains(&port))
        })),
        Plain::HttpUrl => ensure(text.split_once("://").is_some_and(|(scheme, rest)| {
            matches!(&*scheme.to_lowercase(), "http" | "https") && !rest.is_empty() && !rest.starts_with('/')
        })),
        Plain::TapAddress => text.strip_prefix("tcp://").map_or(Ok(()), |to| address::upstream(to, &[], release)),
        Plain::SearchPath => ensure(text.starts_with('@') || address::is_path(text)),
        Plain::Regex => groups(text, release).map(drop),
        Plain::Replacement => previous.map_or(Ok(()), |pattern| fills(text, groups(pattern, release)?)),
        // The answer is rewritten back with the new name as the pattern.
        Plain::ExactName => {
            let groups = groups(&zones::normal_name(text), release)
                .map_err(|_| Some("CoreDNS also uses this name as a regular expression, which it is not"))?;
            previous.map_or(Ok(()), |name| fills(name, groups))
        }
        Plain::Edns0Data => ensure(is_edns0_data(text)),
        // These take the whole line, which is judged at its first word.
        Plain::Selector | Plain::Expression if at > 0 || words.iter().any(Word::is_unknown) => Ok(()),
        Plain::Selector => selector::check(&joined(words)).map_err(Some),
        Plain::Expression => {
            let text = joined(words);
            expression::check(&text, &|_| false)?;
            Ok(parse_expression(&text).map_or(Ok(()), |node| node.check())?)
        }
    }
}

pub(crate) fn joined(words: &[Word]) -> String {
    words.iter().map(|word| word.text).join(" ")
}

fn groups(pattern: &str, release: Release) -> Result<usize, Option<&'static str>> {
    if pattern.len() > MAX_REGEX_BYTES && release.has(Behaviour::ShortRegexes) {
        return Err(Some("it is too long"));
    }
    regex::groups(pattern).map_err(Some)
}

/// `rewrite` counts the different `{N}` in a replacement, whatever their numbers are.
fn fills(replacement: &str, groups: usize) -> Verdict {
    let mut used = 0u128;
    for (digits, _) in replacement.split('{').skip(1).filter_map(|piece| piece.split_once('}')) {
        let is_padded = digits != "0" && digits.starts_with('0');
        if !is_padded && let Some(number @ 0..=100) = go::unsigned(digits) {
            used |= 1 << number;
        }
    }
    require(used.count_ones() as usize <= groups, "it uses more groups than the pattern has")
}

/// With `metadata`, each pair of braces holds the number of a group or a label.
pub(super) fn fills_with_labels(pattern: &str, replacement: &str, release: Release) -> Verdict {
    const UNMATCHED: &str = "its braces do not match";
    let groups = groups(pattern, release)?;
    let mut pieces = replacement.split('{');
    require(pieces.next().is_none_or(|text| !text.contains('}')), UNMATCHED)?;
    pieces.try_for_each(|piece| {
        let (name, _) = piece.split_once('}').filter(|(_, text)| !text.contains('}')).ok_or(UNMATCHED)?;
        match go::integer(name) {
            Some(group) => require((0..=groups as i64).contains(&group), "it uses a group that the pattern lacks"),
            None => require(is_label(name), "a label is written {PLUGIN/NAME}"),
        }
    })
}

/// The name of a value of the `metadata` plugin.
fn is_label(text: &str) -> bool {
    text.split_once('/').is_some_and(|(plugin, name)| !plugin.is_empty() && !name.is_empty())
}

fn is_ttl_range(text: &str) -> bool {
    let ttl = |text| go::unsigned(text).and_then(|ttl| u32::try_from(ttl).ok());
    let (low, high) = match text.split_once('-') {
        None => (ttl(text), ttl(text)),
        Some(("", high)) => (Some(0), ttl(high)),
        Some((low, "")) => (ttl(low), Some(i32::MAX as u32)),
        Some((low, high)) => (ttl(low), ttl(high)),
    };
    low.zip(high).is_some_and(|(low, high)| low <= high)
}

fn is_edns0_data(text: &str) -> bool {
    if let Some(variable) = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')) {
        return is_label(variable) || EDNS0_VARIABLES.contains(&variable);
    }
    text.strip_prefix("0x").is_none_or(|hex| hex.len() % 2 == 0 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
