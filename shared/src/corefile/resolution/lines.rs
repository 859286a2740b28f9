//! The lines of one plugin in one server block, as the check has read them.

use std::cell::RefCell;

use super::{
    names::{ROOT, Zones},
    outcome::fingerprint,
};
use crate::{
    corefile::{
        Contents, Context, Release,
        check::reading::{Line, Reading},
        knowledge::Behaviour,
        model::{Token, Word},
        zones,
    },
    plan::Finding,
};

/// A finding that is not yet placed.
pub(super) type Remark = (Token, Finding);

/// These count as empty: the first has only the pod's own name.
const EMPTY_FILES: [&str; 2] = ["/etc/hosts", "/dev/null"];

pub(super) struct Lines<'b, 's> {
    pub plugin: &'s str,
    pub reading: &'b Reading<'s>,
    pub context: &'b Context<'s>,
    /// Those of the block's keys.
    pub block_zones: &'b [String],
    /// The folder that the block's `root` names.
    pub root: Option<&'s str>,
    pub remarks: &'b RefCell<Vec<Remark>>,
    /// A fingerprint of the files that were read.
    pub files_read: RefCell<u64>,
}

/// One use of the plugin.
#[derive(Clone, Copy)]
pub(super) struct Use<'b, 's> {
    pub at: Token,
    pub arguments: &'b [Word<'s>],
    options: &'b [Line],
    words: &'b [Word<'s>],
}

impl<'b, 's> Use<'b, 's> {
    pub(super) fn options(self) -> impl Iterator<Item = (Word<'s>, &'b [Word<'s>])> {
        self.options.iter().map(move |line| (self.words[line.name], &self.words[line.arguments.clone()]))
    }

    /// The arguments of each line of this option.
    pub(super) fn all(self, option: &str) -> impl Iterator<Item = &'b [Word<'s>]> {
        self.options().filter(move |(name, _)| name.text == option).map(|(_, arguments)| arguments)
    }

    pub(super) fn last(self, option: &str) -> Option<&'b [Word<'s>]> {
        self.all(option).last()
    }

    pub(super) fn has(self, option: &str) -> bool {
        self.last(option).is_some()
    }

    pub(super) fn value(self, option: &str) -> Option<&'s str> {
        Some(self.last(option)?.first()?.text)
    }
}

impl<'b, 's> Lines<'b, 's> {
    pub(super) fn release(&self) -> Release<'s> {
        self.context.release()
    }

    pub(super) fn has(&self, behaviour: Behaviour) -> bool {
        self.release().has(behaviour)
    }

    pub(super) fn uses(&self) -> impl Iterator<Item = Use<'b, 's>> + use<'b, 's> {
        let Reading { words, stanzas, options } = self.reading;
        stanzas.iter().map(move |stanza| Use {
            at: words[stanza.line.name].token,
            arguments: &words[stanza.line.arguments.clone()],
            options: &options[stanza.options.clone()],
            words,
        })
    }

    /// `None` if a word holds a variable whose value is unknown.
    pub(super) fn zones<'w>(&self, words: impl IntoIterator<Item = &'w Word<'w>>) -> Option<Zones> {
        let mut all = Vec::new();
        for word in words {
            if word.is_unknown() {
                return None;
            }
            all.extend(zones::normalize(word.text, self.release()).take_while(|zone| self.keep(zone)));
        }
        Some(all.into_iter().collect())
    }

    pub(super) fn zones_or_the_blocks(&self, words: &[Word]) -> Option<Zones> {
        if !words.is_empty() {
            return self.zones(words);
        }
        Some(self.block_zones.iter().take_while(|zone| self.keep(zone)).cloned().collect())
    }

    fn keep(&self, zone: &str) -> bool {
        self.release().meter.charge(300, 160 + 2 * zone.len())
    }

    /// The zones that the last of these lines of `fallthrough` names.
    pub(super) fn fallthrough(&self, words: Option<&[Word]>) -> Option<Zones> {
        match words {
            None => Some(Zones::default()),
            Some([]) => Some([ROOT.to_owned()].into_iter().collect()),
            Some(words) => self.zones(words),
        }
    }

    pub(super) fn path(&self, path: &str) -> String {
        match self.root {
            Some(root) if !path.starts_with('/') => format!("{root}/{path}"),
            _ => path.to_owned(),
        }
    }

    pub(super) fn read(&self, path: Word) -> Contents {
        let contents = if path.is_unknown() {
            Contents::Unknown
        } else if EMPTY_FILES.contains(&path.text) {
            Contents::Text(String::new())
        } else {
            self.context.environment.file(&self.path(path.text), self.context.path)
        };
        self.note_read(&contents);
        contents
    }

    pub(super) fn note_read(&self, contents: impl std::hash::Hash) {
        self.files_read.replace_with(|earlier| fingerprint((*earlier, contents)));
    }

    pub(super) fn fingerprint(&self) -> u64 {
        let words = self.reading.words.iter().fold(0, |earlier, word| fingerprint((earlier, word.text)));
        fingerprint((words, self.root, *self.files_read.borrow()))
    }

    pub(super) fn remark(&self, at: Token, finding: Finding) {
        if self.release().meter.charge(3000, 1024) {
            self.remarks.borrow_mut().push((at, finding));
        }
    }
}
