//! cert-manager and providers: on real API servers, from files, and from remote repositories.

mod cert_manager;
mod checks;
mod failures;
mod injected;
mod losses;
mod providers;
mod remote;
mod schemas;
mod settings;
mod variables;

use std::process::Command;

use kcp_tests::management::{Management, releases::Releases};
use kcp_tests::{Run, tools};
use serde_json::Value;

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The codes of a plan's findings of one severity.
fn codes<'a>(plan: &'a Value, severity: &str) -> Vec<&'a str> {
    let findings = items(&plan["findings"]).iter().filter(|finding| finding["severity"] == severity);
    findings.map(|finding| finding["code"].as_str().unwrap()).collect()
}

/// Each step as `ACTION KIND NAME`.
fn steps(plan: &Value) -> Vec<String> {
    let words = |step: &Value| {
        [&step["action"], &step["object"]["kind"], &step["object"]["name"]].map(|word| word.as_str().unwrap()).join(" ")
    };
    items(&plan["steps"]).iter().map(words).collect()
}

#[track_caller]
fn assert_in_order(plan: &Value, expected: &[&str]) {
    let all = steps(plan);
    let mut rest = all.iter();
    for step in expected {
        assert!(rest.any(|found| found == step), "`{step}` is missing or out of order in {all:#?}");
    }
}

#[track_caller]
fn assert_writes_nothing(site: &Management, apply: &str) {
    let plan = &site.run(&format!("{apply} --yes -o json")).success().json()["plans"][0];
    assert_eq!((&plan["result"], steps(plan)), (&Value::from("unchanged"), Vec::new()), "{plan:#}");
}

/// Asserts that each object exists with its labels, annotations and images.
#[track_caller]
fn assert_installed(site: &Management, objects: &[Value]) {
    for object in objects {
        let path = site.cluster.path_of(object);
        let live = site.cluster.get(&path);
        for part in ["labels", "annotations"] {
            for (key, value) in object["metadata"][part].as_object().into_iter().flatten() {
                assert_eq!(live["metadata"][part][key], *value, "{path}: {key}");
            }
        }
        for field in
            ["/spec/template/spec/containers/0/image", "/spec/template/metadata/labels", "/spec/versions/0/name"]
        {
            assert_eq!(live.pointer(field), object.pointer(field), "{path}: {field}");
        }
    }
}

/// A `-plan` command with no cluster, for which `objects` are all that there is.
fn offline(releases: &Releases, words: &str, objects: &[Value]) -> Command {
    let other = serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}});
    let file = releases.config().with_file_name("cluster.json");
    std::fs::write(&file, objects.iter().chain([&other]).map(Value::to_string).collect::<String>()).unwrap();
    let mut command = tools::isolated(tools::plugin());
    releases.aim(command.args(words.split_whitespace()).arg("-f").arg(file));
    command
}

#[track_caller]
fn plan_of(command: &mut Command) -> Value {
    command.args(["-o", "json"]).run().json()["plans"][0].take()
}

fn find<'a>(objects: &'a mut [Value], kind: &str) -> &'a mut Value {
    objects.iter_mut().find(|object| object["kind"] == kind).unwrap()
}
