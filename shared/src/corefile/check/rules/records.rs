//! The rules of the plugins that hold records: `hosts`, `file` and `dynupdate`.

use itertools::Itertools;

use super::{PluginSpec, PluginUse};
use crate::{
    corefile::{
        check::values::address,
        codes, go,
        model::{Draft, Word},
        suggest::nearest,
        zones,
    },
    duration,
};

impl PluginUse<'_, '_> {
    pub(super) fn host_entries(&mut self) {
        let PluginSpec { release, plugin, grammar } = self.spec;
        let is_address = |word: &Word| go::scoped_ip(word.text, release).is_some();
        let mut after_fallthrough = false;
        for (name, arguments) in self.lines() {
            if name.text == "fallthrough" {
                after_fallthrough = self.leave_a_zone(arguments);
            } else if self.spec.has_option(name.text) {
                continue;
            } else if after_fallthrough && is_address(&name) {
                let message = format!("the entry {name} in `{plugin}` stands after `fallthrough`");
                self.report(name, codes::CONFLICT.error(message).with_fix("move `fallthrough` below the entries"));
            } else if after_fallthrough {
                self.report(name, self.spec.unknown_option(name));
            } else if !is_address(&name) {
                let message = format!("`{plugin}` ignores this line, as {name} is neither an IP address nor an option");
                let guess =
                    nearest(name.text, grammar.options.iter().map(|form| &*form.name)).filter(|&it| it != name.text);
                let mut finding = codes::IGNORED.warning(message);
                if guess.is_none() && release.knowledge.plugin(name.text).is_some() {
                    finding = finding.with_fix("is a `}` missing above it?");
                } else if guess.is_none() && arguments.first().is_some_and(is_address) {
                    finding = finding.with_fix("write the address first, then its names");
                }
                self.report(name, Draft::guessing(finding, guess));
            }
        }
    }

    /// Whether these arguments come to any zone: none means those of the block, and an invalid one is dropped.
    fn leave_a_zone(&self, words: &[Word]) -> bool {
        words.is_empty() || words.iter().any(|word| zones::normalize(word.text, self.spec.release).next().is_some())
    }

    /// A folder has no SOA record. A file that is missing is waited for, unless reloading is off.
    pub(super) fn zone_file(&mut self) {
        let [path, zones @ ..] = self.arguments else { return };
        let has_zone = self.leave_a_zone(zones);
        let interval = || self.uses("reload").last().and_then(|(_, words)| duration::nanoseconds(words.first()?.text));
        let never_reloads =
            || self.reading.stanzas.len() == 1 && (self.first("no_reload").is_some() || interval() == Some(0));
        if address::is_folder(path.text) && has_zone || path.text.is_empty() && never_reloads() {
            let message = format!("`file` expects the path of a zone file first, not {path}");
            self.report(*path, codes::BAD_ARGUMENT.error(message).with_fix("usage: file FILE [ZONE...]"));
        }
    }

    /// `dynupdate` serves one zone, and what `allow` names lies within it.
    pub(super) fn updated_zone(&mut self) {
        let (release, keys) = (self.spec.release, self.block.keys);
        let origin = match self.arguments.first() {
            Some(word) if word.is_unknown() => return,
            Some(word) => zones::normalize(word.text, release).all_equal_value().ok(),
            None if keys.complete => keys.valid.iter().flat_map(|key| key.names.normal(release)).all_equal_value().ok(),
            None => return,
        };
        let Some(origin) = &origin else {
            let finding = codes::BAD_ARGUMENT.error("`dynupdate` serves exactly one zone");
            return self.report(self.name, finding.with_fix("name the zone after `dynupdate`"));
        };
        for (_, arguments) in self.uses("allow") {
            let &[key, name, ..] = arguments else { continue };
            if matches!(key.text, "*" | "@") {
                let message = format!("`allow` in `dynupdate` expects the name of a TSIG key first, not {key}");
                self.report(key, codes::BAD_ARGUMENT.error(message));
            }
            let full = zones::normal_name(name.text);
            let is_inside = origin == "."
                || full.strip_suffix(origin.as_str()).is_some_and(|host| host.is_empty() || host.ends_with('.'));
            if !is_inside && !name.is_unknown() && !matches!(name.text, "*" | "@") {
                let finding = codes::BAD_ARGUMENT.error(format!("{name} is outside the zone of `dynupdate`"));
                self.report(name, finding.with_fix("write the name in full, `@` for the zone itself, or `*` for all"));
            }
        }
    }
}
