//! Commands read only what they use.

use std::sync::{Arc, Mutex};

use kcp_tests::{
    Cluster, Kubernetes, Run, paths,
    post_upgrade::{MASTER, config_map, kubelet_config_of, node},
    proxy::Proxy,
};
use serde_json::json;

#[test]
fn nodes_are_listed_once_and_other_config_maps_are_not_read() {
    let cluster = Cluster::whole(Kubernetes::V1_34);
    let toleration = json!({"key": MASTER, "effect": "NoSchedule"});
    cluster.merge_patch(
        paths::COREDNS_DEPLOYMENT,
        &json!({"spec": {"template": {"spec": {"tolerations": [toleration]}}}}),
    );
    kubelet_config_of(23).iter().for_each(|leftover| drop(cluster.create(leftover)));
    cluster.create(&config_map("dashboard", json!({"json": "bulky-content"})));
    // The Node that decides comes after the first page.
    (0..205).for_each(|number| drop(cluster.post("/api/v1/nodes", &node(&format!("a-{number}"), "v1.34.3", &[], &[]))));
    cluster.create(&node("z-old", "v1.30.0", &[], &[MASTER]));

    let replies = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&replies);
    let proxy = Proxy::start(&cluster, move |request| {
        let response = request.forward()?;
        seen.lock().unwrap().push(response.text.clone());
        Some(response)
    });
    let run = |line: &str| cluster.kcp_command().env("KUBECONFIG", &proxy.kubeconfig).args(line.split(' ')).run();
    run("upgrade-plan --kubernetes-version 1.35").exits(1).says("z-old (1.30.0)").says("kubelet-config-1.23");
    let replies = std::mem::take(&mut *replies.lock().unwrap());
    assert_eq!(replies.iter().filter(|text| text.contains("z-old")).count(), 1);
    assert!(replies.iter().any(|text| text.contains("dashboard")));
    assert!(replies.iter().all(|text| !text.contains("bulky-content")));

    let removal = "removing its toleration";
    assert!(!run("coredns-plan").success().stdout.contains(removal));
    cluster.delete("/api/v1/nodes/z-old");
    run("coredns-plan").success().says(removal);
}
