//! KCPs as Git holds them, against KCPs as the cluster does.

use kcp_shared::{plan::Status, rollout::codes};
use kcp_tests::cluster_api::{Site, usual_config};
use serde_json::{Value, json};

use crate::{Question, RELEASES, fates, first, merge, topology::with_topology};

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
    assert!(first(&plan, codes::NEEDLESS).fix.as_ref().unwrap().to_string().ends_with("profiling, audit-log-maxage"));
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

fn with_deadline(release: &str) -> (Site, Value) {
    let mut site = Site::usual(release);
    let manifest = site.manifest();
    site.kcp["spec"]["rollout"] = json!({"after": "2025-06-01T00:00:00Z"});
    (site, manifest)
}

/// The entry of a manager that applies whole KCPs, and owns `more` of the spec.
fn applier(site: &Site, more: Value) -> Value {
    let mut spec = json!({"f:version": {}, "f:machineTemplate": {}});
    merge(&mut spec, more);
    json!({"manager": "ci", "operation": "Apply", "apiVersion": site.kcp["apiVersion"], "fieldsV1": {"f:spec": spec}})
}

fn editor(spec: Value) -> Value {
    json!({"manager": "kubectl-patch", "operation": "Update", "fieldsV1": {"f:spec": spec}})
}

#[test]
fn a_server_side_apply_removes_only_what_it_alone_owns() {
    let (site, manifest) = with_deadline("v1.14.0");
    let deadline = || json!({"f:rollout": {"f:after": {}}});
    for (managers, expected) in [
        (json!([applier(&site, json!({})), editor(deadline())]), "RRR"),
        (json!([applier(&site, deadline()), editor(deadline())]), "RRR"),
        (json!([applier(&site, deadline())]), "kkk"),
        (json!([applier(&site, deadline()), applier(&site, json!({}))]), "???"),
        (Value::Null, "???"),
    ] {
        let mut site = site.clone();
        site.kcp["metadata"]["managedFields"] = managers.clone();
        assert_eq!(fates(&Question::about(&site).proposing(manifest.clone()).plan()), expected, "{managers}");
    }
    let plan = Question::about(&site).proposing(Site::usual("v1.10.10").manifest()).plan();
    assert!(first(&plan, codes::MACHINE_UNKNOWN).message.contains("leaves out spec.rolloutAfter"));
}

#[test]
fn an_argument_of_another_manager_survives_a_server_side_apply() {
    let mut site = Site::usual("v1.14.0");
    let manifest = site.manifest();
    let arguments = json!({"cloud-provider": "external", "v": "4"});
    site.edit_config(json!({"clusterConfiguration": {"controllerManager": {"extraArgs": arguments}}}));
    let item = json!({"f:controllerManager": {"f:extraArgs": {r#"k:{"name":"v","value":"4"}"#: {}}}});
    let by_hand = editor(json!({"f:kubeadmConfigSpec": {"f:clusterConfiguration": item}}));
    site.kcp["metadata"]["managedFields"] = json!([applier(&site, json!({})), by_hand]);
    assert_eq!(fates(&Question::about(&site).proposing(manifest).plan()), "RRR");
}

#[test]
fn the_version_flag_cancels_no_upgrade_in_silence() {
    let site = Site::usual("v1.14.0");
    let mut upgrading = site.clone();
    upgrading.kcp["spec"]["version"] = "v1.34.1".into();
    let proposed = Question::about(&site).proposing(upgrading.manifest());
    let plan = proposed.clone().moving_to("v1.33.4").plan();
    assert_eq!((plan.status, first(&plan, codes::VERSION_CONFLICT).is_error()), (Status::Blocked, true));
    for flag in ["v1.34", "1.34.1"] {
        let plan = proposed.clone().moving_to(flag).plan();
        assert_eq!((plan.status, &json!(plan.facts)["targetVersion"]), (Status::Ready, &json!("v1.34.1")));
    }
    first(&Question::about(&upgrading).moving_to("v1.33.4").plan(), codes::VERSION_CONFLICT);

    let mut pending = with_topology(site);
    pending.cluster["spec"]["topology"]["version"] = "v1.34.1".into();
    for (flag, status) in [("v1.33", Status::Unknown), ("v1.33.4", Status::Unknown), ("v1.34.3", Status::Ready)] {
        let plan = Question::about(&pending).moving_to(flag).plan();
        assert_eq!(plan.status, status);
        assert!(first(&plan, codes::VERSION_CONFLICT).message.contains("v1.34.1"));
    }
}

#[test]
fn a_deadline_under_the_other_versions_name_is_named() {
    let time = "2025-06-01T00:00:00Z";
    for (release, spec, advice) in [
        ("v1.14.0", json!({"rolloutAfter": time}), "`spec.rolloutAfter`: write `spec.rollout.after`"),
        ("v1.10.5", json!({"rollout": {"after": time}}), "`spec.rollout.after`: write `spec.rolloutAfter`"),
    ] {
        let site = Site::usual(release);
        let mut manifest = site.manifest();
        merge(&mut manifest["spec"], spec);
        let plan = Question::about(&site).proposing(manifest).plan();
        assert_eq!(plan.status, Status::Unknown);
        assert!(first(&plan, codes::NOT_CHECKED).message.contains(advice));
    }
}

#[test]
fn a_refused_proposal_has_no_forecast() {
    let site = Site::usual("v1.14.0");
    let question = Question::about(&site).proposing(site.manifest());
    let plan = Question { refusal: Some("unknown field"), ..question }.plan();
    assert_eq!((plan.status, plan.findings.len(), fates(&plan).as_str()), (Status::Blocked, 1, ""));
    first(&plan, codes::REFUSED);
}
