//! The migration rules, read from `data/corefile-migrations.txt`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::{table, version::Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum When {
    /// Upgrading past the release.
    Up,
    /// Upgrading to exactly the release.
    At,
    /// Upgrading past the release; offered, and made on request.
    Default,
    /// Upgrading to the release or a later one; offered, and made on request.
    Tidy,
    /// Downgrading to before the release.
    Down,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Action {
    AddDirectoryTemplate,
    AddOption,
    AddPlugin,
    ConvertProxyOptions,
    DefaultArgument,
    DropArgumentsBut,
    DropDottedKeys,
    DropIfMissing,
    DropOption,
    DropOptionsIfMissing,
    DropPluginWithout,
    DropRepeats,
    DropUnknownOptions,
    DropValue,
    ExtractTransfer,
    FirstValue,
    InlineTransfer,
    MoveDirectoryTimeout,
    Note,
    PrefixOption,
    RenamePlugin,
    RenameZone,
    ReplaceOption,
    SeparateForwarders,
    UnprefixOption,
}

#[derive(Debug)]
pub(crate) struct Rule {
    pub when: When,
    /// `None` for a rule of every release.
    pub release: Option<Version>,
    plugins: Vec<&'static str>,
    pub action: Action,
    pub words: Vec<&'static str>,
    pub reason: String,
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    table::rows(include_str!("../../../data/corefile-migrations.txt"))
        .map(|row| {
            let mut parts = row[4..].splitn(2, |word| *word == "|");
            Rule {
                when: table::keyword(row[0]),
                release: (row[1] != "*").then(|| row[1].parse().expect("a version")),
                plugins: row[2].split(',').collect(),
                action: table::keyword(row[3]),
                words: parts.next().unwrap_or_default().to_vec(),
                reason: parts.next().unwrap_or_default().join(" "),
            }
        })
        .collect()
});

/// The rules that apply on the way from one release to another, in order.
pub(crate) fn between(from: Version, to: Version) -> impl Iterator<Item = &'static Rule> {
    RULES.iter().filter(move |rule| {
        let crosses = |low, high| low < high && rule.release.is_none_or(|release| low < release && release <= high);
        match rule.when {
            When::Up | When::Default => crosses(from, to),
            When::At => from < to && rule.release == Some(to),
            When::Tidy => from < to && rule.release <= Some(to),
            When::Down => crosses(to, from),
        }
    })
}

impl Rule {
    pub(crate) fn concerns(&self, plugin: &str) -> bool {
        self.plugins.iter().any(|&name| name == plugin || name == "*")
    }

    pub(crate) fn is_optional(&self) -> bool {
        matches!(self.when, When::Default | When::Tidy)
    }
}
