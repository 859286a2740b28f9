//! The variables and expressions of `template`.

use std::collections::HashSet;

use super::Judge;
use crate::corefile::check::{codes, sources::Word, values::expression};

impl Judge<'_, '_> {
    /// Each expression may use the variables above it.
    pub(super) fn template_expressions(&mut self) {
        let mut defined = HashSet::from(["group"]);
        let mut is_complete = true;
        for (option, arguments) in self.lines() {
            let (variable, words) = match (option.text, arguments) {
                ("var", [variable, words @ ..]) => (Some(*variable), words),
                ("expr", words) => (None, words),
                _ => continue,
            };
            if !self.reading.subject.release.meter.spend(expression::work(arguments)) {
                return;
            }
            if let Some(&first) = words.first()
                && !words.iter().any(Word::is_unknown)
                && let line = Vec::from_iter(words.iter().map(|word| word.text)).join(" ")
                && let Err(reason) = expression::check(&line, &|name| !is_complete || defined.contains(name))
            {
                let message = format!("{option} in `template` expects an expression: {reason}");
                self.report(first, codes::BAD_ARGUMENT.error(message));
            }
            let Some(variable) = variable else { continue };
            let is_repeated = !defined.insert(variable.text);
            if variable.is_unknown() {
                is_complete = false;
            } else if let Some(reason) = unfit_name(variable.text, is_repeated) {
                let message = format!("{variable} cannot name a variable of `template`: {reason}");
                self.report(variable, codes::BAD_ARGUMENT.error(message));
            }
        }
    }
}

fn unfit_name(name: &str, is_repeated: bool) -> Option<&'static str> {
    let is_identifier = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_identifier {
        Some("use letters, digits and `_`, and no digit first")
    } else if is_repeated || expression::is_reserved(name) {
        Some("it has a meaning already")
    } else {
        None
    }
}
