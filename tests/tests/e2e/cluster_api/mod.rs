//! The Cluster API commands against a management cluster, under our small CRDs and the real ones.

mod coredns;
mod files;
mod rollout;

use kcp_tests::{
    Cluster, Kubernetes, Output,
    cluster_api::{install, install_small_crds, real_crds},
};
use serde_json::Value;

use self::coredns::Pair;
use crate::coredns::site::Site as Workload;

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

    let workload = Workload::new(Kubernetes::V1_34);
    let pair = Pair::new(&management, &workload, "v1.12.2");
    pair.upgrades_and_rolls_back();
    pair.restores_the_annotation();
    pair.refuses_a_direct_apply();
    pair.blocks_before_any_write();
    pair.keeps_a_secret_from_commands_and_files();
}

#[test]
fn under_the_real_crds() {
    let Some((old, new)) = real_crds("v1.10").zip(real_crds("v1.14")) else { return };
    let workload = Workload::new(Kubernetes::V1_34);
    for (crds, release) in [(old, "v1.10.10"), (new, "v1.14.0")] {
        let management = Cluster::empty(Kubernetes::V1_34);
        install(&management, crds);
        rollout::plans_edits(&management, release);
        rollout::reports_a_refusal(&management, release);
        Pair::new(&management, &workload, release).upgrades_and_rolls_back();
    }
}
