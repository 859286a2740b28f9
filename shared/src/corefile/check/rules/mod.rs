//! What a plugin demands of its lines taken together, and warnings about what loads but is wrong.

mod forwarding;
mod kubernetes;
mod records;
mod rewriting;
mod serving;

use std::collections::HashSet;

use super::{
    explain::any_of,
    reading::{EnclosingBlock, Line, PluginSpec, Reading},
};
use crate::corefile::{
    codes,
    knowledge::{Constraint, Reads, Rule},
    model::{Draft, Findings, Word},
    zones,
};

pub(crate) fn apply<'s>(
    spec: PluginSpec<'s>,
    reading: &Reading<'s>,
    block: &EnclosingBlock<'_, 's>,
    findings: &mut Findings<'s>,
) {
    let PluginSpec { release, grammar, .. } = spec;
    let applicable = grammar.constraints.iter().filter(|(_, when)| when.releases.contains(release.version));
    let work = 50 + reading.words.iter().map(|word| 20 + 2 * word.text.len()).sum::<usize>();
    for (constraint, when) in applicable.take_while(|_| release.meter.spend(work)) {
        let skipped = if spec.reads() == Reads::FirstBlock { reading.stanzas.len().saturating_sub(1) } else { 0 };
        let seen = &mut HashSet::new();
        for stanza in reading.stanzas[skipped..].iter().filter(|stanza| stanza.sound) {
            let arguments = &reading.words[stanza.line.arguments.clone()];
            if spec.holds(when, arguments) {
                let (name, options) = (reading.words[stanza.line.name], &reading.options[stanza.options.clone()]);
                PluginUse { block, reading, spec, name, arguments, options, findings, seen }.constraint(constraint);
            }
        }
    }
}

/// One use of a plugin, before one constraint.
struct PluginUse<'j, 's> {
    block: &'j EnclosingBlock<'j, 's>,
    reading: &'j Reading<'s>,
    spec: PluginSpec<'s>,
    name: Word<'s>,
    arguments: &'j [Word<'s>],
    options: &'j [Line],
    findings: &'j mut Findings<'s>,
    /// What the constraint remembers from the plugin's earlier uses in the block.
    seen: &'j mut HashSet<String>,
}

impl<'j, 's> PluginUse<'j, 's> {
    fn report(&mut self, at: Word, draft: impl Into<Draft>) {
        self.findings.add(at.token, self.spec.soften(draft.into()));
    }

    fn lines(&self) -> impl Iterator<Item = (Word<'s>, &'j [Word<'s>])> + use<'j, 's> {
        let words = &self.reading.words;
        self.options.iter().map(|line| (words[line.name], &words[line.arguments.clone()]))
    }

    fn uses<'n>(&self, option: &'n str) -> impl Iterator<Item = (Word<'s>, &'j [Word<'s>])> + use<'j, 's, 'n> {
        self.lines().filter(move |(name, _)| name.text.eq_ignore_ascii_case(option))
    }

    fn first(&self, option: &str) -> Option<Word<'s>> {
        self.uses(option).next().map(|(name, _)| name)
    }

    fn constraint(&mut self, constraint: &Constraint) {
        let spec @ PluginSpec { plugin, .. } = self.spec;
        match constraint {
            Constraint::Single(options) => {
                for option in options {
                    for (again, _) in self.uses(option).skip(1) {
                        let message = format!("{} may appear only once", spec.title(Some(option)));
                        self.report(again, codes::REPEATED.error(message));
                    }
                }
            }
            Constraint::Needs(options) if options == &["other"] => {
                if self.lines().all(|(name, _)| spec.has_option(name.text)) {
                    self.report(self.name, codes::INCOMPLETE.error(format!("`{plugin}` needs at least one entry")));
                }
            }
            Constraint::Needs(options) => {
                if options.iter().all(|option| self.first(option).is_none()) {
                    let known = options.iter().filter(|option| spec.has_option(option));
                    let names = any_of(&known.map(|option| format!("`{option}`")).collect::<Vec<_>>(), false);
                    self.report(self.name, codes::INCOMPLETE.error(format!("`{plugin}` needs a block with {names}")));
                }
            }
            Constraint::Conflict(first, second) => {
                if let (Some(_), Some(at)) = (self.first(first), self.first(second)) {
                    let message = format!("{} cannot be used with `{first}`", spec.title(Some(second)));
                    self.report(at, codes::CONFLICT.error(message));
                }
            }
            Constraint::Depends(first, second) => {
                if let (Some(at), None) = (self.first(first), self.first(second)) {
                    let message = format!("{} needs `{second}` beside it", spec.title(Some(first)));
                    self.report(at, codes::INCOMPLETE.error(message));
                }
            }
            Constraint::Beside(other) if !(self.block.has_plugin)(other) => {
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
                self.distinct(names.map(|&name| (name, zones::normal_name(name.text))));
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
                let message = format!("`{}` is given {word} twice", self.spec.plugin);
                self.report(word, codes::REPEATED.error(message));
            }
        }
    }
}
