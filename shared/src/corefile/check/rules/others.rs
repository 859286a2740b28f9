//! The rules of the plugins that do not forward.

use std::collections::HashSet;

use super::Judge;
use crate::{
    corefile::check::{
        codes,
        explain::Subject,
        sources::Word,
        suggest::{did_you_mean, habit, nearest},
        values::{address, fills_with_labels, number, zone},
    },
    duration,
    hint::Fix,
    plan::Finding,
};

/// Plugins that a person might name in `autopath`, and that make it fail.
const WITHOUT_SEARCH_PATH: &[&str] = &["auto", "cache", "etcd", "file", "forward", "hosts", "k8s_external", "proxy"];

impl<'j, 's> Judge<'j, 's> {
    /// Only the last `endpoint` is used, and only without a `kubeconfig`.
    pub(super) fn api_endpoint(&mut self) {
        if let Some((_, [word, ..])) = self.uses("endpoint").last()
            && self.first("kubeconfig").is_none()
            && !word.is_unknown()
            && !address::is_api_server(word.text)
        {
            let message = format!("`endpoint` in `kubernetes` expects a URL or HOST:PORT, not {word}");
            self.report(*word, codes::BAD_ARGUMENT.error(message));
        }
    }

    /// The words of a `rewrite` from `name` on, whether on its line or in its block.
    fn name_rule(&self) -> impl Iterator<Item = &'j Word<'s>> + use<'j, 's> {
        let block = self.lines().flat_map(|(_, words)| words);
        let words = self.arguments.iter().chain(block);
        words.skip_while(|word| !word.text.eq_ignore_ascii_case("name"))
    }

    pub(super) fn labelled_replacement(&mut self) {
        if let [_, kind, pattern, replacement, switch] = Vec::from_iter(self.name_rule().take(5))[..]
            && kind.text.eq_ignore_ascii_case("regex")
            && switch.text == "metadata"
            && !pattern.is_unknown()
            && !replacement.is_unknown()
            && let Err(Some(reason)) = fills_with_labels(pattern.text, replacement.text, self.reading.subject.release)
        {
            let message = format!("`rewrite` cannot use {replacement} with `metadata`: {reason}");
            self.report(*replacement, codes::BAD_ARGUMENT.error(message));
        }
    }

    pub(super) fn automatic_answer(&mut self) {
        let mut words = self.name_rule();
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

    pub(super) fn autopath(&mut self) {
        let Some(&source) = self.arguments.last().filter(|source| !source.is_unknown()) else { return };
        let Some(plugin) = source.text.strip_prefix('@') else { return };
        let is_present = (self.reading.has_plugin)(plugin);
        if is_present && WITHOUT_SEARCH_PATH.contains(&plugin) {
            let message = format!("`autopath` cannot take a search path from {source}");
            self.report(source, codes::BAD_ARGUMENT.error(message).with_fix("write `@kubernetes`"));
        } else if !is_present && !self.reading.context.extra_plugins.iter().any(|extra| extra == plugin) {
            let message = format!("`autopath` has no effect, as {source} names no plugin of this server block");
            self.report(source, codes::IGNORED.warning(message));
        }
    }

    pub(super) fn cache_ttl(&mut self) {
        if let Some(&word) = self.arguments.first()
            && number::integer(word.text).is_none()
            && (duration::nanoseconds(word.text).is_some()
                || number::integer(word.text.trim_end_matches([',', ';'])).is_some())
        {
            let message = format!("`cache` takes {word} as the only zone to cache, not as a TTL");
            let fix = habit(word.text).unwrap_or("write the TTL in seconds, without a unit");
            self.report(word, codes::SUSPICIOUS.warning(message).with_fix(fix));
        }
    }

    pub(super) fn cluster_zones(&mut self) {
        let (release, keys) = (self.reading.subject.release, self.reading.zones);
        let plugin = self.reading.subject.plugin;
        let normal = |word: &Word| zone::normalize(word.text, release);
        let is_forward = |zone: &str| !zone.ends_with(".in-addr.arpa.") && !zone.ends_with(".ip6.arpa.");
        if self.arguments.iter().any(Word::is_unknown) || self.arguments.is_empty() && !keys.complete {
            return;
        }
        let zones = || {
            let inherited =
                keys.list.iter().filter(|_| self.arguments.is_empty()).flat_map(|key| key.names.normal(release));
            self.arguments.iter().flat_map(normal).chain(inherited)
        };
        let has_forward = zones().any(|zone| is_forward(&zone));
        let mut strangers = Vec::new();
        if let Some((_, named)) = self.uses("multicluster").last() {
            let zones: HashSet<String> = zones().collect();
            let is_stranger = |word: &&Word| !word.is_unknown() && normal(word).any(|zone| !zones.contains(&zone));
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

    pub(super) fn host_entries(&mut self) {
        let Subject { release, plugin, grammar } = self.reading.subject;
        let mut after_fallthrough = false;
        for (name, arguments) in self.lines() {
            if name.text == "fallthrough" {
                after_fallthrough = arguments.is_empty()
                    || arguments.iter().any(|word| zone::normalize(word.text, release).next().is_some());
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
                    Some(option) if option != name.text => Some(did_you_mean(option)),
                    _ if release.knowledge.plugin(name.text).is_some() => Some("is a `}` missing above it?".into()),
                    _ if arguments.first().is_some_and(|word| address::scoped_ip(word.text, release).is_some()) => {
                        Some("write the address first, then its names".into())
                    }
                    _ => None,
                };
                self.report(name, Finding { fix: fix.map(Fix::from), ..codes::IGNORED.warning(message) });
            }
        }
    }

    pub(super) fn http_endpoints(&mut self) {
        for (_, endpoints) in self.uses("endpoint").filter(|(_, endpoints)| endpoints.len() > 1) {
            let is_other = |word: &&Word| word.text.split_once("://").is_some_and(|(scheme, _)| scheme != "http");
            if let Some(&word) = endpoints.iter().find(is_other) {
                let message = "`endpoint` in `kubernetes` takes several endpoints only if all of them are http";
                self.report(word, codes::BAD_ARGUMENT.error(message).with_fix("keep one endpoint"));
            }
        }
    }

    /// These releases count the plugin's own zones where they mean to count the option's arguments.
    pub(super) fn keepttl(&mut self) {
        let ttls =
            self.arguments.iter().take(1).filter(|word| word.is_unknown() || number::integer(word.text).is_some());
        if let Some(at) = self.first("keepttl").filter(|_| self.arguments.len() > ttls.count()) {
            let message = "`keepttl` in `cache` cannot be used with a list of zones on this release";
            self.report(at, codes::CONFLICT.error(message));
        }
    }

    /// CoreDNS drops the error when one of these plugins cannot listen.
    pub(super) fn listener(&mut self) {
        if let Some(&word) = self.arguments.first().filter(|word| !word.is_unknown())
            && let Err(Some(reason)) = address::listen_address(word.text, self.reading.subject.release)
        {
            let message = format!("`{}` cannot listen on {word}: {reason}", self.reading.subject.plugin);
            self.report(word, codes::SUSPICIOUS.warning(message));
        }
    }

    pub(super) fn plain_dns(&mut self) {
        if self.reading.zones.has_other_transport {
            let message = format!("`{}` works only in a dns:// server block", self.reading.subject.plugin);
            self.report(self.name, codes::CONFLICT.error(message));
        }
    }

    /// A folder has no SOA record. A file that is missing is waited for, unless reloading is off.
    pub(super) fn zone_file(&mut self) {
        let [path, zones @ ..] = self.arguments else { return };
        let release = self.reading.subject.release;
        let has_zone =
            zones.is_empty() || zones.iter().any(|word| zone::normalize(word.text, release).next().is_some());
        let interval = || self.uses("reload").last().and_then(|(_, words)| duration::nanoseconds(words.first()?.text));
        let never_reloads =
            || self.reading.stanzas.len() == 1 && (self.first("no_reload").is_some() || interval() == Some(0));
        if address::is_folder(path.text) && has_zone || path.text.is_empty() && never_reloads() {
            let message = format!("`file` expects the path of a zone file first, not {path}");
            self.report(*path, codes::BAD_ARGUMENT.error(message).with_fix("usage: file FILE [ZONE...]"));
        }
    }
}
