//! What a plugin demands of its lines taken together, and warnings about what loads but is wrong.

use std::{collections::HashSet, net::IpAddr};

use super::{
    Context, codes,
    explain::{Subject, any_of, nearest},
    findings::Findings,
    plugins::{Line, Stanza},
    servers::{Traits, Zones},
    sources::Word,
    values::{address, number, zone},
};
use crate::{
    corefile::knowledge::grammar::{Constraint, Reads, Rule},
    finding::Finding,
};

const MAX_UPSTREAMS: usize = 15;
const DEFAULT_EXPIRE_NANOS: i64 = 10_000_000_000;
const RESOLV_CONF: &str = "/etc/resolv.conf";

/// All that one plugin read in one server block.
pub struct Reading<'r, 's> {
    pub context: &'r Context<'s>,
    pub subject: Subject<'s>,
    pub zones: &'r Zones<'s>,
    pub words: &'r [Word<'s>],
    pub stanzas: &'r [Stanza],
    pub options: &'r [Line],
    /// Whether the block has, or may have, another plugin.
    pub has_plugin: &'r dyn Fn(&str) -> bool,
}

impl<'s> Reading<'_, 's> {
    pub fn note_traits(&self, traits: &mut Traits<'s>) {
        match self.subject.plugin {
            "view" => traits.has_view = true,
            "tls" => traits.has_tls = true,
            "bind" => {
                for stanza in self.stanzas {
                    traits.uncertain |= !stanza.sound || !stanza.options.is_empty();
                    traits.addresses.extend(self.words[stanza.line.arguments.clone()].iter().map(|word| word.text));
                }
            }
            _ => {}
        }
    }
}

pub fn apply(reading: &Reading, findings: &mut Findings) {
    let Subject { release, grammar, .. } = reading.subject;
    let applicable = grammar.constraints.iter().filter(|(_, when)| when.releases.contains(release.version));
    for (constraint, when) in applicable {
        let skipped = match grammar.reads_in(release) {
            Reads::FirstBlock => reading.stanzas.len().saturating_sub(1),
            _ => 0,
        };
        let mut seen = HashSet::new();
        for stanza in reading.stanzas[skipped..].iter().filter(|stanza| stanza.sound) {
            let arguments = &reading.words[stanza.line.arguments.clone()];
            if when.holds(release, arguments) {
                let (name, options) = (reading.words[stanza.line.name], &reading.options[stanza.options.clone()]);
                Judge { reading, name, arguments, options, findings, seen: &mut seen }.constraint(constraint);
            }
        }
    }
}

/// One use of a plugin, before one constraint.
struct Judge<'j, 's> {
    reading: &'j Reading<'j, 's>,
    name: Word<'s>,
    arguments: &'j [Word<'s>],
    options: &'j [Line],
    findings: &'j mut Findings,
    /// What the constraint remembers from the plugin's earlier uses in the block.
    seen: &'j mut HashSet<String>,
}

impl<'j, 's> Judge<'j, 's> {
    fn report(&mut self, at: Word, finding: Finding) {
        self.findings.add(at.token, self.reading.subject.soften(finding));
    }

    fn lines(&self) -> impl Iterator<Item = (Word<'s>, &'j [Word<'s>])> + use<'j, 's> {
        let words = self.reading.words;
        self.options.iter().map(|line| (words[line.name], &words[line.arguments.clone()]))
    }

    fn uses<'n>(&self, option: &'n str) -> impl Iterator<Item = (Word<'s>, &'j [Word<'s>])> + use<'j, 's, 'n> {
        self.lines().filter(move |(name, _)| name.text.eq_ignore_ascii_case(option))
    }

    fn first(&self, option: &str) -> Option<Word<'s>> {
        self.uses(option).next().map(|(name, _)| name)
    }

    fn is_named_option(&self, word: Word) -> bool {
        let release = self.reading.subject.release;
        release.knowledge.has_option(self.reading.subject.plugin, word.text, release.version)
    }

    fn constraint(&mut self, constraint: &Constraint) {
        let subject = self.reading.subject;
        let plugin = subject.plugin;
        match constraint {
            Constraint::Single(options) => {
                for option in options {
                    for (again, _) in self.uses(option).skip(1) {
                        let message = format!("{} may appear only once", subject.title(Some(option)));
                        self.report(again, codes::REPEATED.error(message));
                    }
                }
            }
            Constraint::Needs(options) if options == &["other"] => {
                if self.lines().all(|(name, _)| self.is_named_option(name)) {
                    self.report(self.name, codes::INCOMPLETE.error(format!("`{plugin}` needs at least one entry")));
                }
            }
            Constraint::Needs(options) => {
                if options.iter().all(|option| self.first(option).is_none()) {
                    let known = options
                        .iter()
                        .filter(|option| subject.release.knowledge.has_option(plugin, option, subject.release.version));
                    let names = any_of(&known.map(|option| format!("`{option}`")).collect::<Vec<_>>());
                    self.report(self.name, codes::INCOMPLETE.error(format!("`{plugin}` needs a block with {names}")));
                }
            }
            Constraint::Conflict(first, second) => {
                if let (Some(_), Some(at)) = (self.first(first), self.first(second)) {
                    let message = format!("{} cannot be used with `{first}`", subject.title(Some(second)));
                    self.report(at, codes::CONFLICT.error(message));
                }
            }
            Constraint::Depends(first, second) => {
                if let (Some(at), None) = (self.first(first), self.first(second)) {
                    let message = format!("{} needs `{second}` beside it", subject.title(Some(first)));
                    self.report(at, codes::INCOMPLETE.error(message));
                }
            }
            Constraint::Beside(other) if !(self.reading.has_plugin)(other) => {
                let message = format!("`{plugin}` needs the `{other}` plugin in the same server block");
                self.report(self.name, codes::INCOMPLETE.error(message));
            }
            Constraint::Beside(_) => {}
            Constraint::Rule(rule) => self.rule(*rule),
        }
    }

    fn rule(&mut self, rule: Rule) {
        match rule {
            Rule::AutomaticAnswer => self.automatic_answer(),
            Rule::Autopath => self.autopath(),
            Rule::CacheTtl => self.cache_ttl(),
            Rule::ClusterZones => self.cluster_zones(),
            Rule::DistinctArguments => self.distinct(self.arguments.iter().map(|&word| (word, word.text.to_owned()))),
            Rule::DistinctKeys => {
                let names = self.uses("secret").filter_map(|(_, arguments)| arguments.first());
                self.distinct(names.map(|&name| (name, zone::normal_name(name.text))));
            }
            Rule::ForwardOrder => self.forward_order(),
            Rule::HostEntries => self.host_entries(),
            Rule::HttpEndpoints => self.http_endpoints(),
            Rule::Keepttl => self.keepttl(),
            Rule::Listener => self.listener(),
            Rule::MaxAge => self.max_age(),
            Rule::OneTlsName => self.one_tls_name(),
            Rule::PlainDns => self.plain_dns(),
            Rule::SomeUpstream => self.some_upstream(),
            Rule::Upstreams => self.upstreams(),
        }
    }

    fn distinct(&mut self, values: impl Iterator<Item = (Word<'s>, String)>) {
        let mut seen = HashSet::new();
        for (word, value) in values {
            if !seen.insert(value) {
                let message = format!("`{}` is given {word} twice", self.reading.subject.plugin);
                self.report(word, codes::REPEATED.error(message));
            }
        }
    }

    fn automatic_answer(&mut self) {
        let block = self.lines().flat_map(|(_, words)| words);
        let mut words = self.arguments.iter().chain(block).skip_while(|word| !word.text.eq_ignore_ascii_case("name"));
        let (mut auto, mut explicit) = (None, false);
        words.nth(3);
        while let Some(&word) = words.next() {
            match word.text {
                "auto" => auto = Some(word),
                "name" | "value" => {
                    explicit |= word.text == "name";
                    words.nth(1);
                }
                _ => {}
            }
        }
        if let Some(auto) = auto.filter(|_| explicit) {
            self.report(auto, codes::CONFLICT.error("`answer auto` in `rewrite` cannot be used with `answer name`"));
        }
    }

    fn autopath(&mut self) {
        if let Some(&source) = self.arguments.last()
            && let Some(plugin) = source.text.strip_prefix('@').filter(|_| !source.is_unknown())
            && !(self.reading.has_plugin)(plugin)
            && !self.reading.context.extra_plugins.iter().any(|extra| extra == plugin)
        {
            let message = format!("`autopath` has no effect, as {source} names no plugin of this server block");
            self.report(source, codes::IGNORED.warning(message));
        }
    }

    fn cache_ttl(&mut self) {
        if let Some(&word) = self.arguments.first()
            && number::integer(word.text).is_none()
            && number::duration(word.text).is_some()
        {
            let message = format!("`cache` takes {word} as the only zone to cache, not as a TTL");
            self.report(word, codes::SUSPICIOUS.warning(message).with_fix("write the TTL in seconds, without a unit"));
        }
    }

    fn cluster_zones(&mut self) {
        let (release, keys) = (self.reading.subject.release, self.reading.zones);
        let plugin = self.reading.subject.plugin;
        let normal = |word: &Word| zone::normalize(word.text, release);
        let is_forward = |zone: &str| !zone.ends_with(".in-addr.arpa.") && !zone.ends_with(".ip6.arpa.");
        if self.arguments.iter().any(Word::is_unknown) || self.arguments.is_empty() && !keys.complete {
            return;
        }
        let zones = || {
            let inherited = keys.list.iter().filter(|_| self.arguments.is_empty()).map(|key| key.name.to_lowercase());
            self.arguments.iter().flat_map(normal).chain(inherited)
        };
        let has_forward = zones().any(|zone| is_forward(&zone));
        let mut strangers = Vec::new();
        if let Some((_, named)) = self.uses("multicluster").last() {
            let zones: HashSet<String> = zones().collect();
            let is_stranger =
                |word: &&Word| !word.is_unknown() && normal(word).iter().any(|zone| !zones.contains(zone));
            strangers.extend(named.iter().filter(is_stranger));
        }
        if !has_forward {
            let message = format!("`{plugin}` needs a valid zone that is not a reverse zone, such as cluster.local");
            self.report(*self.arguments.first().unwrap_or(&self.name), codes::BAD_ARGUMENT.error(message));
        }
        for word in strangers {
            let message = format!("`multicluster` names {word}, which is not one of the zones of `{plugin}`");
            self.report(word, codes::BAD_ARGUMENT.error(message));
        }
    }

    fn forward_order(&mut self) {
        let Some(&from) = self.arguments.first().filter(|from| !from.is_unknown()) else { return };
        let Some(zone) = zone::normalize(from.text, self.reading.subject.release).into_iter().next() else { return };
        let parents = zone.match_indices('.').map(|(dot, _)| &zone[dot + 1..]);
        if parents.chain([&*zone, "."]).any(|zone| self.seen.contains(zone)) {
            let message = format!("the `forward` for {from} is never reached, as an earlier one takes its queries");
            let fix = "put it above the other `forward`, or in a server block of its own";
            self.report(from, codes::UNREACHABLE.warning(message).with_fix(fix));
        }
        let lets_through = ["except", "next", "next_on_nodata"].iter().any(|option| self.first(option).is_some());
        if !lets_through && self.reading.stanzas.len() > 1 {
            self.seen.insert(zone);
        }
    }

    fn host_entries(&mut self) {
        let Subject { release, plugin, grammar } = self.reading.subject;
        let mut after_fallthrough = false;
        for (name, arguments) in self.lines() {
            if name.text == "fallthrough" {
                after_fallthrough = arguments.is_empty()
                    || arguments.iter().any(|word| !zone::normalize(word.text, release).is_empty());
            } else if self.is_named_option(name) {
                continue;
            } else if after_fallthrough {
                let finding = match address::scoped_ip(name.text, release) {
                    Some(_) => codes::CONFLICT
                        .error(format!("the entry {name} in `{plugin}` stands after `fallthrough`"))
                        .with_fix("move `fallthrough` below the entries"),
                    None => self.reading.subject.unknown_option(name),
                };
                self.report(name, finding);
            } else if address::scoped_ip(name.text, release).is_none() {
                let message = format!("`{plugin}` ignores this line, as {name} is neither an IP address nor an option");
                let fix = match nearest(name.text, grammar.options.iter().map(|form| &*form.name)) {
                    Some(option) if option != name.text => Some(format!("did you mean `{option}`?")),
                    _ if release.knowledge.plugin(name.text).is_some() => Some("is a `}` missing above it?".into()),
                    _ => None,
                };
                self.report(name, Finding { fix, ..codes::IGNORED.warning(message) });
            }
        }
    }

    fn http_endpoints(&mut self) {
        for (_, endpoints) in self.uses("endpoint").filter(|(_, endpoints)| endpoints.len() > 1) {
            let is_other = |word: &&Word| word.text.split_once("://").is_some_and(|(scheme, _)| scheme != "http");
            if let Some(&word) = endpoints.iter().find(is_other) {
                let message = "`endpoint` in `kubernetes` takes several endpoints only if all of them are http";
                self.report(word, codes::BAD_ARGUMENT.error(message).with_fix("keep one endpoint"));
            }
        }
    }

    /// These releases count the plugin's own zones where they mean to count the option's arguments.
    fn keepttl(&mut self) {
        let ttls =
            self.arguments.iter().take(1).filter(|word| word.is_unknown() || number::integer(word.text).is_some());
        if let Some(at) = self.first("keepttl").filter(|_| self.arguments.len() > ttls.count()) {
            let message = "`keepttl` in `cache` cannot be used with a list of zones on this release";
            self.report(at, codes::CONFLICT.error(message));
        }
    }

    /// CoreDNS drops the error when one of these plugins cannot listen.
    fn listener(&mut self) {
        if let Some(&word) = self.arguments.first().filter(|word| !word.is_unknown())
            && let Err(Some(reason)) = address::listen_address(word.text, self.reading.subject.release)
        {
            let message = format!("`{}` cannot listen on {word}: {reason}", self.reading.subject.plugin);
            self.report(word, codes::SUSPICIOUS.warning(message));
        }
    }

    fn max_age(&mut self) {
        let last = |option| self.uses(option).last().and_then(|(_, arguments)| arguments.first().copied());
        if let Some(word) = last("max_age")
            && let Some(max_age) = number::duration(word.text)
            && let Some(expire) = last("expire").map_or(Some(DEFAULT_EXPIRE_NANOS), |word| number::duration(word.text))
            && (1..expire).contains(&max_age)
        {
            let message = "`max_age` in `forward` must not be less than `expire`, which is 10s unless set";
            self.report(word, codes::CONFLICT.error(message));
        }
    }

    fn one_tls_name(&mut self) {
        let has_name = |word: &&Word| {
            let name = word.text.strip_prefix("tls://").and_then(|host| host.rsplit_once('%'));
            !word.is_unknown() && name.is_some_and(|(_, name)| !name.is_empty() && !name.starts_with(':'))
        };
        if let (Some(at), Some(_)) = (self.first("tls_servername"), self.arguments.iter().find(has_name)) {
            let message = "`tls_servername` in `forward` cannot be used with an upstream written tls://IP%NAME";
            self.report(at, codes::CONFLICT.error(message).with_fix("keep one of the two names"));
        }
    }

    fn plain_dns(&mut self) {
        if self.reading.zones.list.iter().any(|zone| zone.transport.name != "dns") {
            let message = format!("`{}` works only in a dns:// server block", self.reading.subject.plugin);
            self.report(self.name, codes::CONFLICT.error(message));
        }
    }

    fn some_upstream(&mut self) {
        if let [_, upstreams @ ..] = self.arguments
            && let Some(&word) =
                upstreams.first().filter(|_| upstreams.iter().all(|word| address::is_folder(word.text)))
        {
            let message = format!("`{}` has no upstream, as {word} is a folder", self.reading.subject.plugin);
            self.report(word, codes::BAD_ARGUMENT.error(message));
        }
    }

    fn upstreams(&mut self) {
        let Subject { release, plugin, .. } = self.reading.subject;
        let upstreams = self.arguments.get(1..).unwrap_or_default();
        let counted = |word: &&Word| !word.is_unknown() && !address::is_path(word.text);
        if let Some(&word) = upstreams.iter().filter(counted).nth(MAX_UPSTREAMS) {
            self.report(word, codes::BAD_ARGUMENT.error(format!("`{plugin}` takes at most {MAX_UPSTREAMS} upstreams")));
        }
        for &word in upstreams.iter().filter(|word| !word.is_unknown() && word.text != RESOLV_CONF) {
            let (scheme, target) = word.text.split_once("://").unwrap_or(("dns", word.text));
            let (host, port) = address::split_host_port(target).unwrap_or((target, "53"));
            let is_cluster_dns = |ip: IpAddr| self.reading.context.cluster_dns.contains(&ip);
            let finding = match address::scoped_ip(host.trim_matches(['[', ']']), release) {
                Some(ip) if is_cluster_dns(ip) && (scheme, port) == ("dns", "53") => codes::FORWARD_LOOP
                    .warning(format!("`{plugin}` sends queries to {word}, the cluster's own DNS Service"))
                    .with_fix("forward to a resolver outside the cluster"),
                Some(_) if address::port(port).is_err() => {
                    codes::SUSPICIOUS.warning(format!("`{plugin}` cannot reach {word}, as its port is not valid"))
                }
                Some(_) => continue,
                None if nearest(target, [RESOLV_CONF].into_iter()).is_some() && target != RESOLV_CONF => {
                    codes::SUSPICIOUS
                        .warning(format!("CoreDNS does not start unless the file {word} exists"))
                        .with_fix(format!("did you mean `{RESOLV_CONF}`?"))
                }
                None if address::is_path(target) => continue,
                None => codes::NOT_CHECKED.warning(format!("CoreDNS does not start unless the name {word} resolves")),
            };
            self.report(word, finding);
        }
    }
}
