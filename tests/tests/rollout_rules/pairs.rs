//! The situations of Cluster API's own filter tests: one bare KCP spec against one Machine's.
//!
//! A verdict has a letter for each of [`RELEASES`]: three that store v1beta1, two of v1.11, and three later ones.

use kcp_tests::cluster_api::{CONFIGURATION_ANNOTATION, Site};
use serde_json::{Value, json};

use crate::{Question, RELEASES, fates};

const KEPT: &str = "kkk kk kkk";
const REPLACED: &str = "RRR RR RRR";
/// No feature gate is expected of it.
const KUBERNETES: &str = "v1.29.6";

fn verdict(kcp: &Value, config: &Value, annotation: Option<&str>) -> String {
    let letters = RELEASES.map(|release| {
        let mut site = Site::usual(release);
        let mut in_its_version = |spec: &Value| {
            site.kcp["spec"]["kubeadmConfigSpec"] = json!({});
            site.edit_config(spec.clone());
            site.kcp["spec"]["kubeadmConfigSpec"].take()
        };
        (site.kcp["spec"]["kubeadmConfigSpec"], site.configs[0]["spec"]) =
            (in_its_version(kcp), in_its_version(config));
        site.kcp["spec"]["version"] = KUBERNETES.into();
        site.machines[0]["spec"]["version"] = KUBERNETES.into();
        site.machines[0]["metadata"]["annotations"] =
            annotation.map(|text| json!({CONFIGURATION_ANNOTATION: text})).into();
        fates(&Question::about(&site).plan()).remove(0)
    });
    [&letters[..3], &letters[3..5], &letters[5..]].map(String::from_iter).join(" ")
}

fn against_config(kcp: Value, config: Value) -> String {
    verdict(&kcp, &config, None)
}

/// The KubeadmConfig matches, so that only the annotation can differ.
fn against_annotation(configuration: Value, annotation: &str) -> String {
    let spec = cluster(configuration);
    verdict(&spec, &spec, Some(annotation))
}

fn cluster(configuration: Value) -> Value {
    json!({"clusterConfiguration": configuration})
}

fn init(block: Value) -> Value {
    json!({"initConfiguration": block})
}

fn join(block: Value) -> Value {
    json!({"joinConfiguration": block})
}

fn both(init: Value, join: Value) -> Value {
    json!({"clusterConfiguration": {}, "initConfiguration": init, "joinConfiguration": join})
}

/// A join block as the bootstrap controller leaves it on a control-plane Machine.
fn joined(mut block: Value) -> Value {
    block["controlPlane"] = json!({});
    join(block)
}

fn node(name: &str) -> Value {
    json!({"nodeRegistration": {"name": name}})
}

fn health(seconds: u32) -> Value {
    json!({"timeouts": {"controlPlaneComponentHealthCheckSeconds": seconds}})
}

#[test]
fn an_annotation_is_compared_by_value() {
    let indented = "{\n\t\"certificatesDir\": \"/pki/a\"\n}";
    assert_eq!(against_annotation(json!({"certificatesDir": "/pki/a"}), indented), KEPT);
    assert_eq!(against_annotation(json!({"certificatesDir": "/pki/b"}), indented), "RRR RR kkk");
    assert_eq!(against_annotation(json!({}), "null"), KEPT);
    assert_eq!(against_annotation(json!({}), "<none>"), "RRR RR kkk");
    assert_eq!(against_annotation(json!({"featureGates": {}}), "{}"), "RRR kk kkk");

    // v1beta2 has no such field.
    let named = r#"{"clusterName": "north"}"#;
    assert!(against_annotation(json!({"clusterName": "north"}), named).starts_with("kkk"));
    assert!(against_annotation(json!({"clusterName": "south"}), named).starts_with("RRR"));
    assert_eq!(against_annotation(json!({}), named), "RRR kk kkk");
}

#[test]
fn an_annotation_is_read_in_the_version_that_it_states() {
    let components = |arguments: Value| {
        let component = json!({"extraArgs": arguments});
        json!({"etcd": {}, "apiServer": component, "controllerManager": component, "scheduler": component, "dns": {"imageTag": "v1.11.3"}})
    };
    let kcp = || components(json!({"v": "3"}));
    let listed = |version: &str| {
        let mut recorded = components(json!([{"name": "v", "value": "3"}]));
        recorded["marshalVersion"] = version.into();
        recorded.to_string()
    };
    assert_eq!(against_annotation(kcp(), &kcp().to_string()), KEPT);
    assert_eq!(against_annotation(kcp(), &listed("v1beta2")), "RRR kk kkk");
    assert_eq!(against_annotation(kcp(), &listed("v9")), "RRR RR kkk");
}

#[test]
fn a_key_of_an_annotation_is_known_only_in_its_own_place() {
    assert_eq!(against_annotation(json!({}), r#"{"imageTag":"v1","scheduler":{"certSANs":["a"]}}"#), KEPT);
}

#[test]
fn two_dns_tags_and_a_machines_endpoint_differ_to_no_effect() {
    let dns = |tag| json!({"dns": {"imageRepository": "mirror.example", "imageTag": tag}});
    let mut made_with = dns("v1.11.1");
    let annotation = made_with.to_string();
    made_with["controlPlaneEndpoint"] = "192.0.2.10:6443".into();
    assert_eq!(verdict(&cluster(dns("v1.12.1")), &cluster(made_with), Some(&annotation)), "Rkk kk kkk");
}

#[test]
fn a_kubeadm_config_with_no_block_is_compared_by_its_cluster_configuration_from_v1_12() {
    let certificates = |folder| cluster(json!({"certificatesDir": folder}));
    assert_eq!(against_config(json!({}), json!({})), KEPT);
    assert_eq!(against_config(cluster(json!({})), cluster(json!({}))), KEPT);
    assert_eq!(against_config(certificates("/pki/a"), certificates("/pki/a")), KEPT);
    assert_eq!(against_config(certificates("/pki/a"), certificates("/pki/b")), "kkk kk RRR");
    assert_eq!(against_config(json!({"format": "cloud-config"}), json!({"format": ""})), KEPT);
}

#[test]
fn empty_blocks_match() {
    for config in [init(json!({})), join(json!({})), joined(json!({}))] {
        assert_eq!(against_config(both(json!({}), json!({})), config), KEPT);
    }
    assert_eq!(against_config(json!({}), joined(json!({}))), KEPT);
}

#[test]
fn a_first_machine_is_compared_with_the_init_block_and_from_v1_12_with_either() {
    assert_eq!(against_config(both(node("a"), node("b")), init(node("a"))), KEPT);
    assert_eq!(against_config(both(node("b"), node("b")), init(node("a"))), REPLACED);
    assert_eq!(against_config(both(node("b"), json!({})), init(node("a"))), REPLACED);
    assert_eq!(against_config(both(node("b"), json!({})), init(json!({}))), "RRR RR kkk");
}

#[test]
fn a_first_machine_matches_a_join_block_that_says_the_same() {
    let block = |health: u32, calls: u32| {
        json!({
            "timeouts": {"controlPlaneComponentHealthCheckSeconds": health, "kubernetesAPICallSeconds": calls},
            "patches": {"directory": "/srv/patches"},
            "skipPhases": ["preflight"],
            "nodeRegistration": {"name": "a", "kubeletExtraArgs": {"max-pods": "90"}},
        })
    };
    let endpoint = json!({"advertiseAddress": "192.0.2.7", "bindPort": 7443});
    let mut first = block(120, 45);
    first["localAPIEndpoint"] = endpoint.clone();
    for (calls, expected) in [(45, "RRR RR kkk"), (50, REPLACED)] {
        let mut wanted = block(300, calls);
        wanted["controlPlane"] = json!({"localAPIEndpoint": endpoint});
        wanted["caCertPath"] = "/srv/ca.crt".into();
        assert_eq!(against_config(join(wanted), init(first.clone())), expected);
    }
}

#[test]
fn a_joined_machine_is_compared_with_the_join_block() {
    assert_eq!(against_config(both(node("b"), node("a")), joined(node("a"))), KEPT);
    for config in [join(node("a")), joined(node("a"))] {
        assert_eq!(against_config(both(json!({}), node("b")), config), REPLACED);
    }
    // From v1.11 an empty block no longer says that it joined.
    assert_eq!(against_config(both(json!({}), node("b")), join(json!({}))), "RRR kk kkk");
    assert_eq!(against_config(init(json!({})), joined(node("a"))), "kkk RR RRR");
    assert_eq!(against_config(join(json!({})), joined(node("a"))), REPLACED);

    let mut own_endpoint = node("a");
    own_endpoint["controlPlane"] = json!({"localAPIEndpoint": {"advertiseAddress": "192.0.2.7", "bindPort": 7443}});
    assert_eq!(against_config(both(json!({}), node("a")), join(own_endpoint)), "kkk kk RRR");
}

#[test]
fn discovery_and_from_v1_11_4_the_health_timeout_may_differ() {
    let discovery = |token| json!({"discovery": {"tlsBootstrapToken": token}});
    assert_eq!(against_config(join(discovery("one")), joined(discovery("two"))), KEPT);
    for config in [joined(health(90)), join(health(90))] {
        assert!(against_config(both(json!({}), health(60)), config).ends_with("Rk kkk"));
    }
}

#[test]
fn a_file_differs_from_none_and_an_empty_list_only_up_to_v1_10() {
    let with_files = |files: Value| json!({"initConfiguration": {}, "joinConfiguration": {}, "files": files});
    for config in [init(json!({})), joined(json!({}))] {
        assert_eq!(against_config(with_files(json!([{"path": "/etc/issue"}])), config.clone()), REPLACED);
        assert_eq!(against_config(with_files(json!([])), config), "RRR kk kkk");
    }
}

#[test]
fn every_list_that_may_be_omitted_equals_none_from_v1_11() {
    let component = json!({"extraArgs": {}, "extraEnvs": [], "extraVolumes": []});
    let mut api_server = component.clone();
    api_server["certSANs"] = json!([]);
    let etcd =
        json!({"dataDir": "/srv/etcd", "extraArgs": {}, "extraEnvs": [], "serverCertSANs": [], "peerCertSANs": []});
    let full = cluster(json!({
        "etcd": {"local": etcd, "external": {"endpoints": []}}, "featureGates": {},
        "apiServer": api_server, "controllerManager": component, "scheduler": component,
    }));
    let bare = json!({"etcd": {"local": {"dataDir": "/srv/etcd"}}});
    assert_eq!(verdict(&full, &cluster(bare.clone()), Some(&bare.to_string())), "RRR kk kkk");

    let full = json!({"nodeRegistration": {"taints": [], "kubeletExtraArgs": {}, "ignorePreflightErrors": []}, "skipPhases": []});
    let bare = json!({"nodeRegistration": {"taints": []}});
    let with = |block: &Value, name: &str, value: Value| {
        let mut block = block.clone();
        block[name] = value;
        block
    };
    let tokens = |block, token: Value| init(with(block, "bootstrapTokens", json!([token])));
    let discovery = json!({"bootstrapToken": {"caCertHashes": []}, "file": {"kubeConfig": {"user": {"exec": {"args": [], "env": []}}}}});
    for (kcp, config) in [
        (init(with(&full, "bootstrapTokens", json!([]))), init(bare.clone())),
        (tokens(&full, json!({"usages": [], "groups": []})), tokens(&bare, json!({}))),
        (join(with(&full, "discovery", discovery)), joined(bare.clone())),
    ] {
        assert_eq!(against_config(kcp, config), "RRR kk kkk");
    }
}
