//! What must hold for any text at all.

use kcp_shared::{
    corefile::{Build, Context, Environment, Imported, Knowledge, check::check, outline},
    version::Version,
};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

/// Every import finds the Corefile's second half, and every variable is a brace or empty.
struct Echo<'a>(&'a str);

impl Environment for Echo<'_> {
    fn import(&self, pattern: &str) -> Imported {
        Imported::Files(vec![(pattern.into(), self.0[self.0.floor_char_boundary(self.0.len() / 2)..].into())])
    }

    fn variable(&self, name: &str) -> Option<String> {
        [("A", "{"), ("B", "")].iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into())
    }
}

/// A server block of words from the data, so that most runs get past the parser.
fn corefile() -> impl Strategy<Value = String> {
    let data = include_str!("../data/coredns/plugins.txt");
    let sections: Vec<&str> = data.split("\nplugin ").skip(1).collect();
    let use_of_plugin = prop::sample::select(sections).prop_flat_map(|section| {
        let words: Vec<&str> =
            section.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|w| !w.is_empty()).collect();
        let values =
            vec!["5s", "1", ".", "192.0.2.1", "::/0", "(", "\"\"", "\"", "é", "{$A}", "{$B}", "{$C}", "import", "#"];
        let name = words[0];
        let word = prop_oneof![
            4 => prop::sample::select(words),
            2 => prop::sample::select(values),
            4 => prop::sample::select(vec!["\n", "\n", "{\n", "\n}\n", "{", "}"]),
        ];
        prop::collection::vec(word, 0..12).prop_map(move |words| format!("{name} {}\n", words.join(" ")))
    });
    prop::collection::vec(use_of_plugin, 1..4).prop_map(|uses| format!(". {{\n{}}}\n", uses.concat()))
}

fn release() -> impl Strategy<Value = Version> {
    prop::sample::select(Knowledge::builtin().releases())
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_finding_is_one_line_and_has_a_place(text in corefile(), version in release()) {
        let echo = Echo(&text);
        let context = Context { environment: &echo, ..Context::new(Knowledge::builtin(), version) };
        for finding in check(&text, &context).findings {
            prop_assert!(!finding.message.contains('\n') && !finding.fix.unwrap_or_default().to_string().contains('\n'));
            let (location, excerpt) = (finding.location.unwrap(), finding.excerpt.unwrap());
            prop_assert!(location.line as usize <= text.lines().count());
            prop_assert!(excerpt.underline.start <= excerpt.text.chars().count());
        }
        prop_assert!(outline(&text, &context).servers.iter().all(|server| !server.keys.is_empty()));
    }

    #[test]
    fn windows_line_ends_and_a_byte_order_mark_change_nothing(text in corefile(), version in release()) {
        let (text, context) = (text.replace('"', ""), Context::new(Knowledge::builtin(), version));
        let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        prop_assert_eq!(check(&saved, &context), check(&text, &context));
    }

    #[test]
    fn a_custom_build_never_has_more_errors(text in corefile(), version in release()) {
        let upstream = Context::new(Knowledge::builtin(), version);
        let errors = |context| check(&text, &context).findings.iter().filter(|finding| finding.is_error()).count();
        let custom = Context { build: Build::Custom, ..upstream };
        prop_assert!(errors(custom) <= errors(upstream));
    }
}
