//! The write sequences of kubeadm and KubeadmControlPlane, which must pass step by step.

use kcp_tests::{Cluster, Kubernetes, Webhook, paths, wait_for};
use serde_json::json;

use super::*;

const STUB_DOMAIN: &str = "corp.example:53 {\n    forward . 192.0.2.53\n}\n";

/// Both writers send a fresh object, with no labels, annotations or other keys.
fn put_config_map(cluster: &Cluster, data: Value) -> Response {
    let object = json!({ "metadata": { "name": "coredns", "namespace": "kube-system" }, "data": data });
    cluster.request("PUT", paths::COREDNS_CONFIG_MAP, "application/json", Some(&object))
}

fn volumes(key: &str) -> Value {
    json!([{ "name": "config-volume", "configMap": { "name": "coredns", "items": [{ "key": key, "path": "Corefile" }] } }])
}

fn replay_kcp(cluster: &Cluster, new: &str, tag: &str) {
    let old = corefile(cluster);
    put_config_map(cluster, json!({ "Corefile": old, "Corefile-backup": old })).success();
    cluster.merge_patch(paths::COREDNS_DEPLOYMENT, &pod_patch(json!({ "volumes": volumes("Corefile-backup") })));
    put_config_map(cluster, json!({ "Corefile": new, "Corefile-backup": old })).success();
    let mut containers = pod_of(&cluster.get(paths::COREDNS_DEPLOYMENT))["containers"].clone();
    containers[0]["image"] = image(tag).into();
    let last = pod_patch(json!({ "containers": containers, "volumes": volumes("Corefile") }));
    cluster.merge_patch(paths::COREDNS_DEPLOYMENT, &last);
}

#[test]
fn kubeadm_and_kcp_upgrade_through_the_webhook() {
    let cluster = Cluster::empty(Kubernetes::V1_25);
    let webhook = Webhook::register(&cluster, &[]);
    let addon = |kubeadm| cluster.kubeadm_phase(kubeadm, "addon coredns").success();

    addon(Kubernetes::V1_21);
    addon(Kubernetes::V1_25);
    assert_eq!(running_image(&cluster), image("v1.9.3"));
    // 1.34's stock Corefile lands beside 1.9.3, which does not know `disable`.
    addon(Kubernetes::V1_34);
    assert_eq!(running_image(&cluster), image("v1.12.1"));
    assert!(corefile(&cluster).contains("disable success"));
    assert_eq!(webhook.metric(&["reviews_total", "coredns-mid-upgrade"]), 1.0);
    addon(Kubernetes::V1_34);

    // A cluster of 2020, whose custom Corefile has to be migrated.
    let old_pod = json!({ "containers": [{ "name": "coredns", "image": "k8s.gcr.io/coredns:1.6.7" }] });
    let uncached = " {\n       disable success cluster.local\n       disable denial cluster.local\n    }";
    let modern = corefile(&cluster).replace(uncached, "") + STUB_DOMAIN;
    let ancient = modern.replace(" {\n       max_concurrent 1000\n    }", "").replace("ttl 30", "upstream");
    let go_back = |webhook: Webhook| {
        assert_eq!(webhook.metric(&["reviews_total", "denied"]), 0.0);
        webhook.unregister(&cluster);
        put_config_map(&cluster, json!({ "Corefile": ancient, "notes": "lost on the way" })).success();
        cluster.try_patch(paths::COREDNS_DEPLOYMENT, "strategic-merge", &pod_patch(old_pod.clone())).success();
        Webhook::register(&cluster, &[])
    };
    let webhook = go_back(webhook);
    addon(Kubernetes::V1_25);
    let migrated = cluster.get(paths::COREDNS_CONFIG_MAP)["data"].clone();
    assert_eq!(migrated["Corefile-backup"], ancient);
    assert!(corefile(&cluster).contains("max_concurrent") && corefile(&cluster).contains("corp.example"));
    assert_eq!(webhook.metric(&["reviews_total", "coredns-mid-upgrade"]), 1.0);

    let webhook = go_back(webhook);
    replay_kcp(&cluster, &modern, "v1.8.6");
    // This one leaves a backup that equals the Corefile.
    replay_kcp(&cluster, &modern, "v1.9.3");
    assert_eq!(webhook.metric(&["reviews_total", "denied"]), 0.0);
    let too_new = modern.replace("cache 30", &format!("cache 30{uncached}"));
    let denied =
        wait_for("a denial", || Some(propose_corefile(&cluster, &too_new)).filter(|answer| !answer.is_success()));
    assert!(denial(&denied).contains("`disable` in `cache` needs 1.9.4 or later"));
}
