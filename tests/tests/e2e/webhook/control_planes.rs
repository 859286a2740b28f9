//! The `cluster-api` overlay as shipped, with the rights that it grants.

use kcp_shared::cluster_api::SKIP_ANNOTATION;
use kcp_tests::{
    Kubernetes, REGISTRATIONS, Webhook,
    cluster_api::{Site, install, install_small_crds, inventory, real_crds, usual_config},
    wait_until,
};

use super::{
    install::{Service, apply, set_on_registrations, start_replicas},
    *,
};

fn config(patch: Value) -> Value {
    json!({"spec": {"kubeadmConfigSpec": patch}})
}

fn tag(tag: impl Into<Value>) -> Value {
    config(json!({"clusterConfiguration": {"dns": {"imageTag": tag.into()}}}))
}

fn site(release: &str) -> Site {
    let mut config = usual_config();
    config["clusterConfiguration"]["dns"] = json!({"imageTag": "v1.11.3"});
    Site::new(release, "fleet", "prod", config)
}

fn judges_edits(cluster: &Cluster, release: &str) {
    let site = site(release);
    site.create_in(cluster);
    cluster.create(&inventory(release));
    apply(cluster, "manifests/overlays/cluster-api");
    let service = Service::behind(cluster);
    set_on_registrations(cluster, "timeoutSeconds", 30.into());
    let replicas = start_replicas(cluster, &[]);
    service.route_to(&replicas);

    let path = cluster.path_of(&site.kcp);
    let propose = |patch: Value| cluster.try_patch(&format!("{path}?dryRun=All"), "merge", &patch);
    let warnings = |patch: Value| {
        let response = propose(patch);
        assert!(response.is_success(), "{response:?}");
        let text = |header: &String| header.trim_start_matches("299 - ").trim_matches('"').to_owned();
        response.warnings().iter().map(text).collect::<Vec<_>>()
    };
    wait_until("the API server to consult the webhook", || propose(tag("v1.9.3")).status == 403);
    assert!(cluster.get(REGISTRATIONS[0])["webhooks"][1]["matchConditions"].is_null());
    assert!(!cluster.get(REGISTRATIONS[1]).to_string().contains("cluster.x-k8s.io"));

    let secret_file = json!({"files": [{"path": "/etc/motd", "permissions": "0644", "content": "hunter2"}]});
    assert_eq!(
        warnings(config(secret_file)),
        ["[machine-rollout] this edit replaces 3 of 3 Machines: files[/etc/motd].content"]
    );
    let joined_only = config(json!({"joinConfiguration": {"skipPhases": ["preflight"]}}));
    assert!(warnings(joined_only)[0].ends_with("2 of 3 Machines: joinConfiguration.skipPhases[0]"));
    assert!(warnings(json!({"spec": {"version": "v1.34.1"}}))[0].ends_with("3 of 3 Machines: spec.version"));
    for harmless in
        [tag("v1.12.1"), json!({"spec": {"replicas": 5}}), config(json!({"clusterConfiguration": {"dns": null}}))]
    {
        assert_eq!(warnings(harmless), [""; 0]);
    }
    assert!(warnings(tag("v1.99.0")).iter().any(|warning| warning.starts_with("[coredns-kcp-cannot-migrate]")));
    assert!(denial(&propose(tag("v1.11.9"))).contains("[coredns-unreleased]"));

    let mut skipped = tag("v1.9.3");
    skipped["metadata"] = json!({"annotations": {SKIP_ANNOTATION: ""}});
    assert_eq!(warnings(skipped), [""; 0]);
    let denied = denial(&propose(tag("v1.9.3")));
    assert!(denied.contains("[coredns-downgrade] CoreDNS v1.11.3 → v1.9.3 is a downgrade"), "{denied}");
    let way_out: Vec<_> = denied.rsplit_once("override: kubectl ").unwrap().1.split(' ').collect();
    cluster.kubectl(&way_out).success();
    assert!(warnings(tag("v1.9.3"))[0].starts_with("[coredns-overridden]"));
    denial(&propose(tag("v1.10.1")));

    // Undoing an edit before any Machine was replaced replaces none.
    cluster.merge_patch(&path, &config(json!({"verbosity": 5})));
    assert_eq!(warnings(config(json!({"verbosity": null}))), [""; 0]);

    let account = "--as=system:serviceaccount:kcp-system:kcp-webhook";
    cluster.kubectl(&["auth", "can-i", "get", "secrets/prod-kubeconfig", "-n=fleet", account]).exits(1).says("no");
    cluster.delete("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/kcp-webhook-cluster-api");
    wait_until("it to say that it cannot tell", || {
        warnings(config(json!({"verbosity": 7})))[0].contains("may replace Machines")
    });
    denial(&propose(tag("v1.10.1")));
    assert!(replicas.iter().all(|replica| !replica.process.log().contains("hunter2")));
}

#[test]
fn judges_v1beta1_under_small_crds() {
    let cluster = Cluster::empty(Kubernetes::V1_34);
    install_small_crds(&cluster, "v1beta1");
    judges_edits(&cluster, "v1.10.10");
}

#[test]
fn judges_v1beta2_under_the_real_crds() {
    let Some(crds) = real_crds("v1.14") else { return };
    let cluster = Cluster::empty(Kubernetes::V1_34);
    install(&cluster, crds);
    judges_edits(&cluster, "v1.14.0");
}

#[test]
fn without_a_cluster_the_tag_is_still_judged_and_nothing_is_mutated() {
    let (webhook, old) = (Webhook::start(&[]), site("v1.14.0").kcp);
    let review = |stage, patch: Value| {
        let mut new = old.clone();
        json_patch::merge(&mut new, &patch);
        let kind =
            json!({"group": "controlplane.cluster.x-k8s.io", "version": "v1beta2", "kind": "KubeadmControlPlane"});
        let request = json!({"uid": "1", "kind": kind, "operation": "UPDATE", "object": new, "oldObject": old});
        webhook.post(stage, json!({"request": request}).to_string()).json()["response"].take()
    };
    assert_eq!(review("/validate", tag("v1.9.3"))["allowed"], false);
    assert_eq!(review("/mutate", tag("v1.9.3")), json!({"uid": "1", "allowed": true}));
    for (patch, said) in
        [(config(json!({"verbosity": 2})), "may replace"), (json!({"spec": {"version": 7}}), "unchecked")]
    {
        let answer = review("/validate", patch);
        assert!(answer["allowed"] == true && answer["warnings"][0].as_str().unwrap().contains(said), "{answer}");
    }
}
