//! The Cluster API commands against a management cluster, under our small CRDs and the real ones.

mod files;
mod rollout;

use kcp_tests::{
    Cluster, Kubernetes, Output,
    cluster_api::{install, install_small_crds, real_crds},
};
use serde_json::Value;

/// Runs a command line that needs no quoting.
fn kcp(cluster: &Cluster, line: &str) -> Output {
    cluster.kcp(&Vec::from_iter(line.split_whitespace()))
}

fn plan_of(output: &Output) -> Value {
    output.json()["plans"][0].take()
}

fn with_code<'a>(plan: &'a Value, code: &str) -> Vec<&'a Value> {
    plan["findings"].as_array().unwrap().iter().filter(|finding| finding["code"] == code).collect()
}

#[test]
fn under_small_crds() {
    let management = Cluster::empty(Kubernetes::V1_34);
    install_small_crds(&management, "v1beta2");
    rollout::plans_edits(&management, "v1.12.2");
    rollout::reads_a_fleet_by_lists(&management);
    rollout::says_unknown_without_rights(&management);
}

#[test]
fn under_the_crds_of_v1_10() {
    let Some(crds) = real_crds("v1.10") else { return };
    let management = Cluster::empty(Kubernetes::V1_34);
    install(&management, crds);
    rollout::plans_edits(&management, "v1.10.10");
    rollout::reports_a_refusal(&management, "v1.10.10");
}

#[test]
fn under_the_crds_of_v1_14() {
    let Some(crds) = real_crds("v1.14") else { return };
    let management = Cluster::empty(Kubernetes::V1_34);
    install(&management, crds);
    rollout::plans_edits(&management, "v1.14.0");
    rollout::reports_a_refusal(&management, "v1.14.0");
}
