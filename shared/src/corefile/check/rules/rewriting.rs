//! The rules of `rewrite` and `template`.

use std::collections::HashSet;

use super::PluginUse;
use crate::corefile::{
    check::values::{expression, fills_with_labels, joined},
    codes,
    model::Word,
};

impl<'j, 's> PluginUse<'j, 's> {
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
            && let Err(Some(reason)) = fills_with_labels(pattern.text, replacement.text, self.spec.release)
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
        if explicit && let Some(auto) = auto {
            self.report(auto, codes::CONFLICT.error("`answer auto` in `rewrite` cannot be used with `answer name`"));
        }
    }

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
            if !self.spec.release.meter.spend(expression::work(arguments)) {
                return;
            }
            if let Some(&first) = words.first()
                && !words.iter().any(Word::is_unknown)
                && let Err(reason) = expression::check(&joined(words), &|name| !is_complete || defined.contains(name))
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
