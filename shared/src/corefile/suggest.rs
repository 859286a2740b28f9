//! Guesses at what was meant, for the fix line of a finding.

use crate::plan::Finding;

pub(crate) const OWN_LINE: &str = "put the `}` on a line of its own";
pub(crate) const SPACE_BEFORE_BRACE: &str = "put a space before the `{`";
pub(crate) const WITHOUT_DOT: &str = "remove the dot, and it starts to match the zone and every name below it";

/// The number of edits between two words, if they are at all alike.
pub(crate) fn distance(word: &str, name: &str) -> usize {
    if word.len().abs_diff(name.len()) > 3 || word.len() > 64 {
        return usize::MAX;
    }
    strsim::osa_distance(&word.to_lowercase(), &name.to_lowercase())
}

/// The most work that comparing `word` with one name takes.
pub(crate) fn comparison_work(word: &str) -> usize {
    150 + 4 * word.len().min(64).pow(2)
}

/// The name that `word` is most likely a misspelling of.
pub(crate) fn nearest<'n>(word: &str, names: impl Iterator<Item = &'n str>) -> Option<&'n str> {
    let allowed = (word.len() + 1) / 4 + usize::from(word.len() == 2);
    let scored =
        names.filter(|name| name.len().abs_diff(word.len()) <= allowed).map(|name| (distance(word, name), name));
    scored.filter(|&(distance, _)| distance <= allowed.min(3)).min().map(|(_, name)| name)
}

pub(crate) fn with_fix_if_any(finding: Finding, fix: Option<impl Into<String>>) -> Finding {
    let Some(fix) = fix else { return finding };
    finding.with_fix(fix.into())
}

/// The fix for a word that shows a habit from another language.
pub(crate) fn habit(word: &str) -> Option<&'static str> {
    match word.as_bytes() {
        [b'/', b'/' | b'*', ..] | [b';', ..] => Some("a comment starts with `#`"),
        [_, .., b'{'] => Some(SPACE_BEFORE_BRACE),
        [_, .., b','] => Some("remove the `,`: only spaces separate words"),
        [_, .., b';'] => Some("remove the `;`: a line needs nothing at its end"),
        _ => word.contains("${").then_some("CoreDNS reads a variable that is written {$NAME}"),
    }
}
