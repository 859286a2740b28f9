//! The rule of `dynupdate`.

use super::Judge;
use crate::corefile::check::{codes, values::zone};

impl Judge<'_, '_> {
    /// It serves one zone, and what `allow` names lies within it.
    pub(super) fn updated_zone(&mut self) {
        let (release, keys) = (self.reading.subject.release, self.reading.zones);
        let origin = match self.arguments.first() {
            Some(word) if word.is_unknown() => return,
            Some(word) => only(zone::normalize(word.text, release)),
            None if keys.complete => only(keys.list.iter().flat_map(|key| key.names.normal(release))),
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
            let full = zone::normal_name(name.text);
            let is_inside = origin == "."
                || full.strip_suffix(origin.as_str()).is_some_and(|host| host.is_empty() || host.ends_with('.'));
            if !is_inside && !name.is_unknown() && !matches!(name.text, "*" | "@") {
                let finding = codes::BAD_ARGUMENT.error(format!("{name} is outside the zone of `dynupdate`"));
                self.report(name, finding.with_fix("write the name in full, `@` for the zone itself, or `*` for all"));
            }
        }
    }
}

/// The one zone, however often it is named.
fn only(mut zones: impl Iterator<Item = String>) -> Option<String> {
    let first = zones.next()?;
    zones.all(|other| other == first).then_some(first)
}
