//! What the webhook reads beside the objects that it is told of, with the rights that its manifests give.

use kcp_tests::{Kubernetes, REGISTRATIONS, Webhook, wait_until};

use super::{
    install::{Service, apply, set_on_registrations, start_replicas},
    *,
};

const CONFIG_MAPS: &str = "/api/v1/namespaces/kube-system/configmaps";
const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/roles";
const SOUND: &str = "coredns-5h8k2m7b9c";
const BROKEN: &str = "coredns-t7gd46fbmh";

/// The registrations fail closed, so that no write passes because the webhook was skipped.
fn start(cluster: &Cluster) -> (Service, Vec<Webhook>) {
    let service = Service::behind(cluster);
    set_on_registrations(cluster, "timeoutSeconds", 30.into());
    set_on_registrations(cluster, "failurePolicy", "Fail".into());
    let replicas = start_replicas(cluster, &[]);
    service.route_to(&replicas);
    wait_until("the webhook to guard", || propose_corefile(cluster, "forwrd {\n forwrd\n}\n").status == 403);
    wait_until("the webhook to admit", || propose(cluster, json!({ "dnsPolicy": "Default" })).is_success());
    (service, replicas)
}

fn create(cluster: &Cluster, name: &str, data: Value) -> Response {
    let config_map = json!({ "metadata": { "name": name }, "data": data });
    cluster.request("POST", CONFIG_MAPS, "application/json", Some(&config_map))
}

fn edit(cluster: &Cluster, name: &str, corefile: &str) -> Response {
    cluster.try_patch(&format!("{CONFIG_MAPS}/{name}"), "merge", &json!({ "data": { "Corefile": corefile } }))
}

fn mounting(name: &str) -> Value {
    json!({ "volumes": [{ "name": "config-volume", "configMap": { "name": name } }] })
}

fn mount(cluster: &Cluster, name: &str) -> Response {
    cluster.try_patch(paths::COREDNS_DEPLOYMENT, "strategic-merge", &pod_patch(mounting(name)))
}

fn propose(cluster: &Cluster, pod: Value) -> Response {
    cluster.try_patch(&format!("{}?dryRun=All", paths::COREDNS_DEPLOYMENT), "strategic-merge", &pod_patch(pod))
}

#[track_caller]
fn assert_silent(response: Response) {
    assert!(response.is_success() && response.warnings().is_empty(), "{response:?}");
}

#[track_caller]
fn assert_not_checked(response: Response, reason: &str) {
    let says_why = |warning: &String| warning.contains("[coredns-not-checked]") && warning.contains(reason);
    assert!(response.is_success() && response.warnings().iter().any(says_why), "{response:?}");
}

fn follows_domain(replica: &Webhook, domain: Value) -> bool {
    let mut lines = replica.log().into_iter();
    lines.rfind(|line| line["message"] == "following the cluster domain").is_some_and(|line| line["domain"] == domain)
}

#[test]
fn config_maps_with_hashed_names_are_followed() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    apply(&cluster, "manifests");
    let earlier = json!([{ "name": "guarded-objects", "expression": "request.name == 'coredns'" }]);
    set_on_registrations(&cluster, "matchConditions", earlier);
    let (_service, replicas) = start(&cluster);
    let (sound, broken) = (corefile(&cluster), corefile(&cluster).replace("forward", "forwrd"));

    // One that no pod mounts harms nobody.
    assert_silent(create(&cluster, SOUND, json!({ "Corefile": sound })));
    assert_silent(create(&cluster, BROKEN, json!({ "Corefile": broken })));
    assert!(denial(&mount(&cluster, BROKEN)).contains("unknown plugin `forwrd`"));
    assert!(denial(&mount(&cluster, "coredns-2222222222")).contains("does not exist"));
    assert_not_checked(propose(&cluster, mounting("coredns-2222222222")), "a dry run does not create it");
    assert_not_checked(propose(&cluster, mounting("coredns-autoscaler")), "--coredns-config-maps");
    assert_silent(mount(&cluster, SOUND));

    let is_denied = || {
        let path = format!("{CONFIG_MAPS}/{SOUND}?dryRun=All");
        cluster.try_patch(&path, "merge", &json!({ "data": { "Corefile": broken } })).status == 403
    };
    wait_until("an edit of the mounted one to be denied", is_denied);
    assert_silent(edit(&cluster, SOUND, &sound.replace("errors", "errors\n    log")));
    set_image(&cluster, "v1.9.3").exits(1).says("needs 1.9.4");

    // The token is spent as it is for any other change.
    let denied = denial(&mount(&cluster, BROKEN));
    kubectl(&cluster, denied.split_once("override: kubectl -n kube-system ").unwrap().1).success();
    assert!(mount(&cluster, BROKEN).warnings().concat().contains("[coredns-overridden]"));
    assert!(cluster.get(paths::COREDNS_DEPLOYMENT)["metadata"]["annotations"]["kubectl-kcp/override"].is_null());
    assert_silent(mount(&cluster, SOUND));

    // The condition in the manifests selects what the webhook's own does.
    let reviews = || replicas.iter().map(|replica| replica.metric(&["reviews_total"])).sum::<f64>();
    let is_sent = |name: &str| {
        let (before, path) = (reviews(), format!("{CONFIG_MAPS}?dryRun=All"));
        cluster.post(&path, &json!({ "metadata": { "name": name } }));
        reviews() > before
    };
    let overlay = kcp_tests::repository_path("manifests/overlays/fail-closed");
    let built = kcp_shared::yaml::objects(&cluster.kubectl(&["kustomize", overlay.to_str().unwrap()]).success().stdout);
    let shipped = built.unwrap().into_iter().find(|object| object["kind"] == "ValidatingWebhookConfiguration").unwrap();
    let own = cluster.get(REGISTRATIONS[0])["webhooks"][0]["matchConditions"].take();
    for conditions in [own, shipped["webhooks"][0]["matchConditions"].clone()] {
        set_on_registrations(&cluster, "matchConditions", json!([{ "name": "none", "expression": "false" }]));
        wait_until("nothing to be sent", || !is_sent("coredns-custom"));
        set_on_registrations(&cluster, "matchConditions", conditions);
        wait_until("the condition to take effect", || is_sent("coredns-custom"));
        assert!(["coredns-custom-5h8k2m7b9c", "coredns-gggggggggg"].map(is_sent) == [true; 2]);
        assert!(["coredns-autoscaler", "coredns-5h8k2m7b9", "other-5h8k2m7b9c", "c"].map(is_sent) == [false; 4]);
    }
}

#[test]
fn kubeadms_settings_are_followed() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    apply(&cluster, "manifests");
    let (_service, replicas) = start(&cluster);
    let wait_for_domain = |domain: Value| {
        wait_until("the domain", || replicas.iter().all(|replica| follows_domain(replica, domain.clone())));
    };
    let is_patched = |metadata: Value| {
        let mut patch = pod_patch(json!({ "tolerations": null }));
        patch["metadata"] = metadata;
        let stored = cluster.try_patch(&format!("{}?dryRun=All", paths::COREDNS_DEPLOYMENT), "merge", &patch).success();
        tolerated_keys(&stored).contains(&CONTROL_PLANE)
    };

    wait_for_domain("cluster.local".into());
    create(&cluster, "kubelet-config", json!({ "kubelet": "clusterDomain: corp.internal\n" })).success();
    wait_for_domain("corp.internal".into());
    assert!(is_patched(json!({})));
    assert!(!is_patched(json!({ "labels": { "addonmanager.kubernetes.io/mode": "Reconcile" } })));

    cluster.delete(&format!("{CONFIG_MAPS}/kubelet-config"));
    cluster.delete(paths::KUBEADM_CONFIG);
    wait_for_domain(Value::Null);
    assert!(!is_patched(json!({})));
    assert!(is_patched(json!({ "annotations": { "kubectl-kcp/manage-tolerations": "true" } })));
}

#[test]
fn the_rights_of_the_last_release_still_do() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    apply(&cluster, "manifests");
    cluster.delete(&format!("{ROLES}/kcp-webhook-cluster-domain"));
    let is_get = json!({ "op": "test", "path": "/rules/4/verbs", "value": ["get"] });
    cluster
        .json_patch(&format!("{ROLES}/kcp-webhook-coredns"), &json!([is_get, { "op": "remove", "path": "/rules/4" }]));
    let (_service, replicas) = start(&cluster);

    let broken = corefile(&cluster).replace("forward", "forwrd");
    assert_silent(create(&cluster, BROKEN, json!({ "Corefile": broken })));
    assert_not_checked(mount(&cluster, BROKEN), "is forbidden");
    assert!(tolerated_keys(&propose(&cluster, json!({ "tolerations": null })).json()).contains(&CONTROL_PLANE));
    for replica in &replicas {
        let log = replica.process.log();
        assert!(
            replica.admin("/readyz").is_success() && !log.contains("cannot watch") && !log.contains("domain"),
            "{log}"
        );
    }
}
