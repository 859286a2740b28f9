//! KCPs that a ClusterClass owns.

use kcp_shared::{plan::Status, rollout::codes};
use kcp_tests::cluster_api::Site;
use serde_json::{Value, json};

use crate::{Question, all, fates, first, merge};

pub fn with_topology(mut site: Site) -> Site {
    site.kcp["metadata"]["labels"]["topology.cluster.x-k8s.io/owned"] = "".into();
    site.cluster["spec"]["topology"] = json!({"classRef": {"name": "standard"}, "version": "v1.33.4"});
    site
}

#[test]
fn a_cluster_class_owns_its_kcp() {
    let site = with_topology(Site::usual("v1.14.0"));
    let plan = Question::about(&site).plan();
    assert_eq!(plan.status, Status::UpToDate);
    assert!(first(&plan, codes::CLUSTER_CLASS).message.starts_with("ClusterClass standard owns"));
    assert!(first(&Question::about(&site).proposing(site.manifest()).plan(), codes::CLUSTER_CLASS).fix.is_some());

    let mut pending = site.clone();
    pending.cluster["spec"]["topology"]["version"] = "v1.34.0".into();
    assert_eq!(fates(&Question::about(&pending).plan()), "???");
}

#[test]
fn a_change_through_a_cluster_class_is_known_only_if_it_is_the_version() {
    let site = with_topology(Site::usual("v1.14.0"));
    let fates_after = |topology: Value| {
        let mut cluster = site.cluster.clone();
        merge(&mut cluster["spec"]["topology"], topology);
        fates(&Question::about(&site).proposing(cluster).plan())
    };
    assert_eq!(fates_after(json!({"workers": {"machineDeployments": []}})), "kkk");
    assert_eq!(fates_after(json!({"version": "v1.34.0"})), "RRR");
    assert_eq!(fates_after(json!({"variables": [{"name": "auditAge", "value": 60}]})), "???");
    let class =
        json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "ClusterClass", "metadata": {"name": "standard"}});
    assert_eq!(fates(&Question::about(&site).proposing(class).plan()), "???");
}

#[test]
fn a_change_to_a_machine_template_is_unknown_only_under_a_class() {
    let plain = Site::usual("v1.14.0");
    let site = with_topology(plain.clone());
    let mut template = site.template.clone();
    template["metadata"]["name"] = "standard-control-plane".into();
    let mut changed = template.clone();
    changed["spec"]["template"]["spec"]["customImage"] = "other".into();
    for (site, proposed, expected) in [(&site, &changed, "???"), (&site, &template, "kkk"), (&plain, &changed, "kkk")] {
        let question = Question::about(site).with(template.clone()).proposing(site.cluster.clone());
        assert_eq!(fates(&question.proposing(proposed.clone()).plan()), expected);
    }
}

#[test]
fn a_topology_that_has_not_reached_the_kcp_counts() {
    let site = with_topology(Site::usual("v1.14.0"));
    let mut due = site.clone();
    due.cluster["spec"]["topology"]["controlPlane"] = json!({"rollout": {"after": "2025-06-01T00:00:00Z"}});
    assert_eq!(fates(&Question::about(&due).plan()), "RRR");
    assert_eq!(fates(&Question::about(&site).proposing(due.cluster).plan()), "RRR");
}

fn with_condition(mut site: Site, status: &str, reason: &str) -> Site {
    let condition = json!({"type": "TopologyReconciled", "status": status, "reason": reason, "observedGeneration": 4});
    merge(&mut site.cluster, json!({"metadata": {"generation": 4}, "status": {"conditions": [condition]}}));
    site
}

#[test]
fn an_upgrade_of_the_workers_holds_nothing_back_from_the_kcp() {
    let site = with_topology(Site::usual("v1.14.0"));
    let fates_for = |reason| fates(&Question::about(&with_condition(site.clone(), "False", reason)).plan());
    for reason in [
        "MachineDeploymentsUpgradeDeferred",
        "MachineDeploymentsCreatePending",
        "MachinePoolsUpgradePending",
        "ClusterUpgrading",
    ] {
        assert_eq!(fates_for(reason), "kkk", "{reason}");
    }
    for reason in ["ReconcilePaused", "ReconcileFailed", "ClusterClassNotReconciled", "LifecycleHookBlocking"] {
        assert_eq!(fates_for(reason), "???", "{reason}");
    }
}

#[test]
fn deferred_workers_may_hold_back_the_next_step_of_a_chained_upgrade() {
    let mut site = with_condition(with_topology(Site::usual("v1.14.0")), "False", "MachineDeploymentsUpgradeDeferred");
    site.cluster["spec"]["topology"]["version"] = "v1.35.2".into();
    site.kcp["spec"]["version"] = "v1.34.1".into();
    assert_eq!(fates(&Question::about(&site).moving_to("v1.33.4").plan()), "???");
}

#[test]
fn a_true_condition_says_nothing_of_a_later_edit_or_during_a_pause() {
    let site = with_condition(with_topology(Site::usual("v1.14.0")), "True", "ReconcileSucceeded");
    assert_eq!(fates(&Question::about(&site).plan()), "kkk");
    for patch in [
        json!({"metadata": {"generation": 5}}),
        json!({"spec": {"paused": true}}),
        json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}}),
    ] {
        let mut site = site.clone();
        merge(&mut site.cluster, patch);
        assert_eq!(fates(&Question::about(&site).plan()), "???");
    }
}

#[test]
fn a_class_that_chains_upgrades_may_skip_a_minor() {
    let site = with_topology(Site::usual("v1.14.0"));
    let mut ahead = site.clone();
    ahead.cluster["spec"]["topology"]["version"] = "v1.35.2".into();
    let proposed_under = |spec: Value| {
        let metadata = json!({"name": "standard", "namespace": "fleet"});
        let class = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "ClusterClass", "metadata": metadata, "spec": spec});
        Question::about(&site).with(class).proposing(ahead.cluster.clone()).plan()
    };
    first(&proposed_under(json!({})), codes::VERSION_SKIP);
    first(&Question::about(&ahead).under("v1.11.4").moving_to("v1.35.2").plan(), codes::VERSION_SKIP);
    for plan in [
        proposed_under(json!({"kubernetesVersions": ["v1.33.4", "v1.34.1", "v1.35.2"]})),
        proposed_under(json!({"upgrade": {"external": {"generateUpgradePlanExtension": "steps"}}})),
        Question::about(&ahead).moving_to("v1.35.2").plan(),
    ] {
        assert_eq!((plan.status, fates(&plan).as_str()), (Status::Ready, "RRR"));
        assert!(all(&plan, codes::CLUSTER_CLASS).iter().any(|finding| finding.message.contains("through each minor")));
    }
}

#[test]
fn without_its_cluster_a_kcp_is_unknown_only_under_a_class() {
    for (mut site, expected) in [(Site::usual("v1.14.0"), "kkk"), (with_topology(Site::usual("v1.14.0")), "???")] {
        site.cluster = Value::Null;
        assert_eq!(fates(&Question::about(&site).plan()), expected);
    }
}
