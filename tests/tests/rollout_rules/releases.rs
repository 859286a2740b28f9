//! Finding the controller's release, doing without it, and planning for another.

use kcp_shared::{
    cluster_api::{ControlPlanes, Kcp, Scope},
    kubernetes::Snapshot,
    plan::Status,
    rollout::{codes, edit},
};
use kcp_tests::cluster_api::{Site, controller, inventory, real_crds, usual_config};
use serde_json::{Value, json};

use crate::{NOW, Question, all, fates, first, merge};

fn release_of(question: Question) -> String {
    let found = &json!(question.plan().facts)["clusterApi"];
    format!("{} by {}", found["releases"].as_str().unwrap(), found["evidence"].as_str().unwrap())
}

#[test]
fn the_deployment_outranks_the_inventory_unless_its_tag_says_nothing() {
    let question = Question::without_release(&Site::usual("v1.12.3")).with(inventory("v1.12.3"));
    let with_image = |pin: &str| release_of(question.clone().with(controller(pin, "")));
    assert_eq!(with_image(":v1.13.1-vendor.2"), "v1.13.1 by deployment");
    for pin in [":main", ":v2.4.0", ":v1.5.0", &format!("@sha256:{}", "0".repeat(64))] {
        assert_eq!(with_image(pin), "v1.12.3 by inventory");
    }
}

#[test]
fn the_objects_and_the_crd_bound_the_release() {
    let mut old = Site::usual("v1.10.10");
    assert_eq!(release_of(Question::without_release(&old)), "v1.6.0 and later by schema");
    assert_eq!(release_of(Question::without_release(&Site::usual("v1.14.0"))), "v1.11.0 and later by schema");
    old.kcp["status"] = json!({"v1beta2": {}});
    assert_eq!(release_of(Question::without_release(&old)), "v1.9.0 and later by schema");

    for (minor, site, bound) in [("v1.10", old, "v1.10.0"), ("v1.14", Site::usual("v1.14.0"), "v1.13.0")] {
        let Some(crds) = real_crds(minor) else { return };
        let question = crds.into_iter().fold(Question::without_release(&site), Question::with);
        assert_eq!(release_of(question), format!("{bound} and later by schema"));
    }
}

#[test]
fn an_unknown_release_matters_only_when_the_answers_differ() {
    let mut site = Site::usual("v1.10.10");
    assert_eq!(Question::without_release(&site).plan().status, Status::UpToDate);
    assert_eq!(Question::without_release(&site).moving_to("v1.34.0").plan().status, Status::Ready);

    site.edit_config(json!({"clusterConfiguration": {"dns": {"imageTag": "v1.12.1"}}}));
    let plan = Question::without_release(&site).plan();
    assert_eq!((plan.status, fates(&plan).as_str()), (Status::Unknown, "???"));
    let answers = [
        "v1.6.0 to v1.6.3: 3 of 3 Machines will be replaced (prod-cp-a, prod-cp-b, prod-cp-c) for clusterConfiguration.dns.imageTag",
        "v1.6.4 and later: no rollout, 3 of 3 Machines will be kept",
    ];
    assert_eq!(first(&plan, codes::RELEASE_UNKNOWN).details, answers);
    assert_eq!(Question::without_release(&site).under("v1.6").plan().status, Status::Unknown);
    assert_eq!(Question::without_release(&site).under("v1.7").plan().status, Status::UpToDate);
}

#[test]
fn a_release_outside_the_data_is_unknown_below_and_unverified_above() {
    assert_eq!(fates(&Question::about(&Site::usual("v1.5.3")).plan()), "???");
    let too_old = Question::about(&Site::usual("v1.14.0")).under("v1.10.0").plan();
    assert_eq!(fates(&too_old), "???");
    assert!(first(&too_old, codes::MACHINE_UNKNOWN).fix.as_ref().unwrap().to_string().ends_with("v1.11.0 and later"));
    let plan = Question::about(&Site::usual("v1.99.0")).plan();
    first(&plan, codes::RELEASE_UNVERIFIED);
    assert_eq!(plan.status, Status::UpToDate);
}

#[test]
fn a_later_patch_of_any_minor_and_a_pre_release_are_unverified() {
    let site = Site::usual("v1.10.10");
    for release in ["v1.10.11", "v1.12.12", "v1.13.99", "v1.14.99", "v1.14.0-rc.1", "v1.15.0-beta.1"] {
        let installed = Question::without_release(&site).with(controller(&format!(":{release}"), ""));
        for plan in [installed.plan(), Question::about(&site).under(release).plan()] {
            assert!(!first(&plan, codes::RELEASE_UNVERIFIED).is_error(), "{release}");
        }
    }
    for release in ["v1.10.10", "v1.10", "v1.14", "v1.14.4", "v1.13.8-vendor.2"] {
        assert!(all(&Question::about(&site).under(release).plan(), codes::RELEASE_UNVERIFIED).is_empty(), "{release}");
    }
}

#[test]
fn the_webhook_hedges_on_a_later_patch_only_where_the_rules_decide() {
    let warning = |release: &str, change: &dyn Fn(&mut Site)| {
        let (site, mut edited) = (Site::usual("v1.14.0"), Site::usual("v1.14.0"));
        change(&mut edited);
        let snapshot = Snapshot::of_files([site.objects(), vec![inventory(release)]].concat());
        let [old, new] = [&site, &edited].map(|site| Kcp::read(&site.kcp).unwrap());
        edit::warning(&ControlPlanes::read(&snapshot, &Scope::default()), &old, &new, NOW.parse().unwrap())
            .map(|it| it.code)
    };
    let dns = |site: &mut Site| site.edit_config(json!({"clusterConfiguration": {"dns": {"imageTag": "v1.12.1"}}}));
    let commands = |site: &mut Site| site.edit_config(json!({"preKubeadmCommands": ["true"]}));
    let upgrade = |site: &mut Site| {
        dns(site);
        site.kcp["spec"]["version"] = "v1.34.1".into();
    };
    let (rolls, hedged) = (Some(codes::MACHINE_ROLLOUT), Some(codes::RELEASE_UNVERIFIED));
    for (release, expected) in [("v1.14.4", [None, rolls, rolls]), ("v1.14.99", [hedged, hedged, rolls])] {
        assert_eq!([warning(release, &dns), warning(release, &commands), warning(release, &upgrade)], expected);
    }
}

#[test]
fn a_controller_upgrade_converts_the_objects_first() {
    let mut config = usual_config();
    merge(
        &mut config,
        json!({
            "clusterConfiguration": {"apiServer": {"timeoutForControlPlane": "20m"}, "networking": {"dnsDomain": "corp.local"}},
            "initConfiguration": {"bootstrapTokens": [{"token": "aaaaaa.bbbbbbbbbbbbbbbb", "ttl": "1h"}]},
            "diskSetup": {"partitions": [{"device": "/dev/sdb", "layout": false}]},
            "useExperimentalRetryJoin": true,
        }),
    );
    let site = Site::new("v1.10.10", "fleet", "prod", config);
    let upgraded =
        ["v1.11.3", "v1.11.4", "v1.12.0", "v1.14.0"].map(|release| Question::about(&site).under(release).plan());
    assert_eq!(upgraded.each_ref().map(fates), ["RRR", "kkk", "kkk", "kkk"]);
    assert!(first(&upgraded[0], codes::CONTROLLER_UPGRADE).message.contains("v1.10.10, no rollout"));
    assert!(all(&upgraded[0], codes::ENDLESS).is_empty());
}

#[test]
fn the_discovery_timeout_becomes_a_compared_field() {
    let mut site = Site::usual("v1.10.10");
    site.edit_config(json!({"joinConfiguration": {"discovery": {"timeout": "10m"}}}));
    assert_eq!(fates(&Question::about(&site).plan()), "kkk");
    let plan = Question::about(&site).under("v1.11.4").plan();
    assert_eq!(
        first(&plan, codes::MACHINE_ROLLOUT).details,
        ["joinConfiguration.timeouts.tlsBootstrapSeconds: unset → 600"]
    );
}

#[test]
fn a_v1beta1_view_of_v1beta2_objects_is_judged_by_what_is_stored() {
    let mut stored = Site::usual("v1.12.2");
    let mut view = Site::usual("v1.10.10");
    let fates_of = |stored: &Site, view: &mut Site| {
        let record = |stored: &Value| json!({"metadata": {"annotations": {"cluster.x-k8s.io/conversion-data": stored.to_string()}}});
        merge(&mut view.kcp, record(&stored.kcp));
        view.configs.iter_mut().zip(&stored.configs).for_each(|(view, stored)| merge(view, record(stored)));
        fates(&Question::without_release(view).with(inventory("v1.12.2")).plan())
    };
    assert_eq!(fates_of(&stored, &mut view), "kkk");
    let mut reordered = stored.clone();
    reordered.edit_config(
        json!({"clusterConfiguration": {"apiServer": {"extraArgs": {"profiling": "false", "audit-log-maxage": "30"}}}}),
    );
    assert_eq!(fates_of(&reordered, &mut view), "RRR");
    stored.edit_config(json!({"clusterConfiguration": {"encryptionAlgorithm": "ECDSA-P256"}}));
    assert_eq!(fates_of(&stored, &mut view), "RRR");
}
