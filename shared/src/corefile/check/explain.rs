//! Words the findings about plugins. Nothing here runs for a sound Corefile.
//!
//! A message names no line and not the release being checked, so the same fault reads the same
//! before and after an edit or an upgrade.

use super::{
    Build, Context, Release, codes,
    sources::{Variables, Word},
    suggest::{OWN_LINE, WITHOUT_DOT, comparison_work, did_you_mean, distance, habit, nearest},
    values::{self, zone},
};
use crate::{
    corefile::knowledge::{
        Behaviour, KnownPlugin,
        grammar::{Form, Grammar, Reads, Standing},
        kind::{Kind, Plain},
        pattern::{Mismatch, Tail},
    },
    hint::Fix,
    plan::{Finding, Severity},
    version::Version,
};

const DECLARE: &str =
    "if the image has this plugin, declare it with --extra-plugins or the annotation kubectl-kcp/extra-plugins";
/// Lines longer than this are not tried against other releases.
const MAX_COMPARED_WORDS: usize = 256;

/// "a, b or c"
pub fn any_of(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => {
            let comma = if most.iter().any(|item| item.contains(" or ")) { "," } else { "" };
            format!("{}{comma} or {last}", most.join(", "))
        }
        _ => items.concat(),
    }
}

/// When something that this release refuses is accepted.
pub enum Elsewhere {
    Since(Version),
    Before(Version),
}

pub fn elsewhere(release: Release, accepts: impl Fn(Release) -> bool) -> Option<Elsewhere> {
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
    pub fn of(self, what: &str) -> Finding {
        match self {
            Self::Since(since) => codes::TOO_NEW.error(format!("{what} needs {since} or later")),
            Self::Before(gone) => codes::REMOVED.error(format!("{what} was removed in {gone}")),
        }
    }

    /// The finding for a value. Old releases checked little, so the `fault` stays the main thing.
    pub fn of_value(self, what: &str, fault: Finding) -> Finding {
        match self {
            Self::Since(_) => Finding { fix: fault.fix, ..self.of(what) },
            Self::Before(gone) => Finding {
                code: codes::REMOVED,
                message: format!("{} (accepted before {gone})", fault.message),
                ..fault
            },
        }
    }
}

pub fn absence(release: Release, what: &str, accepts: impl Fn(Release) -> bool) -> Option<Finding> {
    elsewhere(release, accepts).map(|elsewhere| elsewhere.of(what))
}

fn not_checked(finding: Finding, why: &str) -> Finding {
    let message = format!("not checked, as {why}: {}", finding.message);
    Finding { code: codes::NOT_CHECKED, severity: Severity::Warning, message, ..finding }
}

const BEYOND_DATA: &str = "the release is newer than the data";

pub fn unknown_plugin(name: Word, known: Option<&KnownPlugin>, context: &Context) -> Finding {
    let knowledge = context.knowledge;
    if let Some(plugin) = known
        && let Some(finding) =
            absence(context.release(), &format!("plugin {name}"), |other| plugin.releases.contains(other.version))
    {
        return Finding { fix: knowledge.grammar(plugin).hint(plugin.name()).map(Fix::from), ..finding };
    }
    let finding = codes::UNKNOWN_PLUGIN.error(format!("unknown plugin {name}"));
    if let Some(fix) = habit(name.text) {
        return finding.with_fix(fix);
    } else if name.text.contains(['.', ':']) {
        return finding.with_fix("a server block cannot start inside another: is a `}` missing above it?");
    } else if name.text.is_empty() || !name.text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) {
        return finding;
    }
    if !context.release().meter.spend(context.extra_plugins.len() * comparison_work(name.text)) {
        return finding;
    }
    let built_in = knowledge.plugins().iter().filter(|plugin| plugin.releases.contains(context.version));
    let names = built_in.clone().map(KnownPlugin::name).chain(context.extra_plugins.iter().map(String::as_str));
    let similar = nearest(name.text, names.chain(["import"]));
    let owner = || {
        let mut owners =
            built_in.clone().filter(|plugin| knowledge.has_option(plugin.name(), name.text, context.version));
        let example = owners.next()?.name();
        let owner = if owners.next().is_some() { "a plugin".into() } else { format!("`{example}`") };
        Some(format!("this is an option of {owner}: check the braces around it"))
    };
    // Real external plugins, such as `kubernetai`, come as close as two edits to a built-in name.
    let near_miss = similar.is_some_and(|similar| distance(name.text, similar) <= 1);
    if !near_miss && context.build == Build::Custom {
        not_checked(finding, "the image may be a custom build").with_fix(DECLARE)
    } else if !near_miss && context.release().is_beyond_data() {
        not_checked(finding, BEYOND_DATA).with_fix(DECLARE)
    } else {
        finding.with_fix(similar.map(did_you_mean).or_else(owner).unwrap_or(DECLARE.into()))
    }
}

/// One plugin on one release.
#[derive(Clone, Copy)]
pub struct Subject<'s> {
    pub release: Release<'s>,
    pub plugin: &'s str,
    pub grammar: &'s Grammar,
}

impl Subject<'_> {
    /// "`plugin`", or "`option` in `plugin`".
    pub fn title(&self, option: Option<&str>) -> String {
        match option {
            None => format!("`{}`", self.plugin),
            Some("") => format!("an entry of `{}`", self.plugin),
            Some(option) => format!("`{option}` in `{}`", self.plugin),
        }
    }

    /// A release that we have not seen may well accept what the newest one does not.
    pub fn soften(&self, finding: Finding) -> Finding {
        let certain = [codes::REMOVED, codes::SYNTAX].contains(&finding.code);
        if finding.is_error() && !certain && self.release.is_beyond_data() {
            not_checked(finding, BEYOND_DATA)
        } else {
            finding
        }
    }

    fn hint(&self, option: &str) -> Option<String> {
        self.grammar.hint(option).map(str::to_owned)
    }

    fn has_option(&self, name: &str, release: Release) -> bool {
        release.knowledge.has_option(self.plugin, name, release.version)
    }

    fn option_elsewhere(&self, word: Word) -> Option<Finding> {
        let name = &self.grammar.options.iter().find(|form| form.is_named(word.text))?.name;
        if self.has_option(name, self.release) {
            return None;
        }
        let finding = absence(self.release, &self.title(Some(name)), |other| self.has_option(name, other))?;
        Some(Finding { fix: self.hint(name).filter(|_| finding.code == codes::REMOVED).map(Fix::from), ..finding })
    }

    fn suggest_option(&self, word: Word) -> Option<String> {
        let current = self.grammar.options.iter().filter(|form| form.when.releases.contains(self.release.version));
        let mut names: Vec<&str> =
            current.filter(|form| form.standing == Standing::Current).map(|form| &*form.name).collect();
        names.sort_unstable();
        names.dedup();
        nearest(word.text, names.iter().copied())
            .map(did_you_mean)
            .or_else(|| (!names.is_empty()).then(|| format!("the options are {}", names.join(", "))))
    }

    pub fn unknown_option(&self, word: Word) -> Finding {
        let Release { knowledge, version, .. } = self.release;
        let plugin = self.plugin;
        if let Some(finding) = self.option_elsewhere(word) {
            finding
        } else if self.has_option(word.text, self.release) {
            codes::CONFLICT.error(format!("{word} does not go with these arguments of `{plugin}`"))
        } else if word.text == "import"
            && let Some(finding) =
                absence(self.release, "`import` inside a plugin", |other| other.has(Behaviour::ImportsInPlugins))
                    .filter(|_| !self.release.has(Behaviour::ImportsInPlugins))
        {
            finding
        } else if knowledge.has_plugin(word.text, version) && !self.release.is_beyond_data() {
            codes::SYNTAX
                .error(format!("plugin {word} stands inside the block of `{plugin}`"))
                .with_fix(format!("close the block of `{plugin}` above it, with a `}}` on a line of its own"))
        } else if word.text == "{" {
            codes::UNKNOWN_OPTION.error(format!("unexpected `{{` in `{plugin}`, whose options take no block"))
        } else {
            let finding = codes::UNKNOWN_OPTION.error(format!("unknown option {word} in `{plugin}`"));
            Finding { fix: self.suggest_option(word).map(Fix::from), ..finding }
        }
    }

    pub fn skipped_option(&self, word: Word) -> Finding {
        let finding = codes::IGNORED.warning(format!("unknown option {word} in `{}` is ignored", self.plugin));
        let fix = self.option_elsewhere(word).map(|elsewhere| elsewhere.message).or_else(|| self.suggest_option(word));
        Finding { fix: fix.map(Fix::from), ..finding }
    }

    pub fn ignored_argument(&self, option: Option<&str>, word: Word) -> Finding {
        codes::IGNORED.warning(format!("{} ignores {word} and what follows it", self.title(option)))
    }

    pub fn dotted_zone(&self, option: Option<&str>, word: Word) -> Finding {
        let message = format!("{} matches no name with {word}, as it starts with a dot", self.title(option));
        codes::SUSPICIOUS.warning(message).with_fix(WITHOUT_DOT)
    }

    pub fn fading(&self, form: &Form) -> Finding {
        let (code, state) = match form.standing {
            Standing::Deprecated => (codes::DEPRECATED, "is deprecated"),
            _ => (codes::IGNORED, "has no effect"),
        };
        let end = form.when.releases.until.map(|until| format!(", and is an error from {until}")).unwrap_or_default();
        let fix = self.hint(&form.name).unwrap_or("remove the line".into());
        code.warning(format!("{} {state}{end}", self.title(Some(&form.name)))).with_fix(fix)
    }

    /// Explains the word at `at`, which follows all that the plugin reads, and says where to point.
    pub fn left_over(&self, words: &[Word], at: usize, is_fatal: bool) -> (usize, Finding) {
        let (word, plugin) = (words[at], self.plugin);
        let on_own_line = at > 0 && !word.token.continues(words[at - 1].token);
        let newer_option = || words.get(at + 1).and_then(|&option| self.option_elsewhere(option));
        let (code, message, fix) = if word.text == plugin {
            let repeats = |other: Release| self.grammar.reads_in(other) == Reads::Each;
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
        (at, Finding { fix: fix.map(Fix::from), ..finding })
    }

    /// Explains why no form fits `words`, and says at which of them.
    pub fn bad_arguments(
        &self,
        option: Option<&str>,
        words: &[Word],
        failures: &[(&Form, Mismatch)],
    ) -> (usize, Finding) {
        let at = failures.iter().map(|(_, mismatch)| mismatch.at).max().unwrap_or(0);
        let furthest = || failures.iter().filter(|(_, mismatch)| mismatch.at == at);
        let mut kinds: Vec<&Kind> = furthest().flat_map(|(form, mismatch)| form.pattern.expected(*mismatch)).collect();
        // In `rewrite name regex (`, the word `regex` could be a name too, but is not meant as one.
        if kinds.len() > 1 {
            kinds.retain(|kind| !matches!(kind, Kind::Except(_) | Kind::Plain(Plain::ExactName)));
        }
        let mut expected: Vec<String> = Vec::new();
        for description in kinds.iter().map(ToString::to_string) {
            if !expected.contains(&description) {
                expected.push(description);
            }
        }
        let (title, expected) = (self.title(option), any_of(&expected));
        let usage = failures.first().filter(|_| failures.len() == 1).and_then(|(form, _)| form.pattern.usage());
        let usage = usage.filter(|usage| !usage.is_empty() && option != Some(""));
        let usage = usage.map(|usage| format!("usage: {} {usage}", option.unwrap_or(self.plugin)));
        let mut what = format!("{title} with so few arguments");
        let (mut message, mut fix) =
            (format!("{title} expects {expected}{}", if at == 0 { "" } else { " next" }), usage);
        if let Some(&word) = words.get(at) {
            if word.text == "}" {
                let message = format!("{title} takes this `}}` as an argument");
                return (at, codes::SYNTAX.error(message).with_fix(OWN_LINE));
            }
            what = format!("{word} in {}", title.replacen("` in `", "` of `", 1));
            if expected.is_empty() {
                message = format!("unexpected argument {word} for {title}");
                fix = fix.or(Some("remove it".into()));
            } else {
                message = format!("{title} expects {expected}, not {word}");
                let spellings = kinds.iter().flat_map(|kind| values::spellings(kind, self.release));
                fix = nearest(word.text, spellings).map(did_you_mean);
            }
            let reason = kinds.iter().find_map(|kind| values::judge(kind, words, at, self.release).err().flatten());
            let is_unset = word.token.variables == Variables::Replaced && word.text.is_empty();
            if let Some(reason) = if is_unset { Some("the variable is empty or not set") } else { reason } {
                message.extend([": ", reason]);
            } else if let Some(habit) = habit(word.text) {
                fix = Some(habit.into());
            }
            if zone::has_leading_dot(word.text) && kinds.iter().any(|kind| kind.is_zone()) {
                fix = Some(WITHOUT_DOT.into());
            }
        }
        let mut fault = Finding { fix: fix.map(Fix::from), ..codes::BAD_ARGUMENT.error(message) };
        let Some(elsewhere) = self.accepted_elsewhere(option, words) else { return (at, fault) };
        if matches!(elsewhere, Elsewhere::Since(_)) && !expected.is_empty() && at < words.len() {
            fault.fix = Some(format!("for earlier releases, write {expected}").into());
        }
        (at, elsewhere.of_value(&what, fault))
    }

    /// Looks for a release that makes use of every one of these words.
    fn accepted_elsewhere(&self, option: Option<&str>, words: &[Word]) -> Option<Elsewhere> {
        let forms = match option {
            _ if words.len() > MAX_COMPARED_WORDS
                || words.iter().map(|word| word.text.len()).sum::<usize>() > 1 << 16 =>
            {
                return None;
            }
            None => &self.grammar.arguments,
            Some(_) => &self.grammar.options,
        };
        let accepts = |other: Release| {
            other.knowledge.has_plugin(self.plugin, other.version)
                && forms.iter().any(|form| {
                    form.name == option.unwrap_or_default()
                        && form.when.releases.contains(other.version)
                        && form.standing != Standing::Ignored
                        && (!words.is_empty() || form.pattern.tail != Tail::Ignored)
                        && values::run(&form.pattern, words, other).is_ok_and(|taken| taken == words.len())
                })
        };
        elsewhere(self.release, accepts)
    }
}
