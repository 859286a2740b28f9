//! `corefile-check --base`, and the real webhook as the judge of its advice.

use kcp_shared::yaml;
use kcp_tests::{Cluster, Kubernetes, Webhook, http::Response, paths};
use serde_json::json;

use super::*;

const ANNOTATION: &str = "kubectl-kcp/override";

fn predict(folder: &Folder, objects: &[Value]) -> Output {
    folder.write("new.json", json!(objects).to_string());
    folder.check("--base commits/base.yaml new.json -o json")
}

fn verdict(output: &Output) -> Value {
    plans(output).into_iter().find(|plan| plan["subject"] == "commit").unwrap()
}

fn is_meant(reference: &Value, object: &Value) -> bool {
    reference["kind"] == object["kind"] && reference["name"] == object["metadata"]["name"]
}

fn with_tokens(mut objects: Vec<Value>, verdict: &Value) -> Vec<Value> {
    for needed in verdict["facts"]["overrides"].as_array().into_iter().flatten() {
        let object = objects.iter_mut().find(|object| is_meant(&needed["object"], object)).unwrap();
        object["metadata"]["annotations"][ANNOTATION] = needed["value"].clone();
    }
    objects
}

fn send(cluster: &Cluster, object: &Value, options: &str) -> Response {
    let path = format!("{}?fieldManager=kcp-tests&force=true{options}", cluster.path_of(object));
    cluster.request("PATCH", &path, "application/apply-patch+yaml", Some(object))
}

/// Makes the cluster hold the base and nothing else. A creation is never denied.
fn reset(cluster: &Cluster) {
    let custom = format!("{}-custom", paths::COREDNS_CONFIG_MAP);
    for path in [paths::COREDNS_DEPLOYMENT, paths::COREDNS_CONFIG_MAP, &custom] {
        if cluster.try_get(path).is_some() {
            cluster.delete(path);
        }
    }
    yaml::objects(&example("commits/base.yaml")).unwrap().iter().for_each(|object| drop(cluster.apply(object)));
}

/// The examples, and commits that need a token on the Deployment, or two on one object.
fn commits() -> Vec<(&'static str, String, bool)> {
    let of_file = |name: &'static str, is_stopped| (name, example(&format!("commits/{name}.yaml")), is_stopped);
    let optional = example("commits/add-custom-glob.yaml");
    let two_states = example("commits/move-health-port.yaml").replace("v1.12.1", "v1.12.0");
    vec![
        of_file("add-custom-configmap", true),
        of_file("add-custom-glob", false),
        of_file("move-health-port", true),
        of_file("upgrade-and-new-option", true),
        ("a downgrade that adds a ConfigMap", optional.replace("v1.12.1", "v1.12.0"), true),
        ("a downgrade that moves a port", two_states, true),
    ]
}

#[test]
fn each_commit_gets_in_by_following_the_advice() {
    let Some(folder) = repository() else { return };
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let _webhook = Webhook::register(&cluster, &[]);
    let (mut most_tokens, mut orders) = (0, 0);
    for (name, text, is_stopped) in commits() {
        let objects = yaml::objects(&text).unwrap();
        let advice = verdict(&predict(&folder, &objects).exits(is_stopped.into()));
        reset(&cluster);
        let is_denied = objects.iter().any(|object| send(&cluster, object, "&dryRun=All").status == 403);
        assert_eq!(is_denied, is_stopped, "{name}");

        if let Some(order) = advice["facts"]["order"].as_array() {
            for next in order {
                send(&cluster, objects.iter().find(|object| is_meant(next, object)).unwrap(), "").success();
            }
            orders += 1;
        }

        let mut marked = with_tokens(objects, &advice);
        predict(&folder, &marked).success();
        let tokens = marked.iter().filter_map(|object| object["metadata"]["annotations"][ANNOTATION].as_str());
        most_tokens = tokens.map(|tokens| tokens.split(',').count()).fold(most_tokens, usize::max);
        for _either_order_of_config_maps in 0..2 {
            reset(&cluster);
            for options in ["&dryRun=All", ""] {
                for object in &marked {
                    let response = send(&cluster, object, options);
                    assert!(response.is_success(), "{name}{options}: {}", response.text);
                }
            }
            marked.split_last_mut().unwrap().1.reverse();
        }
    }
    assert_eq!((most_tokens, orders), (2, 3));

    // Only a dry run is excused, and only for the missing ConfigMap.
    reset(&cluster);
    let mut deployment = yaml::objects(&example("commits/add-custom-glob.yaml")).unwrap().pop().unwrap();
    let file = cluster.write_file("deployment.json", deployment.to_string());
    let apply = ["apply", "--server-side", "--force-conflicts", "--dry-run=server", "-f", file.to_str().unwrap()];
    cluster.kubectl(&apply).success().says("Warning: [coredns-not-created-yet]");
    assert_eq!(send(&cluster, &deployment, "").status, 403);
    deployment["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]["httpGet"]["port"] = 1.into();
    assert_eq!(send(&cluster, &deployment, "&dryRun=All").status, 403);
}

#[test]
fn a_commit_that_ends_faulty_fails_and_gets_no_token() {
    let Some(folder) = repository() else { return };
    folder.write("map.yaml", example("commits/move-health-port.yaml").split_once("---\n").unwrap().0);
    for file in ["typo.yaml", "no-v.yaml", "unreleased.yaml", "map.yaml"] {
        let output = folder.check(&format!("--base commits/base.yaml {file} -o json")).exits(1).says("commit-faulty");
        assert!(!output.stdout.contains(ANNOTATION), "{output}");
    }
}

#[test]
fn a_fault_that_was_there_before_is_a_warning() {
    let Some(folder) = repository() else { return };
    let typo = example("typo.yaml");
    folder.write("kept.yaml", typo.replace("    errors", "    log\\n    errors"));
    folder.check("--base typo.yaml kept.yaml").success().says("warning[corefile-unknown-plugin]").says("no new fault");
    folder.check("--base typo.yaml kept.yaml --strict").exits(1);
    folder.write("worse.yaml", typo.replace("    errors", "    lgo"));
    assert_eq!(errors(&folder.check("--base typo.yaml worse.yaml -o json")).len(), 2);
    folder.check("--base no-v.yaml no-v.yaml").success().says("warning[coredns-tag-prefix]");

    folder.write("old", ". {\n forwrd . 192.0.2.1\n}\n");
    folder.write("new", ". {\n log\n forwrd . 192.0.2.1\n}\n");
    folder.write("newer", ". {\n lgo\n forwrd . 192.0.2.1\n}\n");
    assert_eq!(statuses(&folder.check("--base old new -o json").success()), ["up-to-date"]);
    assert_eq!(errors(&folder.check("--base old newer -o json")), ["corefile-unknown-plugin newer:2:2"]);
}

#[test]
fn each_overlay_is_compared_with_its_own_past() {
    let Some((old, folder)) = repository().zip(repository()) else { return };
    let check = || folder.command("corefile-check kustomize -o json --base").arg(old.path("kustomize")).run();
    folder.write("kustomize/base/Corefile", example("kustomize/base/Corefile").replace("errors", "errors\n    log"));
    let names = Vec::from_iter(plans(&check().success()).iter().map(|plan| plan["facts"]["order"][1]["name"].clone()));
    assert_eq!(json!(names), json!([null, null, null, "coredns"]), "only stage changes, by way of a new hash");
    // What prod is forgiven, stage is not.
    folder.write("kustomize/base/Corefile", example("kustomize/prod/Corefile"));
    assert_eq!(statuses(&check().exits(1)), ["up-to-date", "blocked", "up-to-date", "blocked"]);
}

#[test]
fn a_base_that_cannot_be_used_is_named() {
    let Some(folder) = repository() else { return };
    folder.check("--base gone commits/base.yaml").exits(2).says("cannot read gone");
    folder.check("--base commits/base.yaml").exits(2).says("--base OLD NEW");
    folder.check("--base - -").exits(2).says("both OLD and NEW");
    folder.check("--base typo.yaml --base no-v.yaml commits/base.yaml").exits(1).says("commit-not-predicted");
    folder.write("broken.yaml", "kind: [\n");
    folder.check("--base broken.yaml commits/base.yaml").success().says("in --base, broken.yaml was not checked");
}
