//! Failures that users of Cluster API reported.

use kcp_shared::{cluster_api, coredns, plan::{Plan, Status}, rollout::codes};
use kcp_tests::cluster_api::{Site, usual_config};
use serde_json::{Value, json};

use crate::{Question, all, expect, fates, first, merge, topology::with_topology};



fn tagged(tag: impl Into<Value>) -> Value {
    json!({"clusterConfiguration": {"dns": {"imageTag": tag.into()}}})
}

fn declaring(release: &str, tag: &str) -> Site {
    let mut config = usual_config();
    merge(&mut config, tagged(tag));
    Site::new(release, "fleet", "prod", config)
}

fn propose(release: &str, tag: &str, change: impl Fn(&mut Site)) -> Plan {
    let site = declaring(release, tag);
    let mut edited = site.clone();
    change(&mut edited);
    Question::about(&site).proposing(edited.manifest()).plan()
}

#[test]
fn a_newly_defaulted_format_rolls_nothing() {
    let change = |site: &mut Site| {
        site.edit_config(json!({"format": "cloud-config"}));
        site.configs.iter_mut().for_each(|config| merge(config, json!({"spec": {"format": null}})));
    };
    expect(usual_config(), change, "kkk");

    let mut site = Site::usual("v1.10.10");
    change(&mut site);
    let plan = Question::about(&site).under("v1.14.0").plan();
    assert_eq!(fates(&plan), "kkk");
    assert!(first(&plan, codes::CONTROLLER_UPGRADE).message.contains("v1.10.10, no rollout"));
}

#[test]
fn a_controller_upgrade_rolls_a_joined_machine_that_does_not_say_so() {
    let mut site = Site::usual("v1.11.11");
    merge(&mut site.configs[1], json!({"spec": {"joinConfiguration": {"controlPlane": null}}}));
    assert_eq!(fates(&Question::about(&site).plan()), "kkk");
    let plan = Question::about(&site).under("v1.12.0").plan();
    assert_eq!(fates(&plan), "kRk");
    assert!(first(&plan, codes::CONTROLLER_UPGRADE).message.contains("no rollout"));
    assert!(
        first(&plan, codes::NEEDLESS)
            .fix
            .as_ref()
            .unwrap()
            .to_string()
            .contains("set spec.joinConfiguration.controlPlane")
    );
    let under = |release| fates(&Question::about(&site).under(release).plan());
    assert_eq!(["v1.13.5", "v1.13.6", "v1.14.1", "v1.14.2"].map(under), ["kRk", "kkk", "kRk", "kkk"]);
    assert_eq!(under("v1.14"), "k?k");
}

/// Upstream's cure goes by the `kubeletExtraArgs` that most Machines have.
#[test]
fn such_a_machine_is_spared_only_if_it_has_kubelet_arguments() {
    let text = include_str!("joined-without-controlplane.yaml");
    let name = "name: '{{ local_hostname }}'";
    let with_arguments = text.replace(name, "kubeletExtraArgs: [{name: cloud-provider, value: external}]");
    for (text, expected) in [(text, ["R", "R", "R"]), (&with_arguments, ["R", "k", "k"])] {
        let question = Question { objects: kcp_shared::yaml::objects(text).unwrap(), ..Question::default() };
        let under = |release| fates(&question.clone().under(release).plan());
        assert_eq!(["v1.13.5", "v1.13.6", "v1.14.2"].map(under), expected);
    }
}

#[test]
fn a_dns_tag_edit_replaces_machines_only_on_the_oldest_releases() {
    let after = |release| fates(&propose(release, "v1.10.1", |site| site.edit_config(tagged("v1.11.1"))));
    assert_eq!(["v1.6.3", "v1.6.4", "v1.11.0", "v1.12.0"].map(after), ["RRR", "kkk", "kkk", "kkk"]);
}

#[test]
fn a_mutating_webhook_that_causes_endless_replacement_is_pointed_out() {
    let mut config = usual_config();
    merge(&mut config, json!({"preKubeadmCommands": null}));
    let mut site = Site::new("v1.14.0", "fleet", "prod", config);
    site.configs.iter_mut().for_each(|config| config["spec"]["preKubeadmCommands"] = json!(["true"]));
    let plan = Question::about(&site).plan();
    assert_eq!(first(&plan, codes::MACHINE_ROLLOUT).details, [r#"preKubeadmCommands[0]: "true" → unset"#]);
    assert!(first(&plan, codes::ENDLESS).message.contains("prod-cp-c"));

    let written_at = |time: &str| {
        let mut site = site.clone();
        site.kcp["metadata"]["managedFields"] =
            json!([{"time": time, "fieldsV1": {"f:spec": {"f:kubeadmConfigSpec": {}}}}]);
        all(&Question::about(&site).plan(), codes::ENDLESS).len()
    };
    assert_eq!(["2025-03-01T10:00:00Z", "2025-03-01T10:05:00Z"].map(written_at), [1, 0]);

    site.configs[2]["spec"]["preKubeadmCommands"] = Value::Null;
    assert!(all(&Question::about(&site).plan(), codes::ENDLESS).is_empty());
}

#[test]
fn a_new_flag_is_forecast_on_a_kcp_and_unknown_through_a_class() {
    let site = Site::usual("v1.14.0");
    let mut edited = site.clone();
    let flags = json!({"audit-log-maxage": "30", "profiling": "false", "event-ttl": "2h"});
    edited.edit_config(json!({"clusterConfiguration": {"apiServer": {"extraArgs": flags}}}));
    let plan = Question::about(&site).proposing(edited.manifest()).plan();
    let named = Vec::from_iter(all(&plan, codes::MACHINE_ROLLOUT).iter().flat_map(|it| &it.object).map(|it| &it.name));
    assert_eq!(named, ["prod-cp-a", "prod-cp-b", "prod-cp-c"]);
    let details = &first(&plan, codes::MACHINE_ROLLOUT).details;
    assert_eq!(details, &[r#"clusterConfiguration.apiServer.extraArgs[event-ttl]: unset → "2h""#]);

    let site = with_topology(site);
    let mut cluster = site.cluster.clone();
    cluster["spec"]["topology"]["variables"] = json!([{"name": "eventTTL", "value": "2h"}]);
    let plan = Question::about(&site).proposing(cluster).plan();
    assert_eq!((plan.status, fates(&plan).as_str()), (Status::Unknown, "???"));
    assert!(first(&plan, codes::CLUSTER_CLASS).message.starts_with("cannot tell"));
}

#[test]
fn a_kubernetes_upgrade_does_not_hide_a_coredns_downgrade() {
    let site = declaring("v1.10.10", "v1.10.1_vmware.1");
    let mut edited = site.clone();
    edited.kcp["spec"]["version"] = "v1.34.1".into();
    edited.edit_config(tagged("v1.9.3_vmware.2"));
    let workers = json!({
        "apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "MachineDeployment",
        "metadata": {"name": "prod-workers", "namespace": "fleet"}, "spec": {"template": {"spec": {"version": "v1.34.1"}}},
    });
    let plan = Question::about(&site).proposing(workers).proposing(edited.manifest()).plan();
    assert_eq!(plan.status, Status::Blocked);
    let fix = first(&plan, coredns::codes::DOWNGRADE).fix.as_ref().unwrap().to_string();
    assert!(fix.starts_with("keep dns.imageTag at v1.10.1_vmware.1"), "{fix}");
}

#[test]
fn a_tag_that_the_installed_release_cannot_reach_is_a_warning() {
    let to = |release, tag: &'static str| propose(release, "v1.11.3", |site| site.edit_config(tagged(tag)));
    let plan = to("v1.9.4", "v1.12.1");
    assert_eq!(plan.status, Status::UpToDate);
    assert!(first(&plan, coredns::codes::KCP_CANNOT_MIGRATE).message.contains("only up to 1.12.0"));
    assert!(all(&to("v1.9.7", "v1.12.1"), coredns::codes::KCP_CANNOT_MIGRATE).is_empty());

    for (release, tag, can) in [
        ("v1.13.5", "v1.14.7", false),
        ("v1.13.6", "v1.14.7", true),
        ("v1.13.8", "v1.15.0", true),
        ("v1.14.0", "v1.14.7", false),
        ("v1.14.1", "v1.14.7", true),
        ("v1.14.3", "v1.15.0", false),
        ("v1.14.4", "v1.15.0", true),
    ] {
        assert_eq!(all(&to(release, tag), coredns::codes::KCP_CANNOT_MIGRATE).is_empty(), can, "{release}");
    }
    let plan = to("v1.9.99", "v1.14.7");
    assert!(all(&plan, coredns::codes::KCP_CANNOT_MIGRATE).is_empty());
    assert!(first(&plan, coredns::codes::KCP_UNVERIFIED).message.contains("v1.9.99 is newer than v1.9.11"));
    assert!(all(&to("v1.9.99", "v1.12.1"), coredns::codes::KCP_UNVERIFIED).is_empty());

    let plan = to("v1.14.0", "v1.99.0");
    assert!(plan.status == Status::UpToDate && !first(&plan, coredns::codes::UNVERIFIED).is_error());
    first(&to("v1.14.0", "1.12.1"), coredns::codes::TAG_PREFIX);
}

#[test]
fn an_unchanged_cleared_skipped_or_corrected_tag_is_allowed() {
    let changes: [fn(&mut Site); 3] = [
        |site| site.kcp["spec"]["machineTemplate"]["metadata"] = json!({"labels": {"team": "dns"}}),
        |site| site.edit_config(json!({"clusterConfiguration": {"dns": null}})),
        |site| {
            site.kcp["metadata"]["annotations"] = json!({cluster_api::SKIP_ANNOTATION: "false"});
            site.edit_config(tagged("v1.8.0"));
        },
    ];
    for change in changes {
        let plan = propose("v1.14.0", "v1.99.0", change);
        assert_eq!((plan.status, plan.findings.len()), (Status::UpToDate, 1));
    }
    assert_eq!(propose("v1.14.0", "v1.11.9", |site| site.edit_config(tagged("v1.11.3"))).status, Status::UpToDate);
    assert_eq!(propose("v1.14.0", "v1.11.3", |site| site.edit_config(tagged("v1.11.9"))).status, Status::Blocked);
}
