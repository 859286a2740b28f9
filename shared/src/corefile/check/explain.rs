//! Words the findings about plugins. Nothing here runs for a sound Corefile.
//!
//! A message names no line and not the release being checked, so the same fault reads the same
//! before and after an edit or an upgrade.

use itertools::Itertools;

use super::{reading::PluginSpec, values};
use crate::{
    corefile::{
        Context, Release, codes,
        knowledge::{Behaviour, Form, Kind, KnownPlugin, Mismatch, Plain, Reads, Standing, Tail},
        model::{Draft, Variables, Word},
        suggest::{OWN_LINE, WITHOUT_DOT, comparison_work, distance, habit, nearest, with_fix_if_any},
        zones,
    },
    plan::{Finding, Severity},
    version::Version,
};

const DECLARE: &str =
    "if the image has this plugin, declare it with --extra-plugins or the annotation kubectl-kcp/extra-plugins";
/// Lines longer than this are not tried against other releases.
const MAX_COMPARED_WORDS: usize = 256;
const MAX_COMPARED_BYTES: usize = 1 << 16;

/// "a, b or c", or "a, b, or c".
pub(crate) fn any_of(items: &[String], last_comma: bool) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => {
            format!("{}{} or {last}", most.join(", "), if last_comma { "," } else { "" })
        }
        _ => items.concat(),
    }
}

/// Completes "expects …".
fn describe(kinds: &[&Kind]) -> String {
    let (mut descriptions, mut last_comma, mut after_alternatives) = (Vec::new(), false, false);
    for kind in kinds {
        let description = kind.to_string();
        if !descriptions.contains(&description) {
            descriptions.push(description);
            last_comma |= std::mem::replace(&mut after_alternatives, kind.has_alternatives());
        }
    }
    any_of(&descriptions, last_comma)
}

/// When something that this release refuses is accepted.
pub(crate) enum Elsewhere {
    Since(Version),
    Before(Version),
}

pub(crate) fn elsewhere(release: Release, accepts: impl Fn(Release) -> bool) -> Option<Elsewhere> {
    let releases = release.knowledge.releases();
    let (earlier, later) = releases.split_at(releases.partition_point(|&version| version <= release.version));
    let accepts = |&version: &_| release.meter.spend(200) && accepts(Release { version, ..release });
    match later.iter().copied().find(accepts) {
        Some(since) => Some(Elsewhere::Since(since)),
        None => releases.get(earlier.iter().rposition(accepts)? + 1).copied().map(Elsewhere::Before),
    }
}

impl Elsewhere {
    /// The finding for a plugin or option.
    pub(crate) fn of(self, what: &str) -> Finding {
        match self {
            Self::Since(since) => codes::TOO_NEW.error(format!("{what} needs {since} or later")),
            Self::Before(gone) => codes::REMOVED.error(format!("{what} was removed in {gone}")),
        }
    }

    /// The finding for a value. Old releases checked little, so the `fault` stays the main thing.
    pub(crate) fn of_value(self, what: &str, fault: Finding) -> Finding {
        match self {
            Self::Since(_) => Finding { code: codes::TOO_NEW, message: self.of(what).message, ..fault },
            Self::Before(gone) => Finding {
                code: codes::REMOVED,
                message: format!("{} (accepted before {gone})", fault.message),
                ..fault
            },
        }
    }
}

fn not_checked(finding: Finding, why: &str) -> Finding {
    let message = format!("not checked, as {why}: {}", finding.message);
    Finding { code: codes::NOT_CHECKED, severity: Severity::Warning, message, ..finding }
}

const BEYOND_DATA: &str = "the release is newer than the data";

pub(crate) fn unknown_plugin(name: Word, known: Option<&KnownPlugin>, context: &Context) -> Draft {
    if known.is_some() && context.build.leaves_out(name.text) {
        let finding = codes::UNKNOWN_PLUGIN.error(format!("node-cache is built without the plugin {name}"));
        if context.build.may_be_custom() {
            return not_checked(finding, "the image may be a custom build").with_fix(DECLARE).into();
        }
        return finding.with_fix("use it in the cluster's CoreDNS, and forward those names there").into();
    }
    if let Some(plugin) = known
        && let Some(elsewhere) = elsewhere(context.release(), |other| plugin.releases.contains(other.version))
    {
        let hint = context.knowledge.grammar(plugin).hint(plugin.name());
        return with_fix_if_any(elsewhere.of(&format!("plugin {name}")), hint).into();
    }
    let finding = codes::UNKNOWN_PLUGIN.error(format!("unknown plugin {name}"));
    let is_name = !name.text.is_empty() && name.text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    if let Some(fix) = habit(name.text) {
        return finding.with_fix(fix).into();
    } else if name.text.contains(['.', ':']) {
        return finding.with_fix("a server block cannot start inside another: is a `}` missing above it?").into();
    } else if !is_name || !context.release().meter.spend(context.extra_plugins.len() * comparison_work(name.text)) {
        return finding.into();
    }
    let built_in = || context.knowledge.plugins_in(context.version).map(KnownPlugin::name);
    let similar =
        nearest(name.text, built_in().chain(context.extra_plugins.iter().map(String::as_str)).chain(["import"]));
    // Real external plugins, such as `kubernetai`, come as close as two edits to a built-in name.
    let near_miss = similar.is_some_and(|similar| distance(name.text, similar) <= 1);
    if !near_miss && context.build.may_be_custom() {
        return not_checked(finding, "the image may be a custom build").with_fix(DECLARE).into();
    } else if !near_miss && context.release().is_beyond_data() {
        return not_checked(finding, BEYOND_DATA).with_fix(DECLARE).into();
    } else if similar.is_some() {
        return Draft::guessing(finding, similar);
    }
    let mut owners = built_in().filter(|plugin| context.knowledge.has_option(plugin, name.text, context.version));
    let owner = match (owners.next(), owners.next()) {
        (None, _) => return finding.with_fix(DECLARE).into(),
        (Some(only), None) => &format!("`{only}`"),
        _ => "a plugin",
    };
    finding.with_fix(format!("this is an option of {owner}: check the braces around it")).into()
}

impl PluginSpec<'_> {
    /// "`plugin`", or "`option` in `plugin`".
    pub(crate) fn title(&self, option: Option<&str>) -> String {
        match option {
            None => format!("`{}`", self.plugin),
            Some("") => format!("an entry of `{}`", self.plugin),
            Some(option) => format!("`{option}` in `{}`", self.plugin),
        }
    }

    /// A release that we have not seen may well accept what the newest one does not.
    pub(crate) fn soften(&self, mut draft: Draft) -> Draft {
        let certain = [codes::REMOVED, codes::SYNTAX].contains(&draft.finding.code);
        if draft.finding.is_error() && !certain && self.release.is_beyond_data() {
            draft.finding = not_checked(draft.finding, BEYOND_DATA);
        }
        draft
    }

    fn option_elsewhere(&self, word: Word) -> Option<Finding> {
        let name = &self.grammar.options.iter().find(|form| form.is_named(word.text))?.name;
        if self.has_option(name) {
            return None;
        }
        let elsewhere = elsewhere(self.release, |release| PluginSpec { release, ..*self }.has_option(name))?;
        let hint = if matches!(elsewhere, Elsewhere::Before(_)) { self.grammar.hint(name) } else { None };
        Some(with_fix_if_any(elsewhere.of(&self.title(Some(name))), hint))
    }

    fn suggest_option(&self, word: Word, finding: Finding) -> Draft {
        let is_current = |form: &&Form| form.is_in(self.release.version) && form.standing == Standing::Current;
        let names = self.grammar.options.iter().filter(is_current).map(|form| &*form.name);
        let names = names.sorted_unstable().dedup().collect_vec();
        match nearest(word.text, names.iter().copied()) {
            None if !names.is_empty() => finding.with_fix(format!("the options are {}", names.join(", "))).into(),
            guess => Draft::guessing(finding, guess),
        }
    }

    pub(crate) fn unknown_option(&self, word: Word) -> Draft {
        let Self { release, plugin, .. } = *self;
        let finding = if let Some(finding) = self.option_elsewhere(word) {
            finding
        } else if self.has_option(word.text) {
            codes::CONFLICT.error(format!("{word} does not go with these arguments of `{plugin}`"))
        } else if word.text == "import"
            && let Some(elsewhere) = elsewhere(release, |other| other.has(Behaviour::ImportsInPlugins))
            && !release.has(Behaviour::ImportsInPlugins)
        {
            elsewhere.of("`import` inside a plugin")
        } else if release.knowledge.has_plugin(word.text, release.version) && !release.is_beyond_data() {
            codes::SYNTAX
                .error(format!("plugin {word} stands inside the block of `{plugin}`"))
                .with_fix(format!("close the block of `{plugin}` above it, with a `}}` on a line of its own"))
        } else if word.text == "{" {
            codes::UNKNOWN_OPTION.error(format!("unexpected `{{` in `{plugin}`, whose options take no block"))
        } else {
            return self
                .suggest_option(word, codes::UNKNOWN_OPTION.error(format!("unknown option {word} in `{plugin}`")));
        };
        finding.into()
    }

    pub(crate) fn skipped_option(&self, word: Word) -> Draft {
        let finding = codes::IGNORED.warning(format!("unknown option {word} in `{}` is ignored", self.plugin));
        match self.option_elsewhere(word) {
            Some(elsewhere) => finding.with_fix(elsewhere.message).into(),
            None => self.suggest_option(word, finding),
        }
    }

    pub(crate) fn ignored_argument(&self, option: Option<&str>, word: Word) -> Finding {
        codes::IGNORED.warning(format!("{} ignores {word} and what follows it", self.title(option)))
    }

    pub(crate) fn dotted_zone(&self, option: Option<&str>, word: Word) -> Finding {
        let message = format!("{} matches no name with {word}, as it starts with a dot", self.title(option));
        codes::SUSPICIOUS.warning(message).with_fix(WITHOUT_DOT)
    }

    pub(crate) fn outdated(&self, form: &Form) -> Finding {
        let (code, state) = match form.standing {
            Standing::Deprecated => (codes::DEPRECATED, "is deprecated"),
            _ => (codes::IGNORED, "has no effect"),
        };
        let end = form.when.releases.until.map(|until| format!(", and is an error from {until}")).unwrap_or_default();
        let fix = self.grammar.hint(&form.name).unwrap_or("remove the line");
        code.warning(format!("{} {state}{end}", self.title(Some(&form.name)))).with_fix(fix)
    }

    /// Explains the word at `at`, which follows all that the plugin reads, and says where to point.
    pub(crate) fn left_over(&self, words: &[Word], at: usize, is_fatal: bool) -> (usize, Finding) {
        let (word, plugin) = (words[at], self.plugin);
        let on_own_line = at > 0 && !word.token.continues(words[at - 1].token);
        let newer_option = || words.get(at + 1).and_then(|&option| self.option_elsewhere(option));
        let (code, message, fix) = if word.text == plugin {
            let repeats = |release: Release| PluginSpec { release, ..*self }.reads() == Reads::Each;
            let fix = match elsewhere(self.release, repeats) {
                Some(since @ Elsewhere::Since(_)) => {
                    let finding = since.of(&format!("more than one `{plugin}` in a server block"));
                    if is_fatal {
                        return (at, finding.with_fix("give each a server block of its own"));
                    }
                    finding.message
                }
                _ => "merge the two".into(),
            };
            let verb = if is_fatal { "may appear" } else { "is read" };
            (codes::REPEATED, format!("`{plugin}` {verb} only once in a server block"), Some(fix))
        } else if word.text != "{" {
            let verb = if is_fatal { "does not expect" } else { "ignores" };
            (codes::BAD_ARGUMENT, format!("`{plugin}` {verb} {word} here"), Some("check the braces before it".into()))
        } else if on_own_line {
            (codes::SYNTAX, format!("this `{{` is not on the same line as `{plugin}`"), Some("move it up".into()))
        } else if let Some(finding) = newer_option() {
            let ignored = || codes::IGNORED.warning(format!("{}, so it is ignored", finding.message));
            return (at + 1, if is_fatal { finding } else { ignored() });
        } else {
            let verb = if is_fatal { "takes no block" } else { "ignores a block" };
            (codes::BAD_ARGUMENT, format!("`{plugin}` {verb} here"), None)
        };
        let finding = if is_fatal { code.error(message) } else { codes::IGNORED.warning(message) };
        (at, with_fix_if_any(finding, fix))
    }

    /// Explains why no form fits `words`, and says at which of them.
    pub(crate) fn bad_arguments(
        &self,
        option: Option<&str>,
        words: &[Word],
        failures: &[(&Form, Mismatch)],
    ) -> (usize, Draft) {
        let at = failures.iter().map(|(_, mismatch)| mismatch.at).max().unwrap_or(0);
        let furthest = failures.iter().filter(|(_, mismatch)| mismatch.at == at);
        let mut kinds: Vec<&Kind> = furthest.flat_map(|(form, mismatch)| form.pattern.expected(*mismatch)).collect();
        // In `rewrite name regex (`, the word `regex` could be a name too, but is not meant as one.
        if kinds.len() > 1 {
            kinds.retain(|kind| !matches!(kind, Kind::Except(_) | Kind::Plain(Plain::ExactName)));
        }
        let (title, expected) = (self.title(option), describe(&kinds));
        let usage = match failures {
            [(form, _)] if option != Some("") => form.pattern.usage().filter(|usage| !usage.is_empty()),
            _ => None,
        };
        let usage = usage.map(|usage| format!("usage: {} {usage}", option.unwrap_or(self.plugin)));
        let mut draft = match words.get(at) {
            Some(word) if word.text == "}" => {
                return (
                    at,
                    codes::SYNTAX.error(format!("{title} takes this `}}` as an argument")).with_fix(OWN_LINE).into(),
                );
            }
            Some(_) => self.bad_word(&title, words, at, &kinds, usage),
            None => {
                let message = format!("{title} expects {expected}{}", if at == 0 { "" } else { " next" });
                with_fix_if_any(codes::BAD_ARGUMENT.error(message), usage).into()
            }
        };
        let Some(elsewhere) = self.accepted_elsewhere(option, words) else { return (at, draft) };
        if matches!(elsewhere, Elsewhere::Since(_)) && !kinds.is_empty() && at < words.len() {
            draft = draft.finding.with_fix(format!("for earlier releases, write {expected}")).into();
        }
        let what = match (words.get(at), option) {
            (None, _) => format!("{title} with so few arguments"),
            (Some(word), None | Some("")) => format!("{word} in {title}"),
            (Some(word), Some(option)) => format!("{word} in `{option}` of `{}`", self.plugin),
        };
        (at, Draft { finding: elsewhere.of_value(&what, draft.finding), ..draft })
    }

    /// Explains why the word at `at` is of none of these kinds.
    fn bad_word(&self, title: &str, words: &[Word], at: usize, kinds: &[&Kind], usage: Option<String>) -> Draft {
        let word = words[at];
        let mut reason = kinds.iter().find_map(|kind| values::judge(kind, words, at, self.release).err().flatten());
        if word.token.variables == Variables::Replaced && word.text.is_empty() {
            reason = Some("the variable is empty or not set");
        }
        let because = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        let finding = codes::BAD_ARGUMENT.error(match kinds {
            [] => format!("unexpected argument {word} for {title}{because}"),
            _ => format!("{title} expects {}, not {word}{because}", describe(kinds)),
        });
        if zones::has_leading_dot(word.text) && kinds.iter().any(|kind| kind.is_zone()) {
            finding.with_fix(WITHOUT_DOT).into()
        } else if let (None, Some(habit)) = (reason, habit(word.text)) {
            finding.with_fix(habit).into()
        } else if kinds.is_empty() {
            finding.with_fix(usage.unwrap_or("remove it".into())).into()
        } else {
            let spellings = kinds.iter().flat_map(|kind| values::spellings(kind, self.release));
            Draft::guessing(finding, nearest(word.text, spellings))
        }
    }

    /// Looks for a release that makes use of every one of these words.
    fn accepted_elsewhere(&self, option: Option<&str>, words: &[Word]) -> Option<Elsewhere> {
        if words.len() > MAX_COMPARED_WORDS
            || words.iter().map(|word| word.text.len()).sum::<usize>() > MAX_COMPARED_BYTES
        {
            return None;
        }
        let forms = if option.is_some() { &self.grammar.options } else { &self.grammar.arguments };
        let accepts = |other: Release| {
            other.knowledge.has_plugin(self.plugin, other.version)
                && forms.iter().any(|form| {
                    form.name == option.unwrap_or_default()
                        && form.is_in(other.version)
                        && form.standing != Standing::Ignored
                        && (!words.is_empty() || form.pattern.tail != Tail::Ignored)
                        && values::run(&form.pattern, words, other).is_ok_and(|taken| taken == words.len())
                })
        };
        elsewhere(self.release, accepts)
    }
}
