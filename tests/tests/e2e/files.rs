//! Manifests are read as kubectl reads them, and written so that kubectl reads them.

use kcp_shared::yaml;
use kcp_tests::{Output, Run, tools};
use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};

use crate::corefile::{Folder, example_cluster};

const HEADER: &str = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: a, labels: {read: by-kubectl}}\n";

/// The real kubectl's reading of a manifest whose objects have that label.
fn read_by_kubectl(text: &str) -> Vec<Value> {
    let words = ["label", "--local", "--overwrite", "-f", "-", "read=by-kubectl", "-o", "json"];
    let printed = tools::isolated(tools::kubectl()).args(words).run_with_input(text).success().stdout;
    serde_json::Deserializer::from_str(&printed).into_iter().map(Result::unwrap).collect()
}

fn plan(manifest: &str, flags: &str) -> Output {
    Folder::with(&[("dns.yaml", manifest)]).command(&format!("coredns-plan -f dns.yaml {flags}")).run()
}

#[test]
fn yaml_means_what_it_means_to_kubectl() {
    let as_json = json!(yaml::objects(HEADER).unwrap()[0]);
    let bodies = [
        "a: &a {p: 1, q: 2}\nafter: {q: 3, <<: *a}\nbefore: {<<: *a, q: 3}",
        "a: &a {p: 1}\nb: &b {p: 2, q: 2}\nlist: {<<: [*a, *b]}\ntwice: {<<: *b, <<: *a}\nnested: {<<: {<<: *a, r: 1}}",
        "key: first\nother: 1\nkey: last",
        "commit: 12e4567\nmore: [-1e999, inf, é, 9e999]",
        "values: [1_000, 0o17, 017, 0x1F, 0b11, 1e3, 1., .5, +1, 1:30, 2001-01-01, y, N, On, ~, Null, 1.10, =]",
        "keys: {1: a, on: b, 1.5: c, 010: d, 'off': e}",
        "tagged: [!!str 1, !custom text, !!binary aGk=]",
        "empty:\nlist:\n-\n- a",
    ];
    let streams = [
        format!("{as_json}\n---\n{as_json}\n---\n{HEADER}"),
        format!("{HEADER}---\n\u{feff}{HEADER}"),
        "{\"apiVersion\": example.com/v1, kind: Sample, metadata: {name: a, labels: {read: by-kubectl}}}".to_owned(),
    ];
    for text in bodies.map(|body| format!("{HEADER}{body}\n")).iter().chain(&streams) {
        assert_eq!(yaml::objects(text).unwrap(), read_by_kubectl(text), "{text}");
    }
}

#[test]
fn kubectl_reads_back_any_text_that_we_write() {
    let pieces = "\t|\n|\n| |  |\r|a|b c|#|: |-|- |'|\"|\\|---|...|~|null|y|on|No|1|0|.|e|_|x|o|:|+|=|<<|*|&|!|%|{|[|,|é|\u{85}|\u{a0}|\u{2028}|\u{feff}|\u{1}|\u{7f}|😀|2001-01-01|.inf|.NaN";
    let texts = prop::collection::vec(prop::sample::select(Vec::from_iter(pieces.split('|'))), 0..6);
    let mut runner = TestRunner::deterministic();
    let mut object = yaml::objects(HEADER).unwrap().remove(0);
    let texts: Vec<_> = (0..4000).map(|_| texts.new_tree(&mut runner).unwrap().current().concat()).collect();
    object["samples"] = texts.iter().map(|text| json!({"value": text, "list": [text], "map": {text: 1}})).collect();
    let written = yaml::to_string(&object);
    for read in [read_by_kubectl(&written), yaml::objects(&written).unwrap()] {
        for (read, sample) in read[0]["samples"].as_array().unwrap().iter().zip(object["samples"].as_array().unwrap()) {
            assert_eq!(read, sample);
        }
    }

    let with_tabs =
        example_cluster().replace("  Corefile: |", "  stub.override: \"\\tlog\\n\\tcache 10\\n\"\n  Corefile: |");
    let manifests = read_by_kubectl(&plan(&with_tabs, "-o manifests").success().stdout);
    assert!(manifests.iter().any(|object| object["data"]["stub.override"] == "\tlog\n\tcache 10\n"));
}

#[test]
fn null_is_an_empty_value() {
    let (clean, expected) = (example_cluster(), plan(&example_cluster(), "").success().says("-         upstream"));
    for (place, with_null) in [
        ("  Corefile: |", "  extra.server:\n  Corefile: |"),
        ("  labels: {k8s-app: kube-dns}\nspec", "  labels: {k8s-app: kube-dns, v: }\n  annotations: {a: ~}\nspec"),
        ("\nmetadata:\n", "\nmetadata:\n  generation:\n  creationTimestamp: null\n"),
        ("apiGroups: [\"\"]", "apiGroups: [null]"),
        ("          args:", "          env: [{name: EMPTY, value: }]\n          args:"),
    ] {
        assert!(clean.contains(place), "{place}");
        assert_eq!(plan(&clean.replace(place, with_null), "").success().stdout, expected.stdout, "{with_null}");
    }
}

#[test]
fn an_upgrade_whose_corefile_cannot_be_seen_is_not_ready() {
    let without_config_map = example_cluster().split_once("---\n").unwrap().1.to_owned();
    let unreadable = example_cluster().replace("  Corefile: |", "  replicas: 3\n  Corefile: |");
    for manifest in [without_config_map, unreadable] {
        let verdict = plan(&manifest, "-o json").exits(1).json()["plans"][0].take();
        assert_eq!((&verdict["status"], &verdict["steps"]), (&json!("unknown"), &json!([])));
        assert_eq!(plan(&manifest, "-o manifests").exits(1).stdout, "");
        plan(&manifest, "--force").success().says("coredns-not-checked").says("coredns-apply --force");
    }
}

#[test]
fn a_chart_or_a_pipe_in_a_folder_is_named_once_and_can_be_left_out() {
    let template = "metadata:\n  name: {{ .Values.name }}\n{{- if .Values.x }}\n";
    let folder = Folder::with(&[
        ("repo/dns.yaml", &example_cluster()),
        ("repo/chart/Chart.yaml", "name: app\n"),
        ("repo/chart/templates/a.yaml", template),
        ("repo/chart/templates/deep/b.yaml", template),
    ]);
    let run = |line: String| folder.command(&line).run();
    for command in ["coredns-plan -f repo", "corefile-check ./repo"] {
        let refused = run(command.to_owned()).exits(2).says("repo/chart/templates holds the unrendered templates");
        assert_eq!(refused.says("--exclude").stderr.matches("error:").count(), 1);
        for pattern in ["templates", "repo/chart/", "./repo/*/templates", "[ab].yaml"] {
            run(format!("{command} --exclude {pattern}")).success();
        }
    }

    folder.shell("mkfifo repo/pipe.yaml").success();
    for command in ["coredns-plan -f repo --exclude chart", "corefile-check repo --exclude chart"] {
        run(command.to_owned()).exits(2).says("repo/pipe.yaml is not a regular file");
        run(format!("{command} --exclude pipe.*")).success();
    }
    folder.shell("cat repo/dns.yaml >repo/pipe.yaml & kcp coredns-plan -f repo/pipe.yaml").success();
}

#[test]
fn a_file_that_cannot_be_read_has_a_plan_of_its_own() {
    let folder = Folder::with(&[("good.yaml", &example_cluster()), ("bad.yaml", "a: [")]);
    let plans = folder.check("good.yaml bad.yaml gone.yaml -o json").exits(2).json()["plans"].take();
    let verdicts: Vec<_> = plans.as_array().unwrap().iter().map(|it| [&it["facts"]["file"], &it["status"]]).collect();
    assert_eq!(verdicts, [["good.yaml", "up-to-date"], ["bad.yaml", "unknown"], ["gone.yaml", "unknown"]]);
    folder.check("bad.yaml -o github").exits(2).says("::error file=bad.yaml,title=corefile-unreadable::");
}

#[test]
fn output_that_is_lost_is_a_failure() {
    let folder = Folder::with(&[("dns.yaml", &example_cluster())]);
    for command in ["coredns-plan -f dns.yaml", "corefile-check dns.yaml", "upgrade-plan -f dns.yaml", "explain"] {
        folder.shell(&format!("kcp {command} >/dev/full")).exits(2).says("cannot write the output");
    }
}

#[test]
fn limits_are_stated_in_the_users_terms() {
    let nested = |open: &str, close: &str| format!("{}1{}", open.repeat(300), close.repeat(300));
    let blocks: String = (0..200).map(|depth| format!("{:depth$}a:\n", "")).collect();
    for text in [format!("a: {}", nested("[", "]")), nested("{\"a\":", "}"), blocks] {
        plan(&text, "").exits(2).says("nested deeper than the limit of 128 levels");
    }

    // Each file alone is within the limit.
    let aliases = format!("{HEADER}a: &a [{}]\nb: [{}]\n", "x,".repeat(600), "*a,".repeat(600));
    let folder = Folder::with(&[("dns/dns.yaml", &example_cluster()), ("dns/1.yaml", &aliases)]);
    for command in ["coredns-plan -f dns", "corefile-check dns"] {
        folder.command(command).run().success();
    }
    (2..=10).for_each(|number| folder.write(&format!("dns/{number}.yaml"), &aliases));
    for command in ["coredns-plan -f dns", "corefile-check dns"] {
        folder.command(command).run().exits(2).says("YAML aliases take the input past the limit");
    }
}

#[test]
fn carets_stand_under_wide_characters() {
    let folder = Folder::with(&[("Corefile", ". {\n  forward 例え.example 例え\n}\n")]);
    let expected = format!("forward 例え.example 例え\n     | {}^^^^\n", " ".repeat("  forward xxxx.example ".len()));
    folder.check("Corefile").exits(1).says(&expected);
}

#[test]
fn a_linked_folder_is_read_once() {
    let folder = Folder::with(&[("dns/a/Corefile", ". {\n errors\n}\n"), ("elsewhere/Corefile", ". {\n erors\n}\n")]);
    for (target, link) in [("../elsewhere", "dns/linked"), ("..", "dns/a/circle")] {
        std::os::unix::fs::symlink(target, folder.path(link)).unwrap();
    }
    let checked = folder.command("corefile-check dns").run().exits(1).says("dns/linked/Corefile will not run");
    assert_eq!(checked.stdout.matches("loads on").count(), 1, "{checked}");
}

#[test]
fn content_that_stands_in_place_of_a_path_is_not_repeated() {
    for (flag, value) in [("--kubeconfig", "users:\n- user: {token: hunter2}"), ("--config", "me:hunter2@host/c.yaml")]
    {
        let output = Folder::with(&[]).command("providers-plan").args([flag, value]).run().exits(2);
        assert!(!output.to_string().split_once("--- stdout").unwrap().1.contains("hunter2"), "{output}");
    }
}
