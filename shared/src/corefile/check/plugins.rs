//! Walks each plugin's tokens as its set-up code would.

use std::ops::Range;

use super::{
    dispenser::{Dispenser, InBlock},
    reading::{Line, PluginSpec, Reading, Stanza},
    values,
};
use crate::corefile::{
    codes,
    knowledge::{Behaviour, Block, Form, Mismatch, Reads, Standing, Tail},
    model::{Draft, Findings, Word},
    suggest::OWN_LINE,
};

/// Sorts the words into stanzas and options. `partial` says that some of the plugin's words are out of sight.
pub(crate) fn walk<'s>(spec: PluginSpec<'s>, reading: &mut Reading<'s>, partial: bool, findings: &mut Findings<'s>) {
    let Reading { words, stanzas, options } = reading;
    stanzas.clear();
    options.clear();
    Walk { spec, words, cursor: Dispenser::new(words), stanzas, options, findings, partial, sound: true }.run();
}

struct Walk<'w, 's> {
    spec: PluginSpec<'s>,
    words: &'w [Word<'s>],
    cursor: Dispenser<'w, 's>,
    stanzas: &'w mut Vec<Stanza>,
    options: &'w mut Vec<Line>,
    findings: &'w mut Findings<'s>,
    partial: bool,
    sound: bool,
}

impl<'s> Walk<'_, 's> {
    fn report(&mut self, at: usize, draft: impl Into<Draft>) {
        let draft: Draft = draft.into();
        self.sound &= !draft.finding.is_error();
        self.findings.add(self.words[at].token, self.spec.soften(draft));
    }

    fn report_left_over(&mut self, at: usize, is_fatal: bool) {
        let (at, finding) = self.spec.left_over(self.words, at, is_fatal);
        self.report(at, finding);
    }

    fn run(mut self) {
        let (plugin, reads) = (self.spec.plugin, self.spec.reads());
        while !self.findings.is_full()
            && let Some(name) = self.cursor.next()
        {
            let word = self.words[name];
            let done = match (reads, self.stanzas.last()) {
                (Reads::Once | Reads::First | Reads::FirstShort, Some(_)) => true,
                (Reads::FirstBlock, Some(last)) => !last.options.is_empty() || !last.sound,
                (Reads::Named, _) => word.text != plugin,
                _ => false,
            };
            if done {
                if self.sound || word.text == plugin {
                    self.report_left_over(name, reads == Reads::Once);
                }
                self.cursor.skip_line();
            } else if reads == Reads::FirstShort
                && let arguments = self.cursor.arguments()
                && arguments.len() > 1
                && arguments.end < self.words.len()
            {
                self.report(arguments.start, self.spec.ignored_argument(None, self.words[arguments.start]));
                self.cursor.position = arguments.end;
            } else {
                self.stanza(name);
            }
        }
    }

    fn stanza(&mut self, name: usize) {
        let PluginSpec { release, plugin, grammar } = self.spec;
        // After a fault, what is left over says nothing new.
        if self.words[name].text != plugin && !self.sound {
            return self.cursor.skip_line();
        }
        self.sound = true;
        let first_option = self.options.len();
        let mut arguments = self.cursor.arguments();
        let block = self.spec.block_after(&self.words[arguments.clone()]);
        if block == Block::Arguments && arguments.len() < 2 {
            self.block_as_arguments(name, arguments.clone());
        } else {
            let forms = grammar.arguments.iter().filter(|form| form.is_in(release.version));
            arguments = self.line(name, forms, None, false).unwrap_or(arguments);
            if !self.sound {
                self.cursor.position = arguments.end;
            }
        }
        // A word that the plugin took for its own name gets a warning, once for each run of them.
        let follows_plugin = self.stanzas.last().is_some_and(|last| self.words[last.line.name].text == plugin);
        if self.words[name].text != plugin && self.sound && follows_plugin {
            self.report_left_over(name, false);
        }
        match block {
            Block::Read => self.block(arguments.clone()),
            Block::Refused if self.cursor.at_block() => {
                self.report_left_over(self.cursor.position, true);
                self.cursor.skip_line();
            }
            _ => {}
        }
        let (line, options) = (Line { name, arguments }, first_option..self.options.len());
        self.stanzas.push(Stanza { line, options, sound: self.sound && !self.partial });
    }

    fn block_as_arguments(&mut self, name: usize, arguments: Range<usize>) {
        let PluginSpec { release, grammar, .. } = self.spec;
        let mut indices: Vec<usize> = arguments.clone().collect();
        self.cursor.position = arguments.end;
        while let InBlock::Option(index) = self.cursor.next_in_block() {
            indices.push(index);
        }
        let words: Vec<Word> = indices.iter().map(|&index| self.words[index]).collect();
        let forms = grammar.arguments.iter().filter(|form| form.is_in(release.version));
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
        let PluginSpec { release, plugin, grammar } = self.spec;
        let arguments = &self.words[arguments];
        // Conditions can be as long to test as the arguments are, so each is tested once.
        let excluded: Vec<&Form> = (grammar.options.iter())
            .filter(|form| form.when.arguments.is_some() && !self.spec.holds(&form.when, arguments))
            .collect();
        let active = |form: &&Form| form.is_in(release.version) && !excluded.iter().any(|it| std::ptr::eq(*it, *form));
        let lenient = grammar.lenient.iter().any(|when| self.spec.holds(when, arguments));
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
                    self.report(name, self.spec.skipped_option(word));
                }
                continue;
            } else {
                let draft = self.spec.unknown_option(word);
                // A missing brace has pulled the following plugins in, and one finding says so.
                let swallowed = draft.finding.code == codes::SYNTAX;
                self.report(name, draft);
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
        let release = self.spec.release;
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
            match (form.pattern.tail, surplus) {
                (Tail::Next, Some(word)) if strict && !word.is_unknown() && !self.spec.has_option(word.text) => {
                    failures.push((form, Mismatch { at: taken, expected: 0 }));
                    continue;
                }
                (Tail::Ignored, Some(&word)) => self.report(start + taken, self.spec.ignored_argument(option, word)),
                _ => {}
            }
            let words = &self.words[start..start + taken];
            if let Some(at) = values::dotted_zone(&form.pattern, words, release) {
                self.report(start + at, self.spec.dotted_zone(option, words[at]));
            }
            if form.standing != Standing::Current {
                self.report(name, self.spec.outdated(form));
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
        if option.is_none() && self.words[name].text != self.spec.plugin {
            return self.report_left_over(name, true);
        }
        let (at, draft) = self.spec.bad_arguments(option, words, failures);
        self.report(place(at).unwrap_or(name), draft);
    }
}
