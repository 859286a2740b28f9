//! KCPs as Git holds them, against KCPs as the cluster does.

use kcp_shared::{plan::Status, rollout::codes};
use kcp_tests::cluster_api::{Site, usual_config};
use serde_json::{Value, json};

use crate::{Question, RELEASES, fates, first, merge};

fn with_topology(mut site: Site) -> Site {
    site.kcp["metadata"]["labels"]["topology.cluster.x-k8s.io/owned"] = "".into();
    site.cluster["spec"]["topology"] = json!({"classRef": {"name": "standard"}, "version": "v1.33.4"});
    site
}

#[test]
fn a_manifest_without_defaults_rolls_nothing() {
    for release in RELEASES {
        let site = Site::usual(release);
        let mut manifest = site.manifest();
        merge(&mut manifest, json!({"metadata": {"namespace": null}, "spec": {"version": "1.33.4", "replicas": null}}));
        merge(
            &mut manifest["spec"]["kubeadmConfigSpec"],
            json!({"users": [], "clusterConfiguration": {"featureGates": {}}}),
        );
        let plan = Question::about(&site).proposing(manifest).plan();
        assert_eq!((plan.status, plan.findings.len()), (Status::UpToDate, 1), "{release}: {plan:#?}");
    }
}

#[test]
fn a_field_that_leaves_the_manifest_rolls() {
    for has_record in [false, true] {
        let mut site = Site::usual("v1.14.0");
        let mut manifest = site.manifest();
        if has_record {
            site.kcp["metadata"]["annotations"] =
                json!({"kubectl.kubernetes.io/last-applied-configuration": manifest.to_string()});
        }
        merge(
            &mut manifest["spec"]["kubeadmConfigSpec"],
            json!({"clusterConfiguration": {"apiServer": {"certSANs": null}}}),
        );
        assert_eq!(fates(&Question::about(&site).proposing(manifest).plan()), "RRR");
    }
}

#[test]
fn a_field_that_kubectl_apply_never_set_survives_it() {
    let manifest = Site::usual("v1.14.0").manifest();
    let mut config = usual_config();
    config["verbosity"] = 3.into();
    let mut site = Site::new("v1.14.0", "fleet", "prod", config);
    assert_eq!(fates(&Question::about(&site).proposing(manifest.clone()).plan()), "RRR");
    site.kcp["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": manifest.to_string()});
    assert_eq!(fates(&Question::about(&site).proposing(manifest.clone()).plan()), "kkk");

    // A tool that took over since has left that record behind.
    site.kcp["metadata"]["managedFields"] =
        json!([{"manager": "ci", "operation": "Apply", "fieldsV1": {"f:spec": {}}}]);
    assert_eq!(fates(&Question::about(&site).proposing(manifest).plan()), "RRR");
}

#[test]
fn a_v1beta1_manifest_is_converted_with_its_arguments_sorted() {
    let manifest = Site::usual("v1.10.10").manifest();
    assert_eq!(fates(&Question::about(&Site::usual("v1.14.0")).proposing(manifest.clone()).plan()), "kkk");

    let mut config = usual_config();
    config["clusterConfiguration"]["apiServer"]["extraArgs"] = json!({"profiling": "false", "audit-log-maxage": "30"});
    let plan = Question::about(&Site::new("v1.14.0", "fleet", "prod", config)).proposing(manifest).plan();
    assert_eq!(fates(&plan), "RRR");
    assert!(first(&plan, codes::NEEDLESS).fix.as_ref().unwrap().ends_with("profiling, audit-log-maxage"));
}

#[test]
fn a_manifest_of_the_wrong_shape_is_unknown() {
    let site = Site::usual("v1.14.0");
    let wrong = [
        json!({"spec": {"kubeadmConfigSpec": {"clusterConfiguration": {"apiServer": {"extraArgs": {"profiling": "false"}}}}}}),
        json!({"spec": {"machineTemplate": null}}),
        json!({"spec": null}),
        json!({"apiVersion": "controlplane.cluster.x-k8s.io/v1alpha4"}),
    ];
    for patch in wrong {
        let mut manifest = site.manifest();
        merge(&mut manifest, patch);
        let plan = Question::about(&site).proposing(manifest).plan();
        assert_eq!(plan.status, Status::Unknown);
        assert!(
            first(&plan, codes::NOT_CHECKED).message.starts_with("the proposed KubeadmControlPlane cannot be read")
        );
    }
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
