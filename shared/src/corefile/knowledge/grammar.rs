//! One plugin's section of the data: how its set-up code walks its lines.

use super::{
    DataError, Releases, Section, first_word,
    pattern::{Pattern, Vocabulary},
};
use crate::version::Version;

/// When a statement holds.
#[derive(Debug)]
pub(crate) struct When {
    pub releases: Releases,
    /// What the plugin's arguments must look like.
    pub arguments: Option<Pattern>,
}

keywords! {
    /// Which of a server block's lines for the plugin are read.
    Reads {
        /// All, and whatever is left over is taken for the start of another.
        Each = "each",
        /// All, and whatever is left over is skipped.
        Named = "named",
        /// One; anything further is an error.
        Once = "once",
        /// The first; anything further is ignored.
        First = "first",
        /// Up to the first that has options.
        FirstBlock = "first-block",
        /// The first that has fewer than two arguments, or else the last.
        FirstShort = "first-short",
    }
}

keywords! {
    /// What becomes of a `{` after the arguments.
    Block {
        Read = "read",
        /// It is left over.
        Unread = "unread",
        Refused = "refused",
        /// Its words continue a line of fewer than two arguments.
        Arguments = "arguments",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Current,
    Deprecated,
    Ignored,
}

/// One way to write the plugin's arguments, or an option.
#[derive(Debug)]
pub(crate) struct Form {
    /// Empty for arguments, and for lines that may start with any word.
    pub name: String,
    any_case: bool,
    pub pattern: Pattern,
    pub standing: Standing,
    pub when: When,
}

impl Form {
    pub(crate) fn is_in(&self, version: Version) -> bool {
        self.when.releases.contains(version)
    }

    pub(crate) fn is_named(&self, word: &str) -> bool {
        !self.name.is_empty() && if self.any_case { self.name.eq_ignore_ascii_case(word) } else { self.name == word }
    }
}

keywords! {
    /// A check that no pattern can express. Each is a function of `check::rules`.
    Rule {
        ApiEndpoint = "api-endpoint",
        AutomaticAnswer = "automatic-answer",
        Autopath = "autopath",
        CacheTtl = "cache-ttl",
        ClusterZones = "cluster-zones",
        DistinctArguments = "distinct-arguments",
        DistinctKeys = "distinct-keys",
        ForwardOrder = "forward-order",
        HostEntries = "host-entries",
        HttpEndpoints = "http-endpoints",
        Keepttl = "keepttl",
        LabelledReplacement = "labelled-replacement",
        Listener = "listener",
        MaxAge = "max-age",
        OneTlsName = "one-tls-name",
        PlainDns = "plain-dns",
        SomeUpstream = "some-upstream",
        TemplateExpressions = "template-expressions",
        UpdatedZone = "updated-zone",
        Upstreams = "upstreams",
        ZoneFile = "zone-file",
    }
}

#[derive(Debug)]
pub(crate) enum Constraint {
    /// Each of these options may appear once.
    Single(Vec<String>),
    /// One of these options must appear. `other` stands for any line without a known name.
    Needs(Vec<String>),
    Conflict(String, String),
    /// The first option needs the second.
    Depends(String, String),
    /// This other plugin must be in the server block.
    Beside(String),
    Rule(Rule),
}

#[derive(Debug, Default)]
pub(crate) struct Grammar {
    pub reads: Vec<(Reads, When)>,
    pub block: Vec<(Block, When)>,
    /// Unknown options are skipped.
    pub lenient: Vec<When>,
    pub arguments: Vec<Form>,
    pub options: Vec<Form>,
    pub others: Vec<Form>,
    pub constraints: Vec<(Constraint, When)>,
    hints: Vec<(String, String)>,
}

impl Grammar {
    /// What to do about an option, or the plugin itself, that is on its way out.
    pub(crate) fn hint(&self, name: &str) -> Option<&str> {
        self.hints.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, hint)| hint.as_str())
    }

    pub(super) fn parse(section: &Section, choices: &[Section]) -> Result<Self, DataError> {
        let mut grammar = Self::default();
        let mut vocabulary = Vocabulary { choices, definitions: Vec::new() };
        section.each_line(|line, releases| grammar.add(line, releases, &mut vocabulary))?;
        if grammar.arguments.is_empty() {
            return Err(DataError { line: section.line, reason: format!("`{}` has no `args` line", section.name) });
        }
        Ok(grammar)
    }

    fn add(&mut self, line: &str, releases: Releases, vocabulary: &mut Vocabulary) -> Result<(), String> {
        let (keyword, rest) = first_word(line);
        if let "hint" | "define" = keyword {
            let (name, text) = first_word(rest);
            let list = if keyword == "hint" { &mut self.hints } else { &mut vocabulary.definitions };
            list.push((name.to_owned(), text.to_owned()));
            return Ok(());
        }
        let (line, condition) = match line.split_once(" if ").or_else(|| Some((line.strip_suffix(" if")?, ""))) {
            Some((line, condition)) => (line, Some(condition)),
            None => (line, None),
        };
        let rest = first_word(line).1;
        let when = || {
            let arguments = condition.map(|text| Pattern::parse(text, vocabulary)).transpose()?;
            Ok::<_, String>(When { releases, arguments })
        };
        let form = |name: &str, pattern: &str| {
            let standing = match keyword {
                "deprecated" => Standing::Deprecated,
                "ignored" => Standing::Ignored,
                _ => Standing::Current,
            };
            let pattern = Pattern::parse(pattern, vocabulary)?;
            let (any_case, name) = (name.starts_with('~'), name.trim_start_matches('~').to_owned());
            Ok::<_, String>(Form { name, any_case, pattern, standing, when: when()? })
        };
        match keyword {
            "args" => self.arguments.push(form("", rest)?),
            "other" => self.others.push(form("", rest)?),
            "option" | "deprecated" | "ignored" if !rest.is_empty() => {
                let (names, pattern) = first_word(rest);
                for name in names.split('|') {
                    self.options.push(form(name, pattern)?);
                }
            }
            "lenient" => self.lenient.push(when()?),
            "reads" => self.reads.push((one_of(Reads::WORDS, rest)?, when()?)),
            "block" => self.block.push((one_of(Block::WORDS, rest)?, when()?)),
            _ => self.constraints.push((constraint(keyword, rest)?, when()?)),
        }
        Ok(())
    }
}

fn constraint(keyword: &str, rest: &str) -> Result<Constraint, String> {
    let names: Vec<String> = rest.split_whitespace().map(str::to_owned).collect();
    Ok(match (keyword, &names[..]) {
        ("single", [_, ..]) => Constraint::Single(names),
        ("needs", [_, ..]) => Constraint::Needs(names),
        ("conflict", [first, second]) => Constraint::Conflict(first.clone(), second.clone()),
        ("depends", [first, second]) => Constraint::Depends(first.clone(), second.clone()),
        ("beside", [plugin]) => Constraint::Beside(plugin.clone()),
        ("rule", [name]) => Constraint::Rule(one_of(Rule::WORDS, name)?),
        _ => return Err(format!("`{keyword}` is not a statement, or has the wrong number of words")),
    })
}

fn one_of<T: Copy>(table: &[(&str, T)], word: &str) -> Result<T, String> {
    table.iter().find(|(name, _)| *name == word).map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = table.iter().map(|(name, _)| *name).collect();
        format!("expected one of {}, not `{word}`", names.join(", "))
    })
}
