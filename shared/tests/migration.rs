//! Migration: whole inputs and outputs from `migration.txt`, and what must hold for any Corefile.

use kcp_shared::{
    corefile::{
        Context, Document, Environment, Imported, Knowledge, MAX_BYTES, Scope,
        check::check,
        migrate::{FileEdit, Migration, Options, codes, migrate, migrate_with_imports},
        outline,
        syntax::{Block, LimitError},
    },
    version::Version,
};
use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

fn on(version: Version) -> Context<'static> {
    static EXTERNAL: std::sync::LazyLock<[String; 1]> = std::sync::LazyLock::new(|| ["external".to_owned()]);
    Context { extra_plugins: &*EXTERNAL, ..Context::new(Knowledge::builtin(), version) }
}

fn run(text: &str, from: Version, to: Version, new_defaults: bool) -> Migration {
    migrate(text, &on(to), &Options { from, new_defaults, scope: Scope::File })
}

#[test]
fn cases() {
    for case in include_str!("migration.txt").split("\n=== ").skip(1) {
        let case = format!("{}\n", case.trim_end());
        let (heading, rest) = case.split_once('\n').unwrap();
        let (input, expected) = rest.split_once("--- ").unwrap();
        let words: Vec<_> = heading.split([' ', ':']).collect();
        let (from, to) = (words[0].parse().unwrap(), words[1].parse().unwrap());
        let forms: [fn(&str) -> String; 3] =
            [str::to_owned, |text| text.replace('\n', "\r\n"), |text| format!("\u{feff}{text}")];
        for saved in forms {
            let migration = run(&saved(input), from, to, words[2] == "new-defaults");
            if let Some(stop) = expected.strip_prefix("stops at ") {
                let (line, part) = stop.trim_end().split_once(": ").unwrap();
                let [error] = &migration.findings[..] else { panic!("{heading}: {:#?}", migration.findings) };
                assert!(error.is_error() && error.message.contains(part), "{heading}: {error:?}");
                assert_eq!(error.location.as_ref().unwrap().line.to_string(), line, "{heading}");
            } else {
                assert!(!migration.stopped() && migration.earlier_faults.is_empty(), "{heading}: {migration:#?}");
            }
            assert_eq!(migration.text, saved(expected.strip_prefix("gives\n").unwrap_or(input)), "{heading}");
        }
    }
}

#[test]
fn new_defaults_are_offered_and_not_made() {
    let input = ". {\n    health\n    kubernetes cluster.local\n    forward . 192.0.2.1\n}\n";
    let migration = run(input, Version::new(1, 2, 0), Version::new(1, 8, 4), false);
    assert_eq!(migration.text, input);
    let offers = migration.findings.iter().filter(|finding| finding.code == codes::OFFERED);
    let offered: Vec<_> = offers.map(|finding| finding.message.split('`').nth(1).unwrap()).collect();
    assert_eq!(offered, ["lameduck 5s", "ready", "loop", "max_concurrent 1000"]);
}

#[test]
fn a_removal_is_offered_only_where_it_is_not_needed() {
    let input = ". {\n    kubernetes {\n        upstream\n    }\n}\n";
    let said =
        |to| Vec::from_iter(run(input, Version::new(1, 6, 7), to, false).findings.iter().map(|found| found.code));
    assert_eq!(said(Version::new(1, 6, 9)), [codes::OFFERED]);
    assert_eq!(said(Version::new(1, 7, 0)), [codes::EDITED]);
}

#[test]
fn an_imported_file_is_migrated_in_its_scope() {
    let migrated = |text, scope| {
        migrate(text, &on(Version::new(1, 8, 4)), &Options { from: Version::new(1, 3, 1), new_defaults: false, scope })
            .text
    };
    assert_eq!(migrated("log\nproxy . 192.0.2.1\n", Scope::Server), "log\nforward . 192.0.2.1\n");
    assert_eq!(migrated("ttl 5\nupstream\n", Scope::Plugin("kubernetes".to_owned())), "ttl 5\n");
}

#[test]
fn input_past_the_limits_is_refused() {
    assert!(matches!(Document::parse(&"a {\n".repeat(129), &Scope::File), Err(LimitError::Nesting { line: 129 })));
    assert!(matches!(Document::parse(&" ".repeat(MAX_BYTES + 1), &Scope::File), Err(LimitError::Size)));
    let doubling: String = (1..60).map(|n| format!("(s{n}) {{\nimport s{0}\nimport s{0}\n}}\n", n - 1)).collect();
    let bomb = format!("(s0) {{\nlog {}\n}}\n{doubling}. {{\nimport s59\n}}\n", "x".repeat(4000));
    assert!(run(&bomb, Version::new(1, 6, 7), Version::new(1, 8, 4), false).stopped());
}

/// Plugins that some rule touches, with `|` for each line break.
const PLUGINS: &[&str] = &[
    "errors",
    "health",
    "ready",
    "loop",
    "bufsize",
    "loadbalance",
    "import shared",
    "cache 30 {|disable success a.example|prefetch 5|}",
    "kubernetes cluster.local {|upstream|pods insecure|resyncperiod 5m|}",
    "kubernetes cluster.local {|transfer to 192.0.2.9|}",
    "kubernetes { upstream }",
    "proxy . 192.0.2.1",
    "proxy a.example 192.0.2.2 {|policy first|spray|}",
    "proxy b.a.example 192.0.2.3 {|protocol grpc insecure|}",
    "forward . 192.0.2.1 {|max_concurrent 10|}",
    "forward c.example 192.0.2.4",
    "file db.example example.org {|no_reload|transfer to *|}",
    "auto example.net {|directory /zones db(.*) {1} 45|}",
    "transfer {|to *|}",
    "header {|set ra|}",
    "k8s_external example.com",
];

/// A Corefile in someone's own layout, with a numbered comment here and there.
fn corefile() -> impl Strategy<Value = String> {
    let server = prop::sample::subsequence(PLUGINS, 0..5).prop_shuffle();
    let layout = (select(&["", "  ", "\t"][..]), select(&["\n", "\r\n"][..]), any::<[u8; 32]>(), any::<bool>());
    (prop::collection::vec(server, 1..3), layout).prop_map(|(servers, (indent, newline, dice, final_newline))| {
        let mut lines = vec!["(shared) {", "log", "}"];
        for (plugins, key) in servers.iter().zip([". {", ".:54 {"]) {
            lines.extend([key].into_iter().chain(plugins.iter().flat_map(|plugin| plugin.split('|'))).chain(["}"]));
        }
        let decorated = lines.iter().zip(dice.iter().cycle()).enumerate().map(|(number, (line, die))| match die % 6 {
            0 => format!("{indent}{line} # after {number}"),
            1 => format!("{indent}# above {number} {{{newline}{indent}{line}"),
            2 => format!("{newline}{indent}{line}  "),
            _ => format!("{indent}{line}"),
        });
        decorated.collect::<Vec<_>>().join(newline) + if final_newline { newline } else { "" }
    })
}

fn any_text() -> impl Strategy<Value = String> {
    let pieces = &[
        "{",
        "}",
        "\"",
        "\\",
        "#",
        "\n",
        "\r",
        " ",
        "\u{a0}",
        "\u{feff}",
        ",",
        "(a)",
        "import",
        "a",
        "{$X}",
        "é",
        "proxy . ",
        "transfer to ",
        "kubernetes",
        "upstream",
    ];
    prop::collection::vec(select(&pieces[..]), 0..60).prop_map(|pieces| pieces.concat())
}

fn comments(text: &str) -> Vec<&str> {
    let mut comments: Vec<_> = text.lines().filter_map(|line| Some(line[line.find('#')?..].trim_end())).collect();
    comments.sort_unstable();
    comments
}

/// The tokens that the tree leads to, each with what stands before it.
fn printed(document: &Document, block: &Block) -> String {
    let token = |index| [document.trivia_before(index), document.spelling(index)].concat();
    let entries = block.entries.iter().flat_map(|entry| {
        entry.words.clone().map(token).chain(entry.block.iter().map(|inner| printed(document, inner)))
    });
    block.open.map(token).into_iter().chain(entries).chain(block.close.map(token)).collect()
}

fn release() -> impl Strategy<Value = Version> {
    select(Knowledge::builtin().releases())
}

/// Whatever is imported is this text.
struct OneFile(String);

impl Environment for OneFile {
    fn import(&self, pattern: &str) -> Imported {
        Imported::Files(vec![(pattern.to_owned(), self.0.clone())])
    }

    fn variable(&self, _name: &str) -> Option<String> {
        None
    }
}

const ZONES: &[&str] = &[".", "a.", "b.", "c.a.", "c.b.", "d.c.b."];

/// The upstream of each of `ZONES` in a Corefile of one block: its first `forward`, else its longest `proxy`.
fn upstreams(text: &str, context: &Context) -> Vec<Option<String>> {
    let plugins = outline(text, context).servers.remove(0).plugins;
    let upstream_of = |name: &&str| {
        let matching = || plugins.iter().filter(|plugin| name.ends_with(&plugin.args[0]));
        let longest = || matching().rev().max_by_key(|plugin| plugin.args[0].len());
        matching().find(|plugin| plugin.name == "forward").or_else(longest).map(|plugin| plugin.args[1].clone())
    };
    ZONES.iter().map(upstream_of).collect()
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(53), failure_persistence: None, ..Config::default() })]

    #[test]
    fn printing_what_was_parsed_gives_the_same_bytes(text in prop_oneof![any_text(), corefile(), any::<String>()], is_fragment: bool) {
        let scope = if is_fragment { Scope::Server } else { Scope::File };
        let document = Document::parse(&text, &scope).unwrap();
        prop_assert_eq!(printed(&document, &document.root) + document.trivia_before(document.tokens.len()), text);
    }

    #[test]
    fn migration_keeps_every_comment(text in corefile(), from in release(), to in release(), new_defaults: bool) {
        let migration = run(&text, from, to, new_defaults);
        prop_assert_eq!(comments(&migration.text), comments(&text));
        prop_assert_eq!(migration.text != text, migration.findings.iter().any(|finding| finding.code == codes::EDITED));
    }

    #[test]
    fn what_loaded_still_loads_and_a_second_run_changes_nothing(text in corefile(), from in release(), to in release(), new_defaults: bool) {
        let migration = run(&text, from, to, new_defaults);
        if check(&text, &on(from)).loads() && !migration.stopped() {
            prop_assert!(check(&migration.text, &on(to)).loads(), "{}", migration.text);
            prop_assert_eq!(run(&migration.text, from, to, new_defaults).text, migration.text);
        }
    }

    #[test]
    fn every_name_keeps_its_upstream(zones in prop::collection::vec(select(ZONES), 2..5), forward in 0..10usize, imported in 0..10usize) {
        let line = |(index, zone)| format!("{} {zone} 192.0.2.{index}\n", if index == forward { "forward" } else { "proxy" });
        let mut lines: Vec<_> = zones.iter().enumerate().map(line).collect();
        let part = lines.get_mut(imported).map(|line| std::mem::replace(line, "import part\n".to_owned()));
        let (text, part) = (format!(". {{\n{}}}\n", lines.concat()), OneFile(part.unwrap_or_default()));
        let [from, to] = [3, 12].map(|minor| Context { environment: &part, ..on(Version::new(1, minor, 1)) });
        let (migration, edits) = migrate_with_imports(&text, &to, from.version, false);
        prop_assert!(!migration.stopped() || !part.0.is_empty(), "lines of one file can always be put in order");
        if !migration.stopped() {
            prop_assert_eq!(FileEdit::suppose(&edits, &to, |to| upstreams(&migration.text, to)), upstreams(&text, &from));
        }
    }

    #[test]
    fn no_text_makes_it_panic(text in any_text(), from in release(), to in release()) {
        let migration = run(&text, from, to, true);
        prop_assert!(!migration.stopped() || migration.text == text);
    }
}
