//! Walks each plugin's tokens as its set-up code would.

use std::ops::Range;

use super::{
    Context, Release, codes,
    dispenser::{Dispenser, InBlock},
    explain::{self, Subject},
    findings::Findings,
    loader::{Parsed, ServerBlock},
    rules::{self, Reading},
    servers::{Traits, Zones},
    sources::{Sources, Word},
    suggest::OWN_LINE,
    values,
};
use crate::{
    corefile::knowledge::{
        Behaviour, KnownPlugin,
        grammar::{Block, Form, Grammar, Reads, Standing, When},
        pattern::{Mismatch, Tail},
    },
    plan::Finding,
};

/// A name and the arguments that were read after it, as indices into the plugin's words.
#[derive(Clone)]
pub struct Line {
    pub name: usize,
    pub arguments: Range<usize>,
}

/// One use of a plugin.
pub struct Stanza {
    pub line: Line,
    /// Indices into the list of options.
    pub options: Range<usize>,
    /// It has no fault so far and all of it was seen, so rules about its parts can be trusted.
    pub sound: bool,
}

/// Checks server blocks one after another, reusing its buffers.
pub struct Walker<'s> {
    context: &'s Context<'s>,
    sources: &'s Sources<'s>,
    /// The block's built-in plugins, each with the index of a directive.
    present: Vec<(&'s KnownPlugin, usize)>,
    words: Vec<Word<'s>>,
    stanzas: Vec<Stanza>,
    options: Vec<Line>,
    /// The most words that one plugin has had in one block, which is what the buffers have grown to.
    most_words: usize,
}

impl<'s> Walker<'s> {
    pub fn new(context: &'s Context<'s>, sources: &'s Sources<'s>) -> Self {
        Self {
            context,
            sources,
            present: Vec::with_capacity(16),
            words: Vec::with_capacity(16),
            stanzas: Vec::new(),
            options: Vec::new(),
            most_words: 0,
        }
    }

    pub fn check_block(
        &mut self,
        file: &Parsed,
        block: &ServerBlock,
        zones: &Zones<'s>,
        findings: &mut Findings<'s>,
    ) -> Traits<'s> {
        let Self { context, sources, present, words, stanzas, options, most_words } = self;
        let meter = context.release().meter;
        let mut partial = block.partial;
        present.clear();
        for index in block.directives.clone() {
            if findings.is_full() {
                break;
            }
            let name = sources.word(file.tokens[file.directives[index].tokens.start]);
            meter.spend(150);
            match context.knowledge.plugin(name.text) {
                Some(plugin) if plugin.releases.contains(context.version) => present.push((plugin, index)),
                _ if name.is_unknown() => partial = true,
                _ if !meter.spend(context.extra_plugins.len() * (4 + name.text.len() / 8)) => {}
                _ if context.extra_plugins.iter().any(|extra| extra == name.text) => {}
                known => findings.add(name.token, explain::unknown_plugin(name, known, context)),
            }
        }
        let mut traits = Traits { uncertain: partial, ..Traits::default() };
        if block.keys.is_empty() {
            return traits;
        }
        // Plugins are sorted by name, so their addresses are too.
        present.sort_unstable_by_key(|&(plugin, index)| (std::ptr::from_ref(plugin), index));
        for uses in present.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
            let plugin = uses[0].0;
            let directives = || uses.iter().map(|&(_, index)| &file.directives[index]);
            let count: usize = directives().map(|directive| directive.tokens.len()).sum();
            let growth = count.saturating_sub(*most_words) * (size_of::<Word>() + size_of::<Stanza>());
            if !meter.charge(200 + 100 * count, growth) {
                break;
            }
            *most_words = count.max(*most_words);
            words.clear();
            for directive in directives() {
                words.extend(file.tokens[directive.tokens.clone()].iter().map(|&token| sources.word(token)));
            }
            stanzas.clear();
            options.clear();
            let grammar = context.knowledge.grammar(plugin);
            let subject = Subject { release: context.release(), plugin: plugin.name(), grammar };
            let unseen = directives().any(|directive| directive.partial);
            Walk {
                subject,
                words,
                cursor: Dispenser::new(words),
                stanzas,
                options,
                findings,
                partial: unseen,
                sound: true,
            }
            .run();

            let has_plugin = |name: &str| {
                partial || !meter.spend(5 * present.len()) || present.iter().any(|(plugin, _)| plugin.name() == name)
            };
            let reading = Reading { context, subject, zones, words, stanzas, options, has_plugin: &has_plugin };
            rules::apply(&reading, findings);
            reading.note_traits(&mut traits);
        }
        traits
    }
}

impl When {
    pub(super) fn holds(&self, release: Release, arguments: &[Word]) -> bool {
        self.releases.contains(release.version)
            && self.arguments.as_ref().is_none_or(|pattern| values::run(pattern, arguments, release).is_ok())
    }
}

impl Grammar {
    pub(super) fn reads_in(&self, release: Release) -> Reads {
        self.reads.iter().find(|(_, when)| when.holds(release, &[])).map_or(Reads::Each, |&(reads, _)| reads)
    }

    fn block_in(&self, release: Release, arguments: &[Word]) -> Block {
        match self.block.iter().find(|(_, when)| when.holds(release, arguments)) {
            Some(&(block, _)) => block,
            None if self.options.iter().chain(&self.others).any(|form| form.when.holds(release, arguments)) => {
                Block::Read
            }
            None => Block::Unread,
        }
    }
}

struct Walk<'w, 's> {
    subject: Subject<'s>,
    words: &'w [Word<'s>],
    cursor: Dispenser<'w, 's>,
    stanzas: &'w mut Vec<Stanza>,
    options: &'w mut Vec<Line>,
    findings: &'w mut Findings<'s>,
    partial: bool,
    sound: bool,
}

impl<'s> Walk<'_, 's> {
    fn report(&mut self, at: usize, finding: Finding) {
        self.sound &= !finding.is_error();
        self.findings.add(self.words[at].token, self.subject.soften(finding));
    }

    fn run(mut self) {
        let Subject { release, plugin, grammar } = self.subject;
        let reads = grammar.reads_in(release);
        while let Some(name) = self.cursor.next().filter(|_| !self.findings.is_full()) {
            let word = self.words[name];
            let done = match (reads, self.stanzas.last()) {
                (Reads::Once | Reads::First | Reads::FirstShort, Some(_)) => true,
                (Reads::FirstBlock, Some(last)) => !last.options.is_empty() || !last.sound,
                (Reads::Named, _) => word.text != plugin,
                _ => false,
            };
            if reads == Reads::FirstShort
                && !done
                && let arguments = self.cursor.arguments()
                && arguments.len() > 1
                && arguments.end < self.words.len()
            {
                self.report(arguments.start, self.subject.ignored_argument(None, self.words[arguments.start]));
                self.cursor.position = arguments.end;
                continue;
            } else if !done {
                self.stanza(name);
                continue;
            }
            if self.sound || word.text == plugin {
                let (at, finding) = self.subject.left_over(self.words, name, reads == Reads::Once);
                self.report(at, finding);
            }
            self.cursor.skip_line();
        }
    }

    fn stanza(&mut self, name: usize) {
        let Subject { release, plugin, grammar } = self.subject;
        // After a fault, what is left over says nothing new.
        if self.words[name].text != plugin && !self.sound {
            return self.cursor.skip_line();
        }
        self.sound = true;
        let first_option = self.options.len();
        let mut arguments = self.cursor.arguments();
        let block = grammar.block_in(release, &self.words[arguments.clone()]);
        if block == Block::Arguments && arguments.len() < 2 {
            self.block_as_arguments(name, arguments.clone());
        } else {
            let forms = grammar.arguments.iter().filter(|form| form.when.releases.contains(release.version));
            arguments = self.line(name, forms, None, false).unwrap_or(arguments);
            if !self.sound {
                self.cursor.position = arguments.end;
            }
        }
        if self.words[name].text != plugin && self.sound {
            self.note_stray(name);
        }
        match block {
            Block::Read => self.block(arguments.clone()),
            Block::Refused if self.cursor.at_block() => {
                let (at, finding) = self.subject.left_over(self.words, self.cursor.position, true);
                self.report(at, finding);
                self.cursor.skip_line();
            }
            _ => {}
        }
        let (line, options) = (Line { name, arguments }, first_option..self.options.len());
        self.stanzas.push(Stanza { line, options, sound: self.sound && !self.partial });
    }

    /// Warns of a word that the plugin took for its own name, once for each run of them.
    fn note_stray(&mut self, name: usize) {
        if self.stanzas.last().is_some_and(|last| self.words[last.line.name].text == self.subject.plugin) {
            let (at, finding) = self.subject.left_over(self.words, name, false);
            self.report(at, finding);
        }
    }

    fn block_as_arguments(&mut self, name: usize, arguments: Range<usize>) {
        let Subject { release, grammar, .. } = self.subject;
        let mut indices: Vec<usize> = arguments.clone().collect();
        self.cursor.position = arguments.end;
        while let InBlock::Option(index) = self.cursor.next_in_block() {
            indices.push(index);
        }
        let words: Vec<Word> = indices.iter().map(|&index| self.words[index]).collect();
        let forms = grammar.arguments.iter().filter(|form| form.when.releases.contains(release.version));
        if !self.partial && !forms.clone().any(|form| values::run(&form.pattern, &words, release).is_ok()) {
            let failures: Vec<_> =
                forms.filter_map(|form| Some((form, values::run(&form.pattern, &words, release).err()?))).collect();
            self.refuse(name, None, &words, &failures, |at| indices.get(at).or(indices.last()).copied());
        }
        // Rules see the block as one option, which starts at its brace.
        if let (Some(&first), Some(&last)) = (indices.get(arguments.len()), indices.last()) {
            self.options.push(Line { name: first - 1, arguments: first..last + 1 });
        }
    }

    fn block(&mut self, arguments: Range<usize>) {
        let Subject { release, plugin, grammar } = self.subject;
        let arguments = &self.words[arguments];
        // Conditions can be as long to test as the arguments are, so each is tested once.
        let excluded: Vec<&Form> = (grammar.options.iter())
            .filter(|form| form.when.arguments.is_some() && !form.when.holds(release, arguments))
            .collect();
        let active = |form: &&Form| {
            form.when.releases.contains(release.version) && !excluded.iter().any(|other| std::ptr::eq(*other, *form))
        };
        let lenient = grammar.lenient.iter().any(|when| when.holds(release, arguments));
        let has_others = grammar.others.iter().any(|form| active(&form));
        while !self.findings.is_full() {
            let name = match self.cursor.next_in_block() {
                InBlock::Option(name) => name,
                InBlock::Exhausted if self.sound && !release.has(Behaviour::UnclosedBlocksEnd) => {
                    let message = format!("the `}}` of `{plugin}` is taken as an argument, so its block never ends");
                    let finding = codes::SYNTAX.error(message).with_fix(OWN_LINE);
                    return self.report(self.cursor.position - 1, finding);
                }
                InBlock::Exhausted | InBlock::End => return,
            };
            let word = self.words[name];
            let named = grammar.options.iter().filter(|form| form.is_named(word.text)).filter(active);
            let read = if word.is_unknown() {
                self.partial = true;
                None
            } else if let Some(form) = named.clone().next() {
                let strict = !lenient && !has_others;
                self.line(name, named, Some(&form.name), strict)
            } else if has_others {
                self.line(name, grammar.others.iter().filter(active), Some(""), false)
            } else if lenient {
                if !word.token.continues(self.words[name - 1].token) || self.words[name - 1].text == "{" {
                    self.report(name, self.subject.skipped_option(word));
                }
                continue;
            } else {
                let finding = self.subject.unknown_option(word);
                // A missing brace has pulled the following plugins in, and one finding says so.
                let swallowed = finding.code == codes::SYNTAX;
                self.report(name, finding);
                if swallowed {
                    self.cursor.position = self.words.len();
                }
                None
            };
            match read {
                Some(arguments) => self.options.push(Line { name, arguments }),
                None => self.cursor.skip_line(),
            }
        }
    }

    /// Reads the words after `name` by the first form that fits, and returns those that it took.
    /// If `strict`, what a form leaves on the line has to be another option.
    fn line(
        &mut self,
        name: usize,
        forms: impl Iterator<Item = &'s Form>,
        option: Option<&str>,
        strict: bool,
    ) -> Option<Range<usize>> {
        let Subject { release, grammar, .. } = self.subject;
        let start = self.cursor.position;
        let mut failures = Vec::new();
        for form in forms {
            let offered =
                if form.pattern.tail == Tail::Next { self.cursor.rest_of_line() } else { self.cursor.arguments() };
            let taken = match values::run(&form.pattern, &self.words[offered.clone()], release) {
                Ok(taken) => taken,
                Err(mismatch) => {
                    failures.push((form, mismatch));
                    continue;
                }
            };
            let surplus = self.words[start + taken..offered.end].first().filter(|word| word.text != "}");
            let is_option = |word: &Word| {
                let known = |form: &Form| form.is_named(word.text) && form.when.releases.contains(release.version);
                word.is_unknown() || grammar.options.iter().any(known)
            };
            match (form.pattern.tail, surplus) {
                (Tail::Next, Some(word)) if strict && !is_option(word) => {
                    failures.push((form, Mismatch::surplus(taken)));
                    continue;
                }
                (Tail::Ignored, Some(&word)) => self.report(start + taken, self.subject.ignored_argument(option, word)),
                _ => {}
            }
            let words = &self.words[start..start + taken];
            if let Some(at) = values::dotted_zone(&form.pattern, words, release) {
                self.report(start + at, self.subject.dotted_zone(option, words[at]));
            }
            if form.standing != Standing::Current {
                self.report(name, self.subject.fading(form));
            }
            self.cursor.position = if form.pattern.tail == Tail::Next { start + taken } else { offered.end };
            return Some(start..self.cursor.position);
        }
        let all_take_next = failures.iter().all(|(form, _)| form.pattern.tail == Tail::Next);
        let offered = if all_take_next { self.cursor.rest_of_line() } else { self.cursor.arguments() };
        let place = |at| offered.clone().nth(at).or(offered.clone().next_back());
        self.refuse(name, option, &self.words[offered.clone()], &failures, place);
        None
    }

    fn refuse(
        &mut self,
        name: usize,
        option: Option<&str>,
        words: &[Word],
        failures: &[(&Form, Mismatch)],
        place: impl Fn(usize) -> Option<usize>,
    ) {
        if option.is_none() && self.words[name].text != self.subject.plugin {
            let (at, finding) = self.subject.left_over(self.words, name, true);
            return self.report(at, finding);
        }
        let (at, finding) = self.subject.bad_arguments(option, words, failures);
        self.report(place(at).unwrap_or(name), finding);
    }
}
