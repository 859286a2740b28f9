//! The webhook as a process: behind real API servers, and on its own.

mod answers;
mod bounds;
mod certificate_files;
mod control_planes;
mod install;
mod judgement;
mod secrets;
mod serving;
mod surroundings;
mod writers;

use kcp_tests::{Cluster, Output, Run, http::Response, paths};
use serde_json::{Value, json};

/// Half the limit in the shipped manifests.
const MEMORY_CAP_KIB: u64 = 96 * 1024;
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const MASTER: &str = "node-role.kubernetes.io/master";

/// Runs a kubectl command line, without quoting, in `kube-system`.
fn kubectl(cluster: &Cluster, line: &str) -> Output {
    let words: Vec<_> = ["-n=kube-system"].into_iter().chain(line.split_whitespace()).collect();
    cluster.kubectl(&words)
}

fn image(tag: &str) -> String {
    format!("registry.k8s.io/coredns/coredns:{tag}")
}

fn set_image(cluster: &Cluster, tag: &str) -> Output {
    kubectl(cluster, &format!("set image deploy/coredns coredns={}", image(tag)))
}

fn pod_of(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]
}

fn running_image(cluster: &Cluster) -> Value {
    pod_of(&cluster.get(paths::COREDNS_DEPLOYMENT))["containers"][0]["image"].clone()
}

fn tolerated_keys(deployment: &Value) -> Vec<&str> {
    let tolerations = pod_of(deployment)["tolerations"].as_array().into_iter().flatten();
    tolerations.filter_map(|toleration| toleration["key"].as_str()).collect()
}

fn pod_patch(pod: Value) -> Value {
    json!({ "spec": { "template": { "spec": pod } } })
}

fn corefile(cluster: &Cluster) -> String {
    cluster.get(paths::COREDNS_CONFIG_MAP)["data"]["Corefile"].as_str().unwrap().to_owned()
}

fn write_corefile(cluster: &Cluster, text: &str) -> Response {
    cluster.try_patch(paths::COREDNS_CONFIG_MAP, "merge", &json!({ "data": { "Corefile": text } }))
}

/// A dry run, which can be repeated until the webhook's watch has caught up.
fn propose_corefile(cluster: &Cluster, text: &str) -> Response {
    let path = format!("{}?dryRun=All", paths::COREDNS_CONFIG_MAP);
    cluster.try_patch(&path, "merge", &json!({ "data": { "Corefile": text } }))
}

/// Runs the `override:` line of a denial as it was printed.
fn run_override(cluster: &Cluster, denial: &str) {
    let command = denial.lines().find_map(|line| line.strip_prefix("override: kubectl ")).expect(denial);
    cluster.kubectl_command().args(command.split(' ')).run().success();
}

#[track_caller]
fn denial(response: &Response) -> String {
    assert_eq!(response.status, 403, "{}", response.text);
    response.json()["message"].as_str().unwrap().to_owned()
}
