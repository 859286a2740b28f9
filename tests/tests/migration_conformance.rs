//! Holds our migration, with the new defaults on, against what upstream's library gave.

use kcp_shared::corefile::{
    Scope,
    check::{Context, check},
    knowledge::Knowledge,
    lexer::same_words,
    migrate::{Options, migrate},
};
use serde_json::Value;

/// The records on which we differ from upstream on purpose, and why. A record is matched by the end
/// of its id, or by its start where that stops at a `-`.
const DIFFERENCES: &[(&str, &[&str])] = &[];

fn reason_for(id: &str) -> Option<&'static str> {
    let names = |name: &&str| {
        id.strip_prefix("mig-").is_some_and(|id| id == *name || name.ends_with('-') && id.starts_with(name))
    };
    DIFFERENCES.iter().find(|(_, ids)| ids.iter().any(names)).map(|(reason, _)| *reason)
}

#[test]
fn every_record_gives_upstreams_tokens_or_differs_for_a_stated_reason() {
    let Some(path) = kcp_tests::shared_path("data/corefile/migrations.jsonl") else { return };
    let (mut same, mut different, mut surprises) = (0, 0, Vec::new());
    let extra_plugins = ["myplugin".to_owned()];
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let record: Value = serde_json::from_str(line).unwrap();
        let text = |key: &str| record[key].as_str().unwrap();
        let target = Context {
            extra_plugins: &extra_plugins,
            ..Context::new(Knowledge::builtin(), text("to").parse().unwrap())
        };
        let options = Options { from: text("from").parse().unwrap(), new_defaults: true, scope: Scope::File };
        let ours = migrate(text("corefile"), &target, &options);
        let is_same =
            !ours.stopped() && record["upstream_output"].as_str().is_some_and(|theirs| same_words(theirs, &ours.text));
        *if is_same { &mut same } else { &mut different } += 1;
        if is_same == reason_for(text("id")).is_some() {
            let stop = ours.findings.iter().find(|finding| finding.is_error()).map(|finding| &finding.message);
            surprises.push(format!(
                "{} (same: {is_same}) {stop:?} {}\nOURS {:?}\nUP   {}",
                text("id"),
                record["fault"],
                ours.text,
                record["upstream_output"]
            ));
        }
        // Whatever upstream did, what loaded before either loads after or is refused.
        if check(text("corefile"), &Context { version: options.from, ..target }).loads() {
            assert!(ours.stopped() || check(&ours.text, &target).loads(), "{}", text("id"));
        }
    }
    println!("{same} records give upstream's tokens, and {different} differ for a stated reason");
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
    assert!(same > different);
}
