//! What a plugin demands of its lines taken together, and warnings about what loads but is wrong.

mod forwarding;
pub mod listeners;
mod others;
mod template;
mod updates;

use std::collections::HashSet;

use super::{
    Context, codes,
    explain::{Subject, any_of},
    findings::Findings,
    plugins::{Line, Stanza},
    servers::{Traits, Zones},
    sources::Word,
    values::zone,
};
use crate::{
    corefile::knowledge::grammar::{Constraint, Reads, Rule},
    plan::Finding,
};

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
        traits.listener.note(self);
        match self.subject.plugin {
            "view" => traits.has_view = true,
            "tls" => traits.has_tls = true,
            "bind" => {
                for stanza in self.stanzas {
                    let addresses = &self.words[stanza.line.arguments.clone()];
                    traits.uncertain |=
                        !stanza.sound || !stanza.options.is_empty() || addresses.iter().any(Word::is_unknown);
                    traits.addresses.extend(addresses.iter().map(|word| word.text));
                }
            }
            _ => {}
        }
    }
}

pub fn apply<'s>(reading: &Reading<'_, 's>, findings: &mut Findings<'s>) {
    let Subject { release, grammar, .. } = reading.subject;
    let applicable = grammar.constraints.iter().filter(|(_, when)| when.releases.contains(release.version));
    let work = 50 + reading.words.iter().map(|word| 20 + 2 * word.text.len()).sum::<usize>();
    for (constraint, when) in applicable.take_while(|_| release.meter.spend(work)) {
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
    findings: &'j mut Findings<'s>,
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
            Rule::ApiEndpoint => self.api_endpoint(),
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
            Rule::LabelledReplacement => self.labelled_replacement(),
            Rule::Listener => self.listener(),
            Rule::MaxAge => self.max_age(),
            Rule::OneTlsName => self.one_tls_name(),
            Rule::PlainDns => self.plain_dns(),
            Rule::SomeUpstream => self.some_upstream(),
            Rule::TemplateExpressions => self.template_expressions(),
            Rule::UpdatedZone => self.updated_zone(),
            Rule::Upstreams => self.upstreams(),
            Rule::ZoneFile => self.zone_file(),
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
}
