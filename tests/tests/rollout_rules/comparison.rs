//! The bootstrap comparison of each release, after an edit of a whole control plane.

use kcp_tests::cluster_api::{CONFIGURATION_ANNOTATION, Site, usual_config};
use serde_json::{Value, json};

use crate::{Question, expect, fates, merge};

fn edit(patch: Value) -> impl Fn(&mut Site) {
    move |site| site.edit_config(patch.clone())
}

fn usual_with(patch: Value) -> Value {
    let mut config = usual_config();
    merge(&mut config, patch);
    config
}

fn annotate(text: &'static str) -> impl Fn(&mut Site) {
    move |site| merge(&mut site.machines[1], json!({"metadata": {"annotations": {CONFIGURATION_ANNOTATION: text}}}))
}

#[test]
fn an_untouched_control_plane_is_kept() {
    expect(usual_config(), |_| {}, "kkk");
    expect(usual_with(json!({"clusterConfiguration": null})), |_| {}, "kkk");
}

#[test]
fn cluster_configuration_rolls_every_machine() {
    expect(usual_config(), edit(json!({"clusterConfiguration": {"certificatesDir": "/srv/pki"}})), "RRR");
    expect(usual_config(), edit(json!({"clusterConfiguration": {"imageRepository": "mirror.example"}})), "RRR");
    expect(usual_config(), edit(json!({"clusterConfiguration": {"featureGates": {"EtcdLearnerMode": false}}})), "RRR");
    expect(usual_config(), edit(json!({"clusterConfiguration": {"scheduler": {"extraArgs": {"v": ""}}}})), "RRR");
    expect(usual_config(), edit(json!({"clusterConfiguration": null})), "RRR");
}

#[test]
fn dns_rolls_only_up_to_v1_6_3() {
    for dns in [json!({"imageTag": "v1.12.1"}), json!({"imageRepository": "mirror.example/dns"})] {
        expect(usual_config(), edit(json!({"clusterConfiguration": {"dns": dns}})), "RRR kkk kkk kkk kkk kkk kkk kkk");
    }
}

#[test]
fn the_endpoint_is_ignored_from_v1_12() {
    let patch = json!({"clusterConfiguration": {"controlPlaneEndpoint": "api.example:6443"}});
    expect(usual_config(), edit(patch), "RRR RRR RRR RRR RRR kkk kkk kkk");
}

#[test]
fn a_machine_without_the_annotation_is_compared_only_from_v1_12() {
    let change = |site: &mut Site| {
        site.machines[1]["metadata"]["annotations"] = json!({});
        site.edit_config(json!({"clusterConfiguration": {"certificatesDir": "/srv/pki"}}));
    };
    expect(usual_config(), change, "RkR RkR RkR RkR RkR RRR RRR RRR");
}

#[test]
fn an_unparsable_annotation_rolls_until_it_is_no_longer_read() {
    for text in ["%%", "[]", "", r#"{"apiServer":{"extraArgs":[{"name":"profiling","value":"false"}]}}"#] {
        expect(usual_config(), annotate(text), "kRk kRk kRk kRk kRk kkk kkk kkk");
    }
}

#[test]
fn null_and_empty_annotations_match_an_absent_configuration() {
    for text in
        ["null", "{}", r#"{"etcd":{},"networking":{},"apiServer":{},"controllerManager":{},"scheduler":{},"dns":{}}"#]
    {
        expect(usual_with(json!({"clusterConfiguration": null})), annotate(text), "kkk");
    }
}

#[test]
fn an_old_annotation_is_converted_and_its_unknown_keys_ignored() {
    let old = r#"{"useHyperKubeImage":true,"dns":{"type":"CoreDNS"},"controllerManager":{"extraArgs":{"cloud-provider":"external"}},
        "apiServer":{"extraArgs":{"profiling":"false","audit-log-maxage":"30"},"certSANs":["localhost","127.0.0.1"]}}"#;
    expect(usual_config(), annotate(old), "kkk");
}

#[test]
fn an_init_change_rolls_the_first_machine_until_v1_12_finds_the_join_block_equal() {
    let patch = json!({"initConfiguration": {"nodeRegistration": {"name": "renamed"}}});
    expect(usual_config(), edit(patch), "Rkk Rkk Rkk Rkk Rkk kkk kkk kkk");
}

#[test]
fn a_join_change_rolls_the_joined_machines() {
    expect(usual_config(), edit(json!({"joinConfiguration": {"nodeRegistration": {"name": "renamed"}}})), "kRR");
    let endpoint = json!({"joinConfiguration": {"controlPlane": {"localAPIEndpoint": {"bindPort": 7443}}}});
    expect(usual_config(), edit(endpoint), "kRR");
}

#[test]
fn a_change_to_both_blocks_rolls_all() {
    let block = json!({"patches": {"directory": "/etc/kubernetes/patches"}});
    expect(usual_config(), edit(json!({"initConfiguration": block, "joinConfiguration": block})), "RRR");
}

#[test]
fn the_first_machine_is_recast_as_a_joined_one_field_by_field() {
    let shared = json!({"patches": {"directory": "/patches"}, "skipPhases": ["addon/kube-proxy"]});
    let endpoint = json!({"localAPIEndpoint": {"bindPort": 7443}});
    let mut config = usual_with(json!({"initConfiguration": shared, "joinConfiguration": shared}));
    merge(
        &mut config,
        json!({"initConfiguration": endpoint, "joinConfiguration": {"controlPlane": endpoint, "caCertPath": "/ca.crt"}}),
    );
    merge(&mut config, json!({"initConfiguration": {"bootstrapTokens": [{"token": "aaaaaa.bbbbbbbbbbbbbbbb"}]}}));
    expect(config, edit(json!({"initConfiguration": null})), "Rkk Rkk Rkk Rkk Rkk kkk kkk kkk");
}

#[test]
fn what_the_bootstrap_controller_adds_to_a_join_block_is_ignored() {
    expect(usual_with(json!({"joinConfiguration": null})), |_| {}, "kkk");
    let discovery = json!({"joinConfiguration": {"discovery": {"file": {"kubeConfigPath": "/etc/discovery.conf"}}}});
    expect(usual_config(), edit(discovery), "kkk");
}

#[test]
fn a_machines_own_endpoint_counts_from_v1_12() {
    let own = json!({"spec": {"joinConfiguration": {"controlPlane": {"localAPIEndpoint": {"advertiseAddress": "192.0.2.7"}}}}});
    expect(usual_config(), |site| merge(&mut site.configs[2], own.clone()), "kkk kkk kkk kkk kkk kkR kkR kkR");
}

#[test]
fn removing_the_join_block_rolls_from_v1_11() {
    expect(usual_config(), edit(json!({"joinConfiguration": null})), "kkk kkk kkk kRR kRR kRR kRR kRR");
    // Defaulting fills the block first, so upstream's exemption for an empty one never applies.
    expect(usual_config(), edit(json!({"joinConfiguration": {"nodeRegistration": null}})), "kRR");
}

#[test]
fn the_init_block_that_the_bootstrap_controller_adds_rolls_until_v1_11() {
    expect(usual_with(json!({"initConfiguration": null})), |_| {}, "Rkk Rkk Rkk kkk kkk kkk kkk kkk");
}

#[test]
fn type_names_inside_the_blocks_are_ignored() {
    let mut site = Site::usual("v1.10.10");
    let named = |kind| json!({"apiVersion": "kubeadm.k8s.io/v1beta3", "kind": kind});
    merge(&mut site.configs[0], json!({"spec": {"initConfiguration": named("InitConfiguration")}}));
    merge(&mut site.configs[1], json!({"spec": {"joinConfiguration": named("JoinConfiguration")}}));
    assert_eq!(fates(&Question::about(&site).plan()), "kkk");
}

#[test]
fn files_commands_and_users_roll() {
    for patch in [
        json!({"files": [{"path": "/etc/issue"}]}),
        json!({"postKubeadmCommands": ["sync"]}),
        json!({"users": [{"name": "ops"}]}),
        json!({"mounts": [["LABEL=etcd", "/var/lib/etcd"]]}),
        json!({"format": "ignition"}),
        json!({"fieldOfALaterRelease": "on"}),
    ] {
        expect(usual_config(), edit(patch), "RRR");
    }
}

#[test]
fn defaults_equal_absence() {
    let node = json!({"nodeRegistration": {"imagePullPolicy": "IfNotPresent", "name": ""}});
    expect(
        usual_config(),
        edit(json!({"format": "cloud-config", "initConfiguration": node, "joinConfiguration": node})),
        "kkk",
    );
    expect(
        usual_config(),
        edit(json!({"joinConfiguration": {"nodeRegistration": {"imagePullPolicy": "Always"}}})),
        "kRR",
    );
}

#[test]
fn empty_equals_absent_from_v1_11() {
    for patch in [
        json!({"users": []}),
        json!({"ntp": {}}),
        json!({"diskSetup": {"partitions": [], "filesystems": []}}),
        json!({"clusterConfiguration": {"etcd": {"local": {}}}}),
        json!({"clusterConfiguration": {"scheduler": {"extraArgs": {}, "extraEnvs": [], "extraVolumes": []}}}),
        json!({"initConfiguration": {"bootstrapTokens": [], "skipPhases": []}, "joinConfiguration": {"skipPhases": []}}),
    ] {
        expect(usual_config(), edit(patch), "RRR RRR RRR kkk kkk kkk kkk kkk");
    }
    let users = usual_with(json!({"users": [{"name": "ops"}]}));
    expect(
        users,
        edit(json!({"users": [{"name": "ops", "sshAuthorizedKeys": []}]})),
        "RRR RRR RRR kkk kkk kkk kkk kkk",
    );
}

#[test]
fn no_taints_differ_from_the_default_taint() {
    expect(usual_config(), edit(json!({"joinConfiguration": {"nodeRegistration": {"taints": []}}})), "kRR");
}

#[test]
fn zero_equals_absent_only_where_go_has_no_pointer() {
    expect(usual_config(), edit(json!({"verbosity": 0})), "RRR");
    expect(usual_with(json!({"ntp": {"servers": ["ntp.example"]}})), edit(json!({"ntp": {"enabled": false}})), "RRR");
    expect(usual_config(), edit(json!({"initConfiguration": {"localAPIEndpoint": {"bindPort": 0}}})), "kkk");
    let append = |site: &mut Site| site.kcp["spec"]["kubeadmConfigSpec"]["files"][0]["append"] = false.into();
    expect(usual_config(), append, "kkk kkk kkk RRR RRR RRR RRR RRR");
}

#[test]
fn durations_compare_by_value() {
    let timeout = |text| json!({"clusterConfiguration": {"apiServer": {"timeoutForControlPlane": text}}});
    let mut site = Site::new("v1.10.10", "fleet", "prod", usual_with(timeout("4m0s")));
    site.edit_config(timeout("240s"));
    assert_eq!(fates(&Question::about(&site).plan()), "kkk");
    site.edit_config(timeout("5m"));
    assert_eq!(fates(&Question::about(&site).plan()), "RRR");
}

#[test]
fn the_order_of_arguments_counts_in_v1beta2() {
    let reordered =
        json!({"clusterConfiguration": {"apiServer": {"extraArgs": {"profiling": "false", "audit-log-maxage": "30"}}}});
    expect(usual_config(), edit(reordered), "kkk kkk kkk RRR RRR RRR RRR RRR");
}

#[test]
fn the_health_timeout_counts_only_up_to_v1_11_3() {
    let fates_after = |release, timeouts: Value| {
        let mut site = Site::usual(release);
        site.edit_config(
            json!({"initConfiguration": {"timeouts": timeouts}, "joinConfiguration": {"timeouts": timeouts}}),
        );
        fates(&Question::about(&site).plan())
    };
    let releases = ["v1.11.3", "v1.11.4", "v1.12.0", "v1.14.0"];
    let health = releases.map(|release| fates_after(release, json!({"controlPlaneComponentHealthCheckSeconds": 300})));
    assert_eq!(health, ["RRR", "kkk", "kkk", "kkk"]);
    assert_eq!(releases.map(|release| fates_after(release, json!({"tlsBootstrapSeconds": 0}))), ["RRR"; 4]);
}

#[test]
fn the_local_mode_gate_is_expected_from_v1_12_for_the_versions_that_have_it() {
    let without_gate = |version: &'static str| {
        move |site: &mut Site| {
            site.kcp["spec"]["version"] = version.into();
            site.machines.iter_mut().for_each(|machine| machine["spec"]["version"] = version.into());
            let patch = json!({"spec": {"clusterConfiguration": {"featureGates": null}}});
            site.configs.iter_mut().for_each(|config| merge(config, patch.clone()));
        }
    };
    expect(usual_config(), without_gate("v1.30.9"), "kkk");
    expect(usual_config(), without_gate("v1.31.0-rc.1"), "kkk kkk kkk kkk kkk RRR RRR RRR");
    expect(usual_config(), without_gate("v1.36.0"), "kkk kkk kkk kkk kkk RRR kkk kkk");
    let off = json!({"clusterConfiguration": {"featureGates": {"ControlPlaneKubeletLocalMode": false}}});
    expect(usual_with(off), |_| {}, "kkk");
}

#[test]
fn labels_annotations_and_in_place_fields_never_roll() {
    let change = |site: &mut Site| {
        let metadata = json!({"metadata": {"labels": {"team": "dns"}, "annotations": {"note": "new"}}});
        merge(&mut site.kcp["spec"], json!({"machineTemplate": metadata, "replicas": 5}));
        merge(&mut site.kcp["spec"]["machineTemplate"], json!({"nodeDrainTimeout": "5m"}));
        let other = json!({"metadata": {"labels": {"team": "other"}, "annotations": {"note": "old"}}});
        site.configs.iter_mut().chain(&mut site.infrastructure).for_each(|part| merge(part, other.clone()));
        site.configs[1]["metadata"]["annotations"]["note"] = "new".into();
        site.infrastructure[1]["metadata"]["annotations"]["note"] = "new".into();
        site.configs[2]["metadata"]["labels"]["team"] = "dns".into();
        site.infrastructure[2]["metadata"]["labels"]["team"] = "dns".into();
        site.machines[0]["spec"]["failureDomain"] = "rack-9".into();
    };
    expect(usual_config(), change, "kkk");
}

#[test]
fn a_machine_with_no_bootstrap_reference_is_judged_by_its_annotation_alone() {
    let change = |patch: Value| {
        move |site: &mut Site| {
            site.machines[1]["spec"]["bootstrap"] = json!({"dataSecretName": "given"});
            site.edit_config(patch.clone());
        }
    };
    expect(usual_config(), change(json!({"verbosity": 4})), "RkR");
    let cluster = json!({"clusterConfiguration": {"certificatesDir": "/srv/pki"}});
    expect(usual_config(), change(cluster), "RRR RRR RRR RRR RRR RkR RkR RkR");
}
