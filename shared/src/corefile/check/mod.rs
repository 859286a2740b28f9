//! Will this Corefile load on that release?
//!
//! The check takes CoreDNS's own steps. Once the model has loaded the file, `plugins` walks each
//! plugin's tokens as its set-up code would, guided by the release's data, and `listeners` looks at
//! the blocks together. Unlike CoreDNS, every step carries on after a fault.

mod dispenser;
mod explain;
mod keys;
mod listeners;
mod plugins;
pub(super) mod reading;
mod rules;
pub(super) mod values;

use self::{
    listeners::{Listeners, Listening},
    reading::{EnclosingBlock, Keys, PluginSpec, Reading, Stanza},
};
use super::{
    Context,
    knowledge::KnownPlugin,
    model::{self, Corefile, Directive, Findings, LoadedBlock, Word},
};
use crate::plan::Finding;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// In the order of the files and their lines.
    pub findings: Vec<Finding>,
}

impl Report {
    /// Whether nothing was found that stops CoreDNS from starting.
    pub fn loads(&self) -> bool {
        !self.findings.iter().any(Finding::is_error)
    }
}

pub fn check(text: &str, context: &Context) -> Report {
    let (file, findings) = model::load(text, context);
    check_loaded(&file, findings, context, &mut ())
}

/// Whoever wants to know what each plugin has read, as the check goes along.
pub(super) trait Observer<'s> {
    fn begin(&mut self, _block: &LoadedBlock, _keys: &Keys<'s>) {}
    fn plugin(&mut self, _plugin: &'s str, _reading: &Reading<'s>) {}
    /// `_addresses` are those that the block's `bind` names.
    fn end(&mut self, _block: &LoadedBlock, _keys: &Keys<'s>, _addresses: &[&'s str]) {}
}

impl Observer<'_> for () {}

pub(super) fn check_loaded<'s>(
    file: &'s Corefile,
    findings: Findings<'s>,
    context: &'s Context<'s>,
    observer: &mut dyn Observer<'s>,
) -> Report {
    let release = context.release();
    let mut checker =
        Checker { file, context, findings, present: Vec::new(), reading: Reading::default(), most_words: 0 };
    release.meter.step(85, || {
        let mut listeners = Listeners::default();
        for block in file.blocks.iter().take_while(|_| release.meter.spend(300)) {
            let keys = keys::read(&file.sources, file.keys(block), release, &mut checker.findings);
            let partial = checker.find_plugins(block);
            if !block.keys.is_empty() {
                observer.begin(block, &keys);
                let listening = checker.check_plugins(&keys, partial, observer);
                observer.end(block, &keys, &listening.addresses);
                listeners.add(keys, &listening, release, &mut checker.findings);
            }
        }
        // What a listener lacks may be in the part that was not read.
        if !file.is_cut_short {
            listeners.finish(&mut checker.findings);
        }
    });
    Report { findings: release.meter.step(100, || checker.findings.place(&file.sources)).value }
}

/// Checks server blocks one after another, reusing its buffers.
struct Checker<'s> {
    file: &'s Corefile<'s>,
    context: &'s Context<'s>,
    findings: Findings<'s>,
    /// The block's built-in plugins, once for each of their lines.
    present: Vec<(&'s KnownPlugin, &'s Directive)>,
    reading: Reading<'s>,
    /// The most words that one plugin has had in one block, which is what the buffers have grown to.
    most_words: usize,
}

impl<'s> Checker<'s> {
    /// Lists the block's plugins, and returns whether it may have more.
    fn find_plugins(&mut self, block: &LoadedBlock) -> bool {
        let Self { file, context, findings, present, .. } = self;
        let (meter, mut partial) = (context.release().meter, block.partial);
        present.clear();
        for directive in file.directives(block) {
            if findings.is_full() {
                break;
            }
            let name = file.sources.word(file.tokens(directive)[0]);
            meter.spend(150);
            match context.knowledge.plugin(name.text) {
                Some(plugin) if plugin.releases.contains(context.version) && !context.build.leaves_out(name.text) => {
                    present.push((plugin, directive))
                }
                _ if name.is_unknown() => partial = true,
                _ if !meter.spend(context.extra_plugins.len() * (4 + name.text.len() / 8)) => {}
                _ if context.extra_plugins.iter().any(|extra| extra == name.text) => {}
                known => findings.add(name.token, explain::unknown_plugin(name, known, context)),
            }
        }
        // Plugins are sorted by name and lines by position, so their addresses are too.
        present.sort_unstable_by_key(|&(plugin, line)| (std::ptr::from_ref(plugin), std::ptr::from_ref(line)));
        partial
    }

    fn check_plugins(&mut self, keys: &Keys<'s>, partial: bool, observer: &mut dyn Observer<'s>) -> Listening<'s> {
        let Self { file, context, findings, present, reading, most_words } = self;
        let (release, mut listening) = (context.release(), Listening { uncertain: partial, ..Listening::default() });
        let has_plugin = |name: &str| {
            partial || !release.meter.spend(5 * present.len()) || present.iter().any(|(other, _)| other.name() == name)
        };
        for uses in present.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
            let plugin = uses[0].0;
            let count: usize = uses.iter().map(|(_, directive)| file.tokens(directive).len()).sum();
            let growth = count.saturating_sub(*most_words) * (size_of::<Word>() + size_of::<Stanza>());
            if !release.meter.charge(200 + 100 * count, growth) {
                break;
            }
            *most_words = count.max(*most_words);
            reading.words.clear();
            for (_, directive) in uses {
                reading.words.extend(file.tokens(directive).iter().map(|&token| file.sources.word(token)));
            }
            let spec = PluginSpec { release, plugin: plugin.name(), grammar: context.knowledge.grammar(plugin) };
            plugins::walk(spec, reading, uses.iter().any(|(_, directive)| directive.partial), findings);
            rules::apply(spec, reading, &EnclosingBlock { context, keys, has_plugin: &has_plugin }, findings);
            listening.note(spec.plugin, reading);
            observer.plugin(spec.plugin, reading);
        }
        listening
    }
}
