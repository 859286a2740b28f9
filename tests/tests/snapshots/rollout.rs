use kcp_tests::cluster_api::{Site, inventory, usual_config};
use serde_json::json;

use crate::{
    inputs::{BARE_KCP, pinned_site},
    transcript::Transcript,
};

#[test]
fn as_it_stands() {
    let mut run = Transcript::new();
    let mut drifted = Site::new("v1.14.0", "tenant", "test", usual_config());
    drifted.machines[0]["spec"]["version"] = "v1.33.1".into();
    run.write_objects("dump/prod.yaml", &Site::usual("v1.14.0").objects());
    run.write_objects("dump/test.yaml", &drifted.objects());
    run.write_objects("dump/inventory.yaml", &[inventory("v1.14.0")]);
    run.write_objects("old.yaml", &Site::usual("v1.10.10").objects());
    run.write("bare.yaml", BARE_KCP);
    run.text_and_json("rollout-plan prod-cp -n fleet -f dump --exit-code");
    run.text_and_json("rollout-plan -A -f dump --exit-code");
    run.text("rollout-plan prod-cp -f dump --kubernetes-version v1.34.1");
    run.text("rollout-plan -f old.yaml --capi-version v1.12.2");
    run.text("rollout-plan -f old.yaml --capi-version v1.5.0");
    run.text("rollout-plan -f dump -n fleet --capi-version v1.99.0");
    run.text_and_json("rollout-plan -f bare.yaml");
    run.text("rollout-plan -f dump -n other");
    run.text("rollout-plan prod -f dump -n fleet");
    run.text("rollout-plan -f dump -o manifests");
    run.check("rollout_as_it_stands");
}

#[test]
fn proposed() {
    let mut run = Transcript::new();
    let site = pinned_site("v1.10.10", "v1.12.0");
    run.write_objects("dump.yaml", &site.objects());
    let config = |patch| json!({"kubeadmConfigSpec": patch});
    let edits = [
        ("flags", config(json!({"clusterConfiguration": {"apiServer": {"extraArgs": {"profiling": "true"}}}}))),
        ("secret", config(json!({"files": [{"path": "/etc/motd", "content": "hunter2"}]}))),
        ("joining", config(json!({"joinConfiguration": {"skipPhases": ["preflight"]}}))),
        ("dns", config(json!({"clusterConfiguration": {"dns": {"imageTag": "v1.12.1"}}}))),
        ("old-dns", config(json!({"clusterConfiguration": {"dns": {"imageTag": "v1.9.3"}}}))),
        ("leap", json!({"version": "v1.35.1"})),
        ("scale", json!({"replicas": 5})),
    ];
    for (name, spec) in edits {
        let mut manifest = site.manifest();
        json_patch::merge(&mut manifest["spec"], &spec);
        run.write_objects(&format!("{name}.yaml"), &[manifest]);
        run.text(&format!("rollout-plan -f dump.yaml --proposed {name}.yaml --capi-version v1.10.10"));
    }
    run.json("rollout-plan -f dump.yaml --proposed flags.yaml --capi-version v1.10.10 --exit-code");
    run.json("rollout-plan -f dump.yaml --proposed leap.yaml --capi-version v1.10.10");
    run.text_and_json("rollout-plan -f dump.yaml --proposed dns.yaml");
    run.write("stranger.yaml", BARE_KCP);
    run.text("rollout-plan -f dump.yaml --proposed stranger.yaml");
    run.check("rollout_proposed");
}
