//! What each CoreDNS release accepts, read from the data files in `shared/data/coredns`.
//!
//! Start-up only indexes the files. A plugin's grammar is parsed when a Corefile first uses it.

/// Declares an enum whose variants the data files spell as words.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name { $($(#[$each])* $variant),+ }
        impl $name { const WORDS: &[(&str, Self)] = &[$(($word, Self::$variant)),+]; }
    };
}

mod grammar;
mod kind;
mod pattern;

use std::{
    borrow::Cow,
    collections::BTreeSet,
    sync::{LazyLock, OnceLock},
};

use self::kind::Choice;
pub(crate) use self::{
    grammar::{Block, Constraint, Form, Grammar, Reads, Rule, Standing, When},
    kind::{Kind, Plain},
    pattern::{Mismatch, Pattern, Tail},
};
use crate::version::Version;

const BUILTIN: [&str; 3] = [
    include_str!("../../../data/coredns/releases.txt"),
    include_str!("../../../data/coredns/core.txt"),
    include_str!("../../../data/coredns/plugins.txt"),
];

/// A fault in a data file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {reason}")]
pub struct DataError {
    pub line: usize,
    pub reason: String,
}

/// The releases in which a fact holds: from `since`, and before `until`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Releases {
    pub since: Option<Version>,
    pub until: Option<Version>,
}

impl Releases {
    pub(crate) fn contains(self, version: Version) -> bool {
        self.since.is_none_or(|since| since <= version) && self.until.is_none_or(|until| version < until)
    }

    /// Splits a trailing `@SINCE..UNTIL` off a line.
    fn split_off(line: &str) -> Result<(&str, Self), String> {
        let Some((rest, range)) = line.rsplit_once('@') else { return Ok((line, Self::default())) };
        let bound = |text: &str| (!text.is_empty()).then(|| text.parse::<Version>()).transpose().ok();
        let releases = range
            .split_once("..")
            .and_then(|(since, until)| Some(Self { since: bound(since)?, until: bound(until)? }))
            .ok_or_else(|| format!("`@{range}` is not a range of releases such as @1.2.3..1.7.0"))?;
        Ok((rest.trim_end(), releases))
    }
}

keywords! {
    /// A way in which the code around the plugins differs between releases.
    Behaviour {
        /// An import pattern may hold only one `*` and one `?`, and no character class.
        OneWildcard = "one-wildcard",
        VariablePluginNames = "variable-plugin-names",
        ImportsInPlugins = "imports-in-plugins",
        EmptyImports = "empty-imports",
        ImportLimits = "import-limits",
        /// A plugin whose closing brace was taken as an argument stops reading, rather than spin.
        UnclosedBlocksEnd = "unclosed-blocks-end",
        /// A CIDR off an octet boundary stands for several zones.
        CidrExpansion = "cidr-expansion",
        /// IPv6 CIDRs expand by nibble, and may not start with `:` or `0`.
        CidrNibbles = "cidr-nibbles",
        NoLeadingDot = "no-leading-dot",
        /// Overlaps are looked for before `bind` has reached a block's other keys.
        BindFirstKeyOnly = "bind-first-key-only",
        /// A block with a `view` may follow the plain block of its zone.
        ViewsInAnyOrder = "views-in-any-order",
        KeysFoldCase = "keys-fold-case",
        /// Blocks that share an encrypted listener must have the same settings for it.
        ListenersAgree = "listeners-agree",
        /// IPv4 octets may have leading zeros.
        PaddedOctets = "padded-octets",
        /// An upstream may end in `%zone`.
        ScopedUpstreams = "scoped-upstreams",
        /// An upstream may be in brackets without having a port.
        BracketedUpstreams = "bracketed-upstreams",
        ScopedPeers = "scoped-peers",
        /// Regular expressions have a length limit.
        ShortRegexes = "short-regexes",
        /// A server block with no plugin that sees queries refuses them, and is not passed over.
        EmptyBlocksRefuse = "empty-blocks-refuse",
        /// The target of a CNAME is asked for from the top, without an `upstream` option.
        AliasesReenter = "aliases-reenter",
        FailedAliasesKeepRecords = "failed-aliases-keep-records",
        /// A miss is SERVFAIL. Before, it got no reply.
        HostsMissFails = "hosts-miss-fails",
        TemplateMissFails = "template-miss-fails",
        /// A known name does not fall through for lack of one type.
        HostsKeepKnownNames = "hosts-keep-known-names",
        HostsPassOtherTypes = "hosts-pass-other-types",
        HostsWildcards = "hosts-wildcards",
        LocalSubdomains = "local-subdomains",
        ServiceWildcards = "service-wildcards",
        TextForAnyName = "text-for-any-name",
        /// `file` and `auto` refuse other zones if no plugin follows them.
        FilesRefuse = "files-refuse",
        AutoPassesOn = "auto-passes-on",
        /// A name with others below it keeps a wildcard away from them.
        StrictWildcards = "strict-wildcards",
        /// A prefix or suffix is cut off as text, and not as a set of characters.
        RewritesCutText = "rewrites-cut-text",
        /// A rewrite with no answer rule leaves the new name in the reply's question.
        StopKeepsQuestion = "stop-keeps-question",
        RevertsLastFirst = "reverts-last-first",
    }
}

/// A scheme of server keys.
#[derive(Clone, Debug)]
pub(crate) struct Transport {
    pub name: String,
    pub default_port: u16,
    pub needs_tls: bool,
    pub releases: Releases,
}

/// An unindented line of a data file and the indented ones below it.
#[derive(Clone, Debug)]
struct Section {
    name: Cow<'static, str>,
    /// What follows the name on the first line, less the range.
    rest: Cow<'static, str>,
    body: Cow<'static, str>,
    line: usize,
}

impl Section {
    /// Hands each statement of the body to `read`, and places its complaint.
    fn each_line(&self, mut read: impl FnMut(&str, Releases) -> Result<(), String>) -> Result<(), DataError> {
        for (offset, line) in self.body.lines().map(str::trim).enumerate() {
            if !line.is_empty() && !line.starts_with('#') {
                Releases::split_off(line)
                    .and_then(|(line, releases)| read(line, releases))
                    .map_err(|reason| DataError { line: self.line + 1 + offset, reason })?;
            }
        }
        Ok(())
    }
}

#[derive(Debug)]
pub(crate) struct KnownPlugin {
    section: Section,
    pub releases: Releases,
    grammar: OnceLock<Grammar>,
}

impl KnownPlugin {
    pub(crate) fn name(&self) -> &str {
        &self.section.name
    }
}

/// The releases that have each [`Behaviour`], by its number.
#[derive(Debug)]
struct Behaviours([Releases; Behaviour::WORDS.len()]);

impl Default for Behaviours {
    fn default() -> Self {
        Self([Releases::default(); Behaviour::WORDS.len()])
    }
}

/// Every release that we know, and what each of them accepts in a Corefile.
#[derive(Debug, Default)]
pub struct Knowledge {
    releases: Vec<Version>,
    digests: Vec<(Cow<'static, str>, Version)>,
    transports: Vec<Transport>,
    behaviours: Behaviours,
    choices: Vec<Section>,
    /// The same, parsed when the first is asked for by its name.
    lists: OnceLock<Vec<Choice>>,
    /// Sorted by name.
    plugins: Vec<KnownPlugin>,
}

impl Knowledge {
    pub fn builtin() -> &'static Knowledge {
        static KNOWLEDGE: LazyLock<Knowledge> = LazyLock::new(Knowledge::index_builtin);
        &KNOWLEDGE
    }

    /// The built-in data, with a file that adds releases, and adds or replaces whole sections.
    pub fn with_overlay(text: &str) -> Result<Knowledge, DataError> {
        let mut knowledge = Self::index_builtin();
        knowledge.index(text.trim_start_matches('\u{feff}'), |text| Cow::Owned(text.to_owned()))?;
        for section in &knowledge.choices {
            Choice::parse(section)?;
        }
        for plugin in knowledge.plugins.iter().filter(|plugin| matches!(plugin.section.name, Cow::Owned(_))) {
            Grammar::parse(&plugin.section, &knowledge.choices)?;
        }
        Ok(knowledge)
    }

    /// Every known release, in ascending order.
    pub fn releases(&self) -> &[Version] {
        &self.releases
    }

    pub fn newest(&self) -> Version {
        *self.releases.last().expect("the built-in data lists releases")
    }

    /// The release whose upstream image has this digest, written `sha256:…`.
    pub fn release_of_digest(&self, digest: &str) -> Option<Version> {
        self.digests.iter().rev().find(|(known, _)| known == digest).map(|&(_, version)| version)
    }

    pub fn digest_of(&self, release: Version) -> Option<&str> {
        self.digests.iter().rev().find(|(_, version)| *version == release).map(|(digest, _)| &**digest)
    }

    pub fn has_plugin(&self, plugin: &str, at: Version) -> bool {
        self.plugin(plugin).is_some_and(|plugin| plugin.releases.contains(at))
    }

    /// Whether the release knows the option by name, even if only to ignore it.
    pub(crate) fn has_option(&self, plugin: &str, option: &str, at: Version) -> bool {
        self.plugin(plugin).filter(|plugin| plugin.releases.contains(at)).is_some_and(|plugin| {
            self.grammar(plugin).options.iter().any(|form| form.is_named(option) && form.is_in(at))
        })
    }

    /// Every plugin of a release, with the names of its options there.
    pub fn vocabulary(&self, at: Version) -> impl Iterator<Item = (&str, BTreeSet<&str>)> {
        self.plugins_in(at).map(move |plugin| {
            let options = self.grammar(plugin).options.iter().filter(|form| form.is_in(at));
            (plugin.name(), options.map(|form| &*form.name).collect())
        })
    }

    pub(crate) fn plugins_in(&self, at: Version) -> impl Iterator<Item = &KnownPlugin> {
        self.plugins.iter().filter(move |plugin| plugin.releases.contains(at))
    }

    pub(crate) fn plugin(&self, name: &str) -> Option<&KnownPlugin> {
        self.plugins.binary_search_by(|plugin| plugin.name().cmp(name)).ok().map(|index| &self.plugins[index])
    }

    pub(crate) fn grammar<'k>(&'k self, plugin: &'k KnownPlugin) -> &'k Grammar {
        plugin.grammar.get_or_init(|| {
            Grammar::parse(&plugin.section, &self.choices).expect("built-in data is tested, and overlays are validated")
        })
    }

    /// The words of a `choice` on one release, in their order.
    pub(crate) fn list(&self, name: &str, at: Version) -> impl Iterator<Item = &str> {
        let parse = |section| Choice::parse(section).expect("built-in data is tested, and overlays are validated");
        let lists = self.lists.get_or_init(|| self.choices.iter().map(parse).collect());
        let position = self.choices.iter().position(|choice| choice.name == name);
        position.into_iter().flat_map(move |position| lists[position].words_in(at))
    }

    pub(crate) fn transports(&self) -> &[Transport] {
        &self.transports
    }

    pub(crate) fn releases_with(&self, behaviour: Behaviour) -> Releases {
        self.behaviours.0[behaviour as usize]
    }

    fn index_builtin() -> Self {
        let mut knowledge = Self::default();
        for text in BUILTIN {
            knowledge.index(text, Cow::Borrowed).expect("built-in data is tested");
        }
        knowledge
    }

    fn index<'t>(&mut self, text: &'t str, keep: impl Fn(&'t str) -> Cow<'static, str>) -> Result<(), DataError> {
        let mut earlier_transports = std::mem::take(&mut self.transports);
        let is_heading = |line: &str| !line.starts_with(|c: char| c == '#' || c.is_whitespace());
        let mut lines = text.split_inclusive('\n').zip(1..).peekable();
        let mut offset = 0;
        while let Some((heading, line)) = lines.next() {
            offset += heading.len();
            let fail = |reason| DataError { line, reason };
            if !is_heading(heading) {
                if heading.trim_start().starts_with(|c| c != '#') {
                    return Err(fail("an indented line must follow a `plugin` or `choice` line".into()));
                }
                continue;
            }
            let (heading, releases) = Releases::split_off(heading.trim_end()).map_err(fail)?;
            let (keyword, heading) = first_word(heading);
            let (name, rest) = first_word(heading);
            let body_start = offset;
            let has_body = matches!(keyword, "plugin" | "choice");
            while let Some((body, _)) = lines.next_if(|(next, _)| has_body && !is_heading(next)) {
                offset += body.len();
            }
            let section = Section { name: keep(name), rest: keep(rest), body: keep(&text[body_start..offset]), line };
            self.add(keyword, section, releases).map_err(fail)?;
        }
        earlier_transports.retain(|earlier| self.transports.iter().all(|newer| newer.name != earlier.name));
        self.transports.append(&mut earlier_transports);
        Ok(())
    }

    fn add(&mut self, keyword: &str, section: Section, releases: Releases) -> Result<(), String> {
        let name = &*section.name;
        match keyword {
            _ if name.is_empty() => return Err(format!("`{keyword}` needs a name after it")),
            "release" => {
                let version: Version = name.parse().map_err(|error| format!("{error}"))?;
                if let Err(index) = self.releases.binary_search(&version) {
                    self.releases.insert(index, version);
                }
                if !section.rest.is_empty() {
                    self.digests.push((section.rest, version));
                }
            }
            "transport" => {
                let (port, flag) = first_word(&section.rest);
                let (Ok(default_port), "" | "needs-tls") = (port.parse(), flag) else {
                    return Err("expected `transport NAME PORT [needs-tls]`".into());
                };
                let needs_tls = !flag.is_empty();
                self.transports.push(Transport { name: name.into(), default_port, needs_tls, releases });
            }
            "behaviour" => match Behaviour::WORDS.iter().position(|&(known, _)| known == name) {
                Some(index) => self.behaviours.0[index] = releases,
                None => return Err(format!("unknown behaviour `{name}`: this file may need a newer kubectl-kcp")),
            },
            "choice" => {
                self.choices.retain(|choice| choice.name != name);
                self.choices.push(section);
            }
            "plugin" if section.rest.is_empty() => {
                let place = self.plugins.binary_search_by(|plugin| plugin.name().cmp(name));
                let plugin = KnownPlugin { section, releases, grammar: OnceLock::new() };
                match place {
                    Ok(index) => self.plugins[index] = plugin,
                    Err(index) => self.plugins.insert(index, plugin),
                }
            }
            "plugin" => return Err("expected `plugin NAME [@SINCE..UNTIL]`".into()),
            _ => return Err(format!("expected release, plugin, choice, transport or behaviour, not `{keyword}`")),
        }
        Ok(())
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
    (word, rest.trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_data_parses_and_names_only_real_releases() {
        let knowledge = Knowledge::with_overlay(&BUILTIN.concat()).unwrap();
        for line in BUILTIN.iter().flat_map(|text| text.lines()).filter(|line| !line.trim_start().starts_with('#')) {
            let (_, Releases { since, until }) = Releases::split_off(line).unwrap();
            assert!(since.into_iter().chain(until).all(|bound| knowledge.releases.contains(&bound)), "{line}");
        }
        for (name, _) in Behaviour::WORDS {
            assert!(BUILTIN[1].contains(&format!("\nbehaviour {name} @")), "{name}");
        }
    }

    #[test]
    fn every_plugin_has_arguments_in_each_of_its_releases() {
        let knowledge = Knowledge::builtin();
        for &version in knowledge.releases() {
            for plugin in knowledge.plugins_in(version) {
                let forms = &knowledge.grammar(plugin).arguments;
                assert!(forms.iter().any(|form| form.is_in(version)), "{} {version}", plugin.name());
            }
        }
    }
}
