//! Holds our migration, with the new defaults on, against what upstream's library gave.

use kcp_shared::corefile::{
    Context, Knowledge, Scope,
    check::check,
    lexer::same_words,
    migrate::{Options, migrate},
};
use serde_json::Value;

/// The records on which we differ from upstream on purpose, and why. A name that ends in `-` stands
/// for every id that starts with it.
const DIFFERENCES: &[(&str, &[&str])] = &[
    (
        "upstream panics or refuses, and the input is valid",
        &[
            "probe-kubernetes-no-zone",
            "probe-leading-brace",
            "probe-forward-own-zone",
            "probe-snippet-stub",
            "probe-newest-release",
        ],
    ),
    (
        "upstream loses braces, quotes or nested blocks",
        &["probe-snippet-empty", "probe-empty-", "probe-quoted-", "probe-third-level-block-external"],
    ),
    (
        "upstream adds or moves braces in a file that needs no edit",
        &["probe-one-line-", "probe-unclosed-block", "doc-forward-27ccdf6e-"],
    ),
    ("upstream does not look into the file's form", &["probe-braceless-proxy", "probe-snippet-of-options"]),
    (
        "every stub domain moves, with the plugins that applied to it",
        &[
            "test-352",
            "probe-two-stubs-",
            "probe-default-then-two-stubs",
            "probe-three-stubs",
            "probe-stub-loses-siblings",
        ],
    ),
    (
        "the options of `proxy` keep their meaning",
        &["test-61", "probe-least-conn", "probe-policy-first", "probe-protocol-", "probe-proxy-max-fails"],
    ),
    ("every zone can still be transferred", &["test-542", "probe-transfer-first-zone"]),
    (
        "a new default goes into the server block, since another block may import the snippet and have it already",
        &["probe-snippet-gets-ready", "probe-snippet-loop"],
    ),
    (
        "upstream keeps what the target has removed",
        &[
            "probe-file-transfer",
            "probe-federation",
            "probe-no-reload",
            "probe-secondary-upstream",
            "probe-header-set",
            "probe-k8s-external-alone",
            "doc-auto-049269a6-",
            "doc-auto-0944ef8c-",
            "doc-auto-c1dbf9a5-",
            "doc-file-5dafd846-",
            "doc-file-32384530-",
            "doc-secondary-1977dc4a-",
            "doc-header-44a279af-",
            "doc-header-51d25a20-",
        ],
    ),
    (
        "upstream keeps what the older target lacks",
        &["probe-down-max-concurrent", "probe-down-transfer", "probe-down-cache-disable"],
    ),
    ("upstream removes what the older target has", &["probe-down-ready-at-target"]),
];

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
