//! A query, and what may become of it.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    net::IpAddr,
};

use itertools::Itertools;
use serde::Serialize;

use super::names::shown;
use crate::corefile::{model::Token, zones::normal_name};

pub(super) const NOERROR: &str = "NOERROR";
pub(super) const NXDOMAIN: &str = "NXDOMAIN";
pub(super) const SERVFAIL: &str = "SERVFAIL";
pub(super) const REFUSED: &str = "REFUSED";
/// Stands for no reply.
pub(super) const DROP: &str = "DROP";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Query {
    pub name: String,
    #[serde(rename = "type")]
    pub record_type: String,
    /// `None` for any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<IpAddr>,
    /// `None` for the one that the cluster asks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

impl Query {
    pub fn new(name: &str, record_type: &str) -> Self {
        Self { name: normal_name(name), record_type: record_type.to_ascii_uppercase(), client: None, port: None }
    }

    /// For the name of an address.
    pub fn reverse(address: IpAddr) -> Self {
        Self::new(&super::names::reverse_name(address), "PTR")
    }
}

/// Takes what a query can carry as its name, or an address.
pub fn query_name(text: &str) -> Result<String, &'static str> {
    let name = text.strip_suffix('.').unwrap_or(text);
    let is_label = |label: &str| (1..=63).contains(&label.len());
    if !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.*:".contains(&byte)) {
        Err("a name has letters, digits, `-`, `_` and dots; give an international one in its `xn--` form")
    } else if text != "." && (name.len() > 253 || !name.split('.').all(is_label)) {
        Err("a name has at most 253 characters, and 1 to 63 between its dots")
    } else {
        Ok(text.to_owned())
    }
}

pub fn record_type(text: &str) -> Result<String, &'static str> {
    let name = text.to_ascii_uppercase();
    let is_known =
        name.bytes().all(|byte| byte.is_ascii_alphanumeric()) && name.parse::<hickory_proto::rr::RecordType>().is_ok();
    if is_known { Ok(name) } else { Err("expected a type of record, such as A, AAAA, SRV or TXT") }
}

/// Who knows the answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Source {
    #[default]
    Corefile,
    Upstream,
    Cluster,
    /// Something out of sight that can hold only so many names, such as a hosts file.
    UnseenList,
    Unknown,
}

/// A CNAME that leads out of a plugin's own records, so that the server is asked again.
#[derive(Clone, Debug)]
pub(super) struct Alias {
    pub target: String,
    /// The reply takes the target's response code.
    pub passes_rcode_on: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// `None` when no block or no plugin answers.
    pub plugin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// Given where the line is in an imported file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// As the plugin sees it, after rewrites.
    pub name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub upstreams: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rcode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<Vec<String>>,
    /// The name for which an alias sends the query on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The name on the records, where it is not the one that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered_as: Option<String>,
    /// The reply repeats another question than was asked, so clients throw it away.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rejected: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown: Option<String>,
    #[serde(skip)]
    pub record_type: String,
    /// Its `when` holds in any cluster, as that the Service `kubernetes` exists.
    #[serde(skip)]
    pub is_usual: bool,
    #[serde(skip)]
    pub(super) source: Source,
    /// The plugin's line, or else the block's.
    #[serde(skip)]
    pub(super) at: Option<Token>,
    /// Completes "the plugin at that line …".
    #[serde(skip)]
    pub(super) why: &'static str,
    /// With `fallthrough`, a later plugin would have got the query.
    #[serde(skip)]
    pub(super) lacks_fallthrough: bool,
    /// The line is for a zone of its own, and not for every name.
    #[serde(skip)]
    pub(super) is_specific: bool,
    #[serde(skip)]
    pub(super) rewritten_by: Option<Token>,
    /// A fingerprint of what is asked of the source.
    #[serde(skip)]
    pub(super) question: u64,
    /// A fingerprint of the options that change only some of its answers.
    #[serde(skip)]
    pub(super) settings: u64,
    #[serde(skip)]
    pub(super) alias: Option<Alias>,
}

pub(super) fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Outcome {
    pub(super) fn rcode(rcode: &str, why: &'static str) -> Self {
        Self { rcode: Some(rcode.to_owned()), answers: (rcode == NOERROR).then(Vec::new), why, ..Self::default() }
    }

    /// A plugin does not know the name, and may not pass it on.
    pub(super) fn without_fallthrough(rcode: &str, why: &'static str) -> Self {
        Self { lacks_fallthrough: true, ..Self::rcode(rcode, why) }
    }

    pub(super) fn records(answers: Vec<String>) -> Self {
        let why = if answers.is_empty() { "has no such record" } else { "" };
        Self { answers: Some(answers), ..Self::rcode(NOERROR, why) }
    }

    /// Two with the same `question` are taken to come to the same.
    pub(super) fn unknown(source: Source, why: impl Into<String>, question: u64) -> Self {
        Self { unknown: Some(why.into()), source, question, ..Self::default() }
    }

    pub(super) fn only_when(self, condition: impl Into<String>, is_usual: bool) -> Self {
        let when = match self.when {
            Some(inner) => format!("{} and {inner}", condition.into()),
            None => return Self { when: Some(condition.into()), is_usual, ..self },
        };
        Self { when: Some(when), is_usual: is_usual && self.is_usual, ..self }
    }

    pub(super) fn has_rcode(&self, rcode: &str) -> bool {
        self.rcode.as_deref() == Some(rcode)
    }

    pub(super) fn has_records(&self) -> bool {
        matches!(self.source, Source::Upstream | Source::Cluster) || self.answers.iter().any(|all| !all.is_empty())
    }

    /// Whether a client gets records, as far as the Corefile decides.
    pub fn is_answer(&self) -> bool {
        self.has_records() && !self.rejected && self.rcode.as_deref().is_none_or(|rcode| rcode == NOERROR)
    }

    /// Whether a client gets the same, but for names that only some options touch.
    pub(super) fn is_usually_like(&self, other: &Self) -> bool {
        fn effect(it: &Outcome) -> impl PartialEq + '_ {
            let answers = it.answers.iter().flatten().sorted().collect_vec();
            (it.source, it.question, &it.rcode, answers, &it.answered_as, it.rejected)
        }
        effect(self) == effect(other)
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.is_usually_like(other) && self.settings == other.settings
    }

    /// The one of a query's outcomes that holds in a cluster with no objects of its own.
    pub fn usual(outcomes: &[Self]) -> Option<&Self> {
        outcomes.iter().find(|outcome| outcome.is_usual).or(outcomes.last())
    }

    /// In a few words, such as `forward 192.0.2.53` or `SERVFAIL`.
    pub fn brief(&self) -> String {
        let plugin = self.plugin.as_deref().unwrap_or_default();
        let upstreams = self.upstreams.iter().map(|upstream| upstream.trim_end_matches(":53"));
        let mut words = match self.rcode.as_deref() {
            _ if self.rejected => return "a reply that clients reject".to_owned(),
            _ if self.unknown.is_some() => return "unknown".to_owned(),
            Some(DROP) => return "no reply".to_owned(),
            Some(NOERROR) if !self.has_records() => return "no records".to_owned(),
            Some(rcode) if rcode != NOERROR => return rcode.to_owned(),
            _ => {
                [plugin].into_iter().chain(self.answers.iter().flatten().map(String::as_str)).chain(upstreams).join(" ")
            }
        };
        if self.rewritten_by.is_some() && self.source != Source::Corefile {
            words += &format!(" for {}", shown(&self.name));
        }
        words
    }
}
