//! The rules that every release shares, which Machines they apply to, and what is said beside them.

use kcp_shared::{
    kubernetes::{Input, Query, Snapshot},
    plan::{Plan, Status},
    rollout::codes,
};
use kcp_tests::cluster_api::{Site, controller, usual_config};
use serde_json::{Value, json};

use crate::{NOW, Question, RELEASES, all, expect, fates, first, merge};

fn template_reference(site: &mut Site) -> &mut Value {
    let is_nested = site.is_v1beta2();
    let template = &mut site.kcp["spec"]["machineTemplate"];
    &mut (if is_nested { &mut template["spec"] } else { template })["infrastructureRef"]
}

fn set_deadline(site: &mut Site, time: &str) {
    let patch = if site.is_v1beta2() { json!({"rollout": {"after": time}}) } else { json!({"rolloutAfter": time}) };
    merge(&mut site.kcp["spec"], patch);
}

fn set_certificate_window(site: &mut Site) {
    let days = json!({"certificatesExpiryDays": 10});
    let patch = if site.is_v1beta2() { json!({"rollout": {"before": days}}) } else { json!({"rolloutBefore": days}) };
    merge(&mut site.kcp["spec"], patch);
    site.machines[0]["status"] = json!({"certificatesExpiryDate": "2026-01-25T11:59:59Z"});
    site.machines[1]["status"] = json!({"certificatesExpiryDate": "2026-01-25T12:00:00Z"});
}

fn annotate(object: &mut Value, key: &str) {
    merge(object, json!({"metadata": {"annotations": {key: ""}}}));
}

/// Plans as against a cluster that holds the site, and answers about the kind `forbidden` with 403.
fn plan_live(site: &Site, forbidden: &str) -> (Plan, usize) {
    let question = Question::about(site);
    let files = Snapshot::of_files(question.objects.clone());
    let (mut snapshot, mut requests) = (Snapshot::of_cluster(), 0);
    loop {
        let plan = question.plan_from(&snapshot);
        let asked = snapshot.take_questions();
        if asked.is_empty() {
            return (plan.expect("a KCP"), requests);
        }
        for query in asked {
            requests += 1;
            let answer = match &query {
                Query::List(selection) if selection.kind.kind == forbidden => Input::Forbidden,
                Query::List(selection) => {
                    Input::Present(files.raw_list(selection).into_present().into_iter().flatten().cloned().collect())
                }
                _ => Input::Absent,
            };
            snapshot.answer(query, answer);
        }
    }
}

#[test]
fn versions_compare_as_text() {
    expect(usual_config(), |site| site.kcp["spec"]["version"] = "v1.33.5".into(), "RRR");
    expect(usual_config(), |site| site.kcp["spec"]["version"] = "v1.33.4+vendor.1".into(), "RRR");
    expect(usual_config(), |site| site.machines[2]["spec"]["version"] = Value::Null, "kkR");
}

#[test]
fn a_template_of_another_name_or_kind_rolls() {
    expect(usual_config(), |site| template_reference(site)["name"] = "prod-large".into(), "RRR");
    expect(usual_config(), |site| template_reference(site)["kind"] = "DevMachineTemplate".into(), "RRR");
    let both = json!({"name": "prod-large", "kind": "DevMachineTemplate"});
    expect(usual_config(), |site| merge(template_reference(site), both.clone()), "RRR");

    let mut site = Site::usual("v1.10.10");
    template_reference(&mut site)["apiVersion"] = "infrastructure.cluster.x-k8s.io/v1alpha4".into();
    assert_eq!(fates(&Question::about(&site).plan()), "kkk");
}

#[test]
fn an_infrastructure_machine_that_names_no_template_matches() {
    let change = |site: &mut Site| {
        template_reference(site)["name"] = "prod-large".into();
        site.infrastructure[0]["metadata"]["annotations"] = Value::Null;
        merge(
            &mut site.infrastructure[1]["metadata"]["annotations"],
            json!({"cluster.x-k8s.io/cloned-from-groupkind": null}),
        );
    };
    expect(usual_config(), change, "kkR");
}

#[test]
fn a_deadline_rolls_older_machines_once_it_has_passed() {
    expect(usual_config(), |site| set_deadline(site, "2025-03-01T10:01:00Z"), "Rkk");
    expect(usual_config(), |site| set_deadline(site, "2025-03-01T12:01:30+02:00"), "RRk");
    expect(usual_config(), |site| set_deadline(site, NOW), "kkk");

    let mut site = Site::usual("v1.14.0");
    set_deadline(&mut site, "2026-02-01T00:00:00Z");
    let plan = Question::about(&site).plan();
    assert!(first(&plan, codes::SCHEDULED).message.contains("2026-02-01T00:00:00Z"));
    assert!(plan.summary.contains("until its deadline"), "{}", plan.summary);
}

#[test]
fn certificates_roll_strictly_inside_the_window() {
    expect(usual_config(), set_certificate_window, "Rkk");
}

#[test]
fn a_deadline_and_an_expiry_that_are_both_far_off_roll_nothing() {
    let change = |site: &mut Site| {
        set_certificate_window(site);
        site.machines[0]["status"] = json!({"certificatesExpiryDate": "2026-06-01T00:00:00Z"});
        set_deadline(site, "2026-03-01T00:00:00Z");
    };
    expect(usual_config(), change, "kkk");
}

#[test]
fn every_reason_is_given() {
    let mut site = Site::usual("v1.14.0");
    set_certificate_window(&mut site);
    set_deadline(&mut site, "2025-06-01T00:00:00Z");
    template_reference(&mut site)["name"] = "prod-large".into();
    site.edit_config(json!({"verbosity": 2, "clusterConfiguration": {"imageRepository": "mirror.example"}}));
    let plan = Question::about(&site).moving_to("1.34.1").plan();
    assert_eq!(plan.status, Status::Ready);
    assert_eq!(all(&plan, codes::MACHINE_ROLLOUT).len(), 3);
    let expected = [
        "spec.rollout.before: its certificates expire at 2026-01-25T11:59:59Z, within 10 days",
        "spec.rollout.after: it is older than 2025-06-01T00:00:00Z, which has passed",
        "spec.version: v1.33.4 → v1.34.1",
        "spec.machineTemplate.spec.infrastructureRef: DockerMachineTemplate prod-small → prod-large",
        r#"clusterConfiguration.imageRepository: unset → "mirror.example""#,
        "verbosity: unset → 2",
    ];
    assert_eq!(first(&plan, codes::MACHINE_ROLLOUT).details, expected);
}

#[test]
fn only_the_kcps_own_and_adoptable_machines_count() {
    let mut site = Site::usual("v1.14.0");
    site.kcp["spec"]["version"] = "v1.33.5".into();
    site.machines[0]["metadata"]["deletionTimestamp"] = NOW.into();
    site.machines[1]["metadata"]["ownerReferences"] = Value::Null;
    site.machines[2]["metadata"]["ownerReferences"][0]["name"] = "another".into();
    let mut elsewhere = Site::new("v1.14.0", "other", "prod", usual_config());
    let plan = Question::about(&site).with(elsewhere.machines[2].take()).plan();
    assert_eq!(fates(&plan), "dR");
    assert!(first(&plan, codes::MACHINE_FOREIGN).message.contains("prod-cp-c"));
}

#[test]
fn what_was_not_supplied_or_cannot_be_read_is_never_kept() {
    expect(usual_config(), |site| site.configs[1] = Value::Null, "k?k");
    expect(usual_config(), |site| site.infrastructure = Default::default(), "???");
    expect(usual_config(), |site| site.configs[1]["spec"] = "text".into(), "k?k");
    expect(usual_config(), |site| site.machines[2]["spec"]["version"] = 1.33.into(), "kk?");
    expect(usual_config(), |site| site.machines[2]["apiVersion"] = "cluster.x-k8s.io/v1alpha4".into(), "kk?");

    let changes: [fn(&mut Site); 5] = [
        |site| site.machines[0] = Value::Null,
        |site| site.machines = Default::default(),
        |site| site.kcp["spec"]["version"] = Value::Null,
        |site| site.kcp["spec"]["rollout"] = json!({"after": "tomorrow"}),
        |site| (site.kcp["status"], site.machines[0]) = (json!({"replicas": 3}), Value::Null),
    ];
    for change in changes {
        let mut site = Site::usual("v1.14.0");
        change(&mut site);
        let plan = Question::about(&site).plan();
        assert_eq!(plan.status, Status::Unknown, "{plan:#?}");
        assert!(!plan.summary.contains("no rollout"), "{}", plan.summary);
        first(&plan, codes::NOT_CHECKED);
    }
}

#[test]
fn a_known_reason_outweighs_a_missing_object() {
    let mut site = Site::usual("v1.14.0");
    site.configs = Default::default();
    let plan = Question::about(&site).moving_to("v1.34.1").plan();
    assert_eq!((fates(&plan).as_str(), plan.status), ("RRR", Status::Ready));
    assert!(first(&plan, codes::MACHINE_ROLLOUT).details[1].contains("KubeadmConfig prod-cp-a was not supplied"));
}

#[test]
fn in_a_cluster_only_what_does_not_exist_matches() {
    for release in RELEASES {
        let mut site = Site::usual(release);
        site.edit_config(json!({"verbosity": 2}));
        (site.configs[0], site.infrastructure[0], site.template) = Default::default();
        site.configs[1]["metadata"]["labels"] = json!({});
        let (plan, _) = plan_live(&site, "");
        assert_eq!(fates(&plan), "kRR");
        assert_eq!(first(&plan, codes::MACHINE_KEPT).details.len(), 2);
        first(&plan, codes::TEMPLATE_MISSING);
    }

    for kind in ["KubeadmConfig", "DockerMachine", "Machine"] {
        let (plan, requests) = plan_live(&Site::usual("v1.14.0"), kind);
        assert_eq!(plan.status, Status::Unknown, "{kind}");
        assert!(plan.findings.iter().any(|finding| finding.message.contains("forbidden")) && requests <= 8);
    }
}

#[test]
fn a_kcp_that_is_being_deleted_needs_no_template() {
    let mut site = Site::usual("v1.14.0");
    (site.template, site.kcp["metadata"]["deletionTimestamp"]) = (Value::Null, NOW.into());
    let (plan, _) = plan_live(&site, "");
    assert_eq!((plan.status, plan.findings.len()), (Status::Skipped, 0));
}

#[test]
fn a_skipped_minor_blocks_and_a_downgrade_warns() {
    let site = Site::usual("v1.14.0");
    let plan = Question::about(&site).moving_to("v1.35.0-rc.1").plan();
    assert_eq!((plan.status, first(&plan, codes::VERSION_SKIP).is_error()), (Status::Blocked, true));
    assert!(plan.summary.contains("will be replaced, if it goes ahead"), "{}", plan.summary);
    first(&Question::about(&site).moving_to("v1.32.9").plan(), codes::VERSION_DOWNGRADE);
    assert_eq!(Question::about(&site).moving_to("1.33").plan().status, Status::UpToDate);

    let mut halfway = site.clone();
    halfway.kcp["spec"]["version"] = "v1.34.1".into();
    let plan = Question::about(&halfway).moving_to("v1.35.0").plan();
    assert_eq!(first(&plan, codes::VERSION_SKIP).fix, Some("let the rollout to v1.34.1 finish first".into()));
    assert_eq!(Question::about(&halfway).moving_to("v1.33.4").plan().status, Status::UpToDate);
}

#[test]
fn surge_and_order_are_summarised() {
    let mut site = Site::usual("v1.14.0");
    site.kcp["spec"]["rollout"] = json!({"strategy": {"rollingUpdate": {"maxSurge": "0"}}});
    site.machines[1]["status"] = json!({"conditions": [{"type": "EtcdMemberHealthy", "status": "False"}]});
    annotate(&mut site.machines[2], "cluster.x-k8s.io/delete-machine");
    assert_eq!(fates(&Question::about(&site).plan()), "kkk");

    let plan = Question::about(&site).moving_to("v1.33.5").plan();
    let order = first(&plan, codes::ORDER);
    assert!(order.message.starts_with("maxSurge is 0"));
    assert_eq!(order.details, ["order: prod-cp-c (annotated for deletion), prod-cp-b (unhealthy), prod-cp-a"]);

    site.machines[0]["spec"]["version"] = "v1.33.3".into();
    assert_eq!(fates(&Question::about(&site).plan()), "RkR");
}

#[test]
fn a_pause_delays_and_fewer_replicas_remove() {
    let pauses: [fn(&mut Site); 2] = [
        |site| site.cluster["spec"]["paused"] = true.into(),
        |site| annotate(&mut site.kcp, "cluster.x-k8s.io/paused"),
    ];
    for pause in pauses {
        let mut site = Site::usual("v1.10.10");
        pause(&mut site);
        let plan = Question::about(&site).moving_to("v1.33.5").plan();
        first(&plan, codes::PAUSED);
        assert!(plan.summary.contains("3 of 3 Machines will be replaced, once it is resumed"), "{}", plan.summary);
    }
    let mut site = Site::usual("v1.14.0");
    site.kcp["spec"]["replicas"] = 1.into();
    assert!(first(&Question::about(&site).plan(), codes::SCALE_DOWN).message.contains("2 of 3"));
}

#[test]
fn remediation_and_a_running_update_are_told_apart_from_a_rollout() {
    let mut site = Site::usual("v1.14.0");
    let failed = ["HealthCheckSucceeded", "OwnerRemediated"].map(|name| json!({"type": name, "status": "False"}));
    site.machines[0]["status"] = json!({"conditions": failed});
    annotate(&mut site.machines[1], "in-place-updates.internal.cluster.x-k8s.io/update-in-progress");
    let plan = Question::about(&site).plan();
    assert!(first(&plan, codes::REMEDIATION).message.contains("prod-cp-a"));
    assert!(first(&plan, codes::IN_PLACE).message.contains("prod-cp-b"));
    assert_eq!(plan.status, Status::Unknown, "{}", plan.summary);
}

#[test]
fn in_place_updates_are_offered_for_some_reasons_only() {
    let offer = |site: &Site, gates| {
        let plan = Question::without_release(site).with(controller(":v1.14.0", gates)).moving_to("v1.33.5").plan();
        all(&plan, codes::IN_PLACE).first().map(|finding| finding.message.clone())
    };
    let mut site = Site::usual("v1.14.0");
    assert_eq!(offer(&site, "InPlaceUpdates=false"), None);
    annotate(&mut site.machines[1], "cluster.x-k8s.io/remediate-machine");
    annotate(&mut site.machines[2], "cluster.x-k8s.io/delete-machine");
    assert!(
        offer(&site, "MachinePool=true,InPlaceUpdates=true")
            .unwrap()
            .contains("depends on an extension whether it updates prod-cp-a in")
    );
    for needs_new_machine in [set_certificate_window, |site: &mut Site| set_deadline(site, "2025-06-01T00:00:00Z")] {
        let mut site = site.clone();
        needs_new_machine(&mut site);
        assert_eq!(offer(&site, "InPlaceUpdates=true"), None);
    }

    let changes: [fn(&mut Site); 3] = [
        |_| {},
        |site| site.edit_config(json!({"clusterConfiguration": {"certificatesDir": "/srv/pki"}})),
        |site| template_reference(site)["name"] = "prod-large".into(),
    ];
    for (change, offers) in changes.into_iter().zip([0, 1, 1]) {
        let mut site = Site::usual("v1.14.0");
        change(&mut site);
        let plan = Question::without_release(&site).with(controller(":v1.14.0", "InPlaceUpdates=true")).plan();
        assert_eq!(all(&plan, codes::IN_PLACE).len(), offers);
    }
}

#[test]
fn a_disagreement_with_the_controller_is_reported_and_never_kept() {
    let conditions = |status, reason| json!({"conditions": [{"type": "UpToDate", "status": status, "reason": reason}]});
    for release in ["v1.10.10", "v1.14.0"] {
        let mut site = Site::usual(release);
        let reported =
            [conditions("True", "UpToDate"), conditions("False", "NotUpToDate"), conditions("False", "Updating")];
        for (machine, status) in site.machines.iter_mut().zip(reported) {
            machine["status"] = if release == "v1.14.0" { status } else { json!({"v1beta2": status}) };
        }
        let plan = Question::about(&site).plan();
        assert_eq!((fates(&plan).as_str(), all(&plan, codes::DISAGREEMENT).len()), ("k?k", 1));

        // The conditions speak of the KCP as it is, not of a proposal.
        site.machines[1]["status"] = Value::Null;
        assert!(all(&Question::about(&site).moving_to("v1.33.5").plan(), codes::DISAGREEMENT).is_empty());
        site.kcp["spec"]["version"] = "v1.33.5".into();
        assert!(
            first(&Question::about(&site).plan(), codes::DISAGREEMENT).message.contains("prod-cp-a is out of date")
        );
    }
    let mut old = Site::usual("v1.8.5");
    old.kcp["status"] = json!({"conditions": [{"type": "MachinesSpecUpToDate", "status": "False"}]});
    assert_eq!(fates(&Question::about(&old).plan()), "???");
}

#[test]
fn a_machine_that_goes_for_another_cause_is_not_kept() {
    let change = |site: &mut Site| {
        annotate(&mut site.machines[0], "cluster.x-k8s.io/remediate-machine");
        let conditions =
            ["HealthCheckSucceeded", "OwnerRemediated"].map(|name| json!({"type": name, "status": "False"}));
        site.machines[1]["status"] = json!({"conditions": conditions});
    };
    expect(usual_config(), change, "??k");

    let mut site = Site::usual("v1.14.0");
    site.cluster["metadata"]["deletionTimestamp"] = NOW.into();
    let plan = Question::about(&site).plan();
    assert!(plan.status == Status::Skipped && plan.summary.contains("is being deleted"), "{plan:#?}");
}

#[test]
fn no_surge_needs_three_replicas() {
    let mut site = Site::usual("v1.14.0");
    merge(&mut site.kcp["spec"], json!({"replicas": 1, "rollout": {"strategy": {"rollingUpdate": {"maxSurge": 0}}}}));
    let plan = Question::about(&Site::usual("v1.14.0")).proposing(site.manifest()).plan();
    assert_eq!((plan.status, first(&plan, codes::SURGE_INVALID).is_error()), (Status::Blocked, true));
}
