//! The kinds of value that a pattern can ask for. `check::values` decides what each one accepts.

use std::fmt;

use super::{DataError, Releases, Section, first_word};
use crate::{duration, version::Version};

/// Inclusive bounds, in whole units or nanoseconds, and their spelling for messages.
#[derive(Clone, Debug)]
pub(crate) struct Bounds {
    pub min: i128,
    pub max: i128,
    text: String,
}

impl Bounds {
    fn parse(text: &str, value: fn(&str) -> Option<i64>) -> Result<Self, String> {
        let bad = || format!("`{text}` is not a range such as 1.. or 1..=5");
        let (low, high) = if text.is_empty() { ("", "") } else { text.split_once("..").ok_or_else(bad)? };
        let high = if high.is_empty() { high } else { high.strip_prefix('=').ok_or_else(bad)? };
        let bound = |text: &str, open| if text.is_empty() { Some(open) } else { value(text).map(i128::from) };
        let text = match (low, high) {
            ("", "") => String::new(),
            ("1ns", "") => " above zero".into(),
            (_, "") => format!(" of at least {low}"),
            ("", _) => format!(" up to {high}"),
            _ if low == high => format!(" of {low}"),
            _ => format!(" from {low} to {high}"),
        };
        Ok(Self { min: bound(low, i128::MIN).ok_or_else(bad)?, max: bound(high, i128::MAX).ok_or_else(bad)?, text })
    }

    /// Whether a word was read as a number, and that lies within the bounds.
    pub(crate) fn admit(&self, value: Option<impl Into<i128>>) -> bool {
        value.is_some_and(|value| (self.min..=self.max).contains(&value.into()))
    }
}

/// A named list of words.
#[derive(Clone, Debug)]
pub(crate) struct Choice {
    description: String,
    has_alternatives: bool,
    /// Space-separated words, and the releases that know them.
    words: Vec<(String, Releases)>,
}

impl Choice {
    pub(crate) fn words_in(&self, version: Version) -> impl Iterator<Item = &str> {
        let lines = self.words.iter().filter(move |(_, releases)| releases.contains(version));
        lines.flat_map(|(line, _)| line.split_ascii_whitespace())
    }

    pub(super) fn parse(section: &Section) -> Result<Self, DataError> {
        let mut words = Vec::new();
        section.each_line(|line, releases| {
            words.push((line.to_owned(), releases));
            Ok(())
        })?;
        Ok(Self { description: section.rest.to_string(), has_alternatives: section.rest.contains(" or "), words })
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Literal {
        word: String,
        any_case: bool,
    },
    Choice {
        choice: Choice,
        any_case: bool,
    },
    /// Any word but these.
    Except(Vec<String>),
    Integer(Bounds),
    Unsigned(Bounds),
    /// Unsigned, in decimal, hexadecimal, octal or binary.
    Code(Bounds),
    Number(Bounds),
    Percent(Bounds),
    Duration(Bounds),
    /// A duration, or a bare number of seconds.
    Seconds(Bounds),
    WholeSeconds(Bounds),
    /// An address or a resolv.conf file, with the schemes that it may have.
    Upstream(Vec<String>),
    HostName(Vec<String>),
    /// A dnstap endpoint that is not one of these words.
    TapUrl(Vec<String>),
    /// Colon-separated fields, as in this example.
    Fields(String),
    CapturingRegex {
        max_bytes: usize,
    },
    /// A Go template, which may call these functions beside Go's own.
    Template(Vec<String>),
    Plain(Plain),
}

macro_rules! plain_kinds {
    ($($variant:ident = $name:literal, $description:literal;)+) => {
        /// The kinds that have no parameters.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Plain { $($variant),+ }
        const PLAIN: &[(&str, Plain, &str)] = &[$(($name, Plain::$variant, $description)),+];
    };
}

plain_kinds! {
    Word = "word", "a value";
    Blank = "blank", "an empty value";
    File = "file", "a path";
    OpenedFile = "opened-file", "the path of a file";
    Zone = "zone", "a zone";
    ValidZone = "valid-zone", "a zone";
    Domain = "domain", "a domain name";
    CertificateName = "certificate-name", "a domain name";
    NonInteger = "non-integer", "a zone";
    Boolean = "boolean", "`true` or `false`";
    TtlRange = "ttl-range", "a TTL, or a range such as 30-300";
    Ip = "ip", "an IP address";
    Ipv4 = "ipv4-address", "an IPv4 address";
    Ipv6 = "ipv6-address", "an IPv6 address";
    Peer = "peer", "an IP address with an optional port";
    Interface = "interface", "an IP address or an interface name";
    Cidr = "cidr", "a CIDR such as 10.0.0.0/8";
    Network = "network", "an IP address or a CIDR";
    Dns64Prefix = "dns64-prefix", "an IPv6 prefix of 32 to 96 bits, in steps of 8";
    Nat64Prefix = "nat64-prefix", "an IPv6 prefix of 32, 40, 48, 56, 64 or 96 bits";
    SiitPrefix = "siit-prefix", "an IPv6 prefix of 32, 40, 48, 56, 64 or 96 bits";
    NumberedType = "numbered-type", "a type by number, such as TYPE16";
    HostPort = "host-port", "an address such as :8181";
    ListenAddress = "listen-address", "an address such as :8080";
    ServerAddress = "server-address", "an address such as 192.0.2.1:53";
    HttpUrl = "http-url", "an http or https URL";
    TapAddress = "tap-address", "a socket path or tcp://IP:PORT";
    SearchPath = "search-path", "a plugin such as @kubernetes, or a resolv.conf file";
    Regex = "regex", "a regular expression";
    Replacement = "replacement", "a replacement";
    ExactName = "exact-name", "a name";
    Edns0Data = "edns0-data", "text, 0x and hexadecimal bytes, or a variable such as {client_ip}";
    Selector = "selector", "a label selector";
    Expression = "expression", "an expression";
}

impl Kind {
    pub(crate) fn is_zone(&self) -> bool {
        matches!(self, Self::Plain(Plain::Zone | Plain::ValidZone | Plain::NonInteger))
    }

    /// Whether it is described as one thing or another, so that in a list a comma must set it off.
    pub(crate) fn has_alternatives(&self) -> bool {
        match self {
            Self::Choice { choice, .. } => choice.has_alternatives,
            _ => matches!(self, Self::Upstream(_) | Self::TapUrl(_) | Self::Plain(Plain::Network)),
        }
    }

    /// Reads what stands between `<` and `>`.
    pub(super) fn parse(text: &str, any_case: bool, choices: &[Section]) -> Result<Self, String> {
        let (name, parameters) = first_word(text);
        let list = || parameters.split_whitespace().map(str::to_owned).collect();
        let whole = || Bounds::parse(parameters, |text| text.parse().ok());
        let time = || Bounds::parse(parameters, duration::nanoseconds);
        Ok(match name {
            "except" => Self::Except(list()),
            "integer" => Self::Integer(whole()?),
            "unsigned" => Self::Unsigned(whole()?),
            "code" => Self::Code(whole()?),
            "number" => Self::Number(whole()?),
            "percent" => Self::Percent(whole()?),
            "duration" => Self::Duration(time()?),
            "seconds" => Self::Seconds(time()?),
            "whole-seconds" => Self::WholeSeconds(time()?),
            "upstream" => Self::Upstream(list()),
            "host-name" => Self::HostName(list()),
            "tap-url" => Self::TapUrl(list()),
            "template" => Self::Template(list()),
            "fields" => Self::Fields(parameters.to_owned()),
            "capturing-regex" if parameters.is_empty() => Self::CapturingRegex { max_bytes: usize::MAX },
            "capturing-regex" => {
                Self::CapturingRegex { max_bytes: parameters.parse().map_err(|_| "expected a length in bytes")? }
            }
            _ => match (PLAIN.iter().find(|plain| plain.0 == text), choices.iter().find(|list| list.name == text)) {
                (Some(&(_, plain, _)), _) => Self::Plain(plain),
                (None, Some(list)) => Self::Choice { choice: Choice::parse(list).map_err(|e| e.reason)?, any_case },
                (None, None) => return Err(format!("unknown kind `<{text}>`: this file may need a newer kubectl-kcp")),
            },
        })
    }
}

/// Completes "expects …".
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Literal { word, .. } => write!(f, "`{word}`"),
            Self::Choice { choice, .. } => f.write_str(&choice.description),
            Self::Except(_) => f.write_str("a value"),
            Self::Integer(bounds) | Self::Unsigned(bounds) | Self::Code(bounds) => {
                write!(f, "a whole number{}", bounds.text)
            }
            Self::Number(bounds) => write!(f, "a number{}", bounds.text),
            Self::Percent(bounds) => write!(f, "a percentage{}, such as 10%", bounds.text),
            Self::Duration(bounds) | Self::Seconds(bounds) if bounds.text.is_empty() => {
                f.write_str("a duration such as 30s")
            }
            Self::Duration(bounds) | Self::Seconds(bounds) => write!(f, "a duration{}", bounds.text),
            Self::WholeSeconds(_) => f.write_str("a duration in whole seconds"),
            Self::Upstream(_) => f.write_str("an IP address or a resolv.conf file"),
            Self::HostName(_) => f.write_str("a host name"),
            Self::TapUrl(_) => f.write_str("a socket path or tcp://HOST:PORT"),
            Self::Fields(example) => f.write_str(example),
            Self::CapturingRegex { .. } => f.write_str("a regular expression with a group"),
            Self::Template(_) => f.write_str("a Go template"),
            Self::Plain(plain) => f.write_str(PLAIN[*plain as usize].2),
        }
    }
}
