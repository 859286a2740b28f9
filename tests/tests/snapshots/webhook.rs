use base64::prelude::{BASE64_STANDARD, Engine};
use kcp_tests::{Webhook, reviews};
use serde_json::{Value, json};

use crate::{
    inputs::{healthy, objects, pinned_site},
    transcript::Transcript,
};

/// Records the answer as sent, and then the parts that JSON makes hard to read.
pub fn ask(run: &mut Transcript, webhook: &Webhook, title: &str, path: &str, review: &Value) {
    let response = webhook.post(path, review.to_string());
    let answer = response.json();
    run.note(&format!("# {title}\nPOST {path}: {}\n{answer:#}", response.status));
    if let Some(message) = answer["response"]["status"]["message"].as_str() {
        run.note(message);
    }
    if let Some(patch) = answer["response"]["patch"].as_str() {
        run.note(&String::from_utf8(BASE64_STANDARD.decode(patch).unwrap()).unwrap());
    }
}

/// The review of replacing some text in the object at `index` of the healthy cluster.
fn edit(index: usize, from: &str, to: &str) -> Value {
    reviews::update(&objects(&healthy())[index], &objects(&healthy().replace(from, to))[index])
}

#[test]
fn coredns() {
    let (mut run, webhook) = (Transcript::new(), Webhook::start(&[]));
    for (title, path, review) in [
        ("an upgrade", "/validate", edit(1, "v1.12.0", "v1.12.1")),
        ("a downgrade", "/validate", edit(1, "v1.12.0", "v1.9.3")),
        ("a tag that was never released", "/validate", edit(1, "v1.12.0", "v1.12.99")),
        ("a newer release", "/validate", edit(1, "v1.12.0", "v1.99.0")),
        ("a misspelt plugin, with no cluster to tell the release", "/validate", edit(0, "cache 30", "cach 30")),
        ("no toleration", "/mutate", reviews::image_change("v1.12.0", "v1.12.1")),
    ] {
        ask(&mut run, &webhook, title, path, &review);
    }
    let warning = Webhook::start(&["--mode=warn"]);
    ask(&mut run, &warning, "a downgrade, with --mode=warn", "/validate", &edit(1, "v1.12.0", "v1.9.3"));
    run.check("webhook_coredns");
}

#[test]
fn control_planes() {
    let (mut run, webhook) = (Transcript::new(), Webhook::start(&[]));
    let old = pinned_site("v1.14.0", "v1.12.0");
    for (title, patch) in [
        ("a downgrade of CoreDNS", json!({"clusterConfiguration": {"dns": {"imageTag": "v1.9.3"}}})),
        ("a newer CoreDNS", json!({"clusterConfiguration": {"dns": {"imageTag": "v1.99.0"}}})),
        ("an edit that replaces Machines", json!({"preKubeadmCommands": ["true"]})),
    ] {
        let mut new = old.clone();
        new.edit_config(patch);
        ask(&mut run, &webhook, title, "/validate", &reviews::update(&old.kcp, &new.kcp));
    }
    run.check("webhook_control_planes");
}
