//! How a difference is shown: its field, its values unless they are secret, and whether it matters.

use kcp_shared::{plan::Plan, rollout::codes};
use kcp_tests::cluster_api::{Site, usual_config};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use crate::{Question, RELEASES, all, fates, first, merge};

fn plan_after(release: &str, before: Value, after: Value) -> Plan {
    let mut config = usual_config();
    merge(&mut config, before);
    let mut site = Site::new(release, "fleet", "prod", config);
    site.edit_config(after);
    Question::about(&site).plan()
}

fn api_server(fields: Value) -> Value {
    json!({"clusterConfiguration": {"apiServer": fields}})
}

#[test]
fn fields_are_named_alike_in_both_versions() {
    for release in ["v1.10.10", "v1.14.0"] {
        let mut edit = api_server(json!({
            "certSANs": ["localhost", "api.example", "127.0.0.1"],
            "extraArgs": {"audit-log-maxage": "60", "profiling": "false", "tls-private-key-file": "/pki/tls.key"},
        }));
        edit["files"] = json!([{"path": "/etc/issue"}, {"path": "/etc/motd", "permissions": "0600", "content": "new"}]);
        edit["preKubeadmCommands"] = json!(["swapoff -a", "modprobe overlay"]);
        let expected = [
            r#"clusterConfiguration.apiServer.certSANs[1]: unset → "api.example""#,
            r#"clusterConfiguration.apiServer.extraArgs[audit-log-maxage]: "30" → "60""#,
            r#"clusterConfiguration.apiServer.extraArgs[tls-private-key-file]: unset → "/pki/tls.key""#,
            "files[/etc/motd].content: changed",
            r#"files[/etc/motd].permissions: "0644" → "0600""#,
            "files[/etc/issue]: added",
            r#"preKubeadmCommands[1]: unset → "modprobe …""#,
        ];
        assert_eq!(first(&plan_after(release, json!({}), edit), codes::MACHINE_ROLLOUT).details, expected);
    }
}

#[test]
fn no_secret_is_shown() {
    let holding = |secret: &str| {
        let token = format!("abc123.{secret}00000000");
        let mut config = api_server(json!({
            "extraArgs": {"oidc-client-secret": secret, "webhook": format!("https://ops:{secret}@hook.example"), "dsn": format!("password={secret}")},
            "extraEnvs": [{"name": "ANYTHING", "value": secret}],
        }));
        merge(
            &mut config,
            json!({
                "files": [{"path": "/etc/cloud.conf", "content": secret}],
                "users": [{"name": "ops", "passwd": secret}],
                "ignition": {"containerLinuxConfig": {"additionalConfig": secret}},
                "initConfiguration": {"bootstrapTokens": [{"token": token, "description": token}], "skipPhases": [secret.len().to_string()]},
                "joinConfiguration": {"nodeRegistration": {"kubeletExtraArgs": {"bootstrap-token": secret}}},
                "bootCommands": [format!("TOKEN={secret} enrol"), format!("docker login -p {secret}")],
            }),
        );
        config
    };
    let gone = json!({"files": null, "users": null, "ignition": null, "initConfiguration": null, "bootCommands": null, "clusterConfiguration": null});
    for release in RELEASES {
        for (before, after) in [
            (holding("hunter22"), holding("hunter33")),
            (json!({}), holding("hunter33")),
            (holding("hunter22"), gone.clone()),
        ] {
            let plan = plan_after(release, before, after);
            let text = serde_json::to_string(&plan).unwrap();
            assert_eq!(fates(&plan), "RRR");
            assert!(!text.contains("hunter") && !text.contains("k3x9qa"), "{text}");
        }
    }
}

#[test]
fn credentials_within_values_and_the_values_of_unknown_fields_are_hidden() {
    let holding = |secret: &str| {
        let mut config = api_server(json!({"extraArgs": {
            "a": format!("Bearer {secret}"),
            "b": format!("https://x.example/y?sig={secret}"),
            "c": format!("root:{secret}@tcp(db)/k"),
        }}));
        config["mounts"] = json!([["//srv/s", "/mnt", format!("user=a,pass={secret}"), format!("user=a%{secret}")]]);
        config["files"] = json!([{"path": "/etc/motd", "contents": secret, "label": secret}]);
        config["preKubeadmCommand"] = json!([format!("login -p {secret}")]);
        config["user"] = json!({"name": secret});
        config
    };
    for release in ["v1.10.10", "v1.14.0"] {
        for before in [json!({}), holding("hunter22")] {
            let text = serde_json::to_string(&plan_after(release, before, holding("hunter33"))).unwrap();
            assert!(!text.contains("hunter") && text.contains("files[/etc/motd].contents"), "{text}");
        }
    }
}

#[test]
fn a_difference_that_means_nothing_comes_with_the_way_to_avoid_it() {
    let motd = |more: Value| {
        let mut file = usual_config()["files"][0].clone();
        merge(&mut file, more);
        json!({"files": [file]})
    };
    for (release, edit, advice) in [
        (
            "v1.14.0",
            api_server(json!({"extraArgs": {"profiling": "false", "audit-log-maxage": "30"}})),
            "audit-log-maxage, profiling",
        ),
        ("v1.10.10", api_server(json!({"certSANs": ["127.0.0.1", "localhost"]})), "the order means nothing"),
        ("v1.10.10", json!({"ntp": {}}), "remove ntp"),
        ("v1.14.0", motd(json!({"append": false})), "remove files[/etc/motd].append"),
        ("v1.14.0", motd(json!({"content": "authorised use only"})), "final line breaks"),
    ] {
        let plan = plan_after(release, json!({}), edit);
        let [needless] = all(&plan, codes::NEEDLESS)[..] else { panic!("{plan:#?}") };
        assert!(
            needless.message.starts_with("this rollout is needless")
                && needless.fix.as_ref().unwrap().to_string().contains(advice)
        );
    }
}

#[test]
fn order_that_matters_is_not_called_needless() {
    let repeated = |values: [&str; 2]| {
        api_server(json!({"extraArgs": values.map(|value| json!({"name": "issuer", "value": value}))}))
    };
    for (before, after) in [
        (json!({"bootCommands": ["mount", "sync"]}), json!({"bootCommands": ["sync", "mount"]})),
        (repeated(["a", "b"]), repeated(["b", "a"])),
        (json!({}), json!({"joinConfiguration": {"nodeRegistration": {"taints": []}}})),
    ] {
        let plan = plan_after("v1.14.0", before, after);
        assert!(fates(&plan).ends_with("RR") && all(&plan, codes::NEEDLESS).is_empty(), "{plan:#?}");
    }
}

/// Any JSON, over the names that the planner treats specially.
fn any_fields() -> impl Strategy<Value = Value> {
    let names = "clusterConfiguration initConfiguration joinConfiguration apiServer extraArgs featureGates name value path \
        files timeouts timeoutForControlPlane controlPlane discovery nodeRegistration taints bootstrapTokens ttl diskSetup partitions";
    let name = proptest::sample::select(names.split(' ').map(str::to_owned).collect::<Vec<_>>());
    let leaf = proptest::sample::select(vec![
        json!(null),
        json!(""),
        json!("a"),
        json!("4m"),
        json!(0),
        json!(false),
        json!(true),
    ]);
    let fields =
        move |value| proptest::collection::btree_map(name.clone(), value, 0..4).prop_map(|fields| json!(fields));
    let nested = fields.clone();
    fields(leaf.prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![1 => proptest::collection::vec(inner.clone(), 0..3).prop_map(Value::from), 3 => nested(inner)]
    }).boxed())
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_configuration_makes_the_planner_panic(kcp in any_fields(), machine in any_fields(), is_new: bool) {
        let mut site = Site::usual(if is_new { "v1.11.0" } else { "v1.10.0" });
        site.kcp["spec"]["kubeadmConfigSpec"] = kcp;
        site.configs[0]["spec"] = machine;
        let plan = Question::without_release(&site).plan();
        prop_assert!(!plan.summary.is_empty());
    }

    /// `true` and a text are never unset, wherever they are, so one that changes must roll.
    #[test]
    fn a_changed_value_outside_the_three_blocks_always_rolls(around in any_fields(), release in 0..RELEASES.len()) {
        let holding = |text: &str| json!({"ntp": {"later": [around, {"deep": text}, around]}});
        let plan = plan_after(RELEASES[release], holding("one"), holding("two"));
        prop_assert!(!fates(&plan).contains('k'));
        let plan = plan_after(RELEASES[release], holding("one"), json!({}));
        prop_assert!(!fates(&plan).contains('R'));
    }
}
