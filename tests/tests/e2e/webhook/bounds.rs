//! Writes that are costly to judge, connections that go silent, and the alerts for both.

use std::fs;

use futures::future::join_all;
use kcp_tests::{
    Kubernetes, Webhook,
    http::runtime,
    load::{Protocol, Target},
    proxy::Relay,
    repository_path, reviews,
    timing::peak_kib,
    wait_until,
};

use super::{install::set_on_registrations, *};

const BAD_BLOCK: &str = "bad.example {\n    forward .\n}\n";

fn network(number: usize) -> String {
    format!("10.{}.{}.0/25", number / 256, number % 256)
}

fn blocks(keys: impl Iterator<Item = String>) -> String {
    keys.map(|key| format!("{key} {{\n    forward . 192.0.2.53\n}}\n")).collect()
}

fn alert(name: &str) -> String {
    let alerts: Value =
        serde_saphyr::from_str(&fs::read_to_string(repository_path("manifests/alerts.yaml")).unwrap()).unwrap();
    let mut rules = alerts["groups"][0]["rules"].as_array().unwrap().iter();
    rules.find(|rule| rule["alert"] == name).expect(name)["expr"].as_str().unwrap().to_owned()
}

fn many_zones_are_really_judged(cluster: &Cluster, stock: &str) {
    let in_one_block = format!("{} {{\n    log\n}}\n", Vec::from_iter((0..3888).map(network)).join(":1 "));
    for zones in [blocks((0..1000).map(network)), in_one_block] {
        let text = format!("{stock}{zones}");
        let data = json!({ "data": { "Corefile": text, "Corefile-backup": text } });
        let stored = cluster.try_patch(paths::COREDNS_CONFIG_MAP, "merge", &data);
        assert!(stored.is_success() && stored.warnings().is_empty(), "{:?}", stored.warnings());
        assert!(denial(&propose_corefile(cluster, &format!("{text}{BAD_BLOCK}"))).contains("`forward` expects"));
    }
    cluster.merge_patch(paths::COREDNS_CONFIG_MAP, &json!({ "data": { "Corefile": stock, "Corefile-backup": null } }));
}

fn past_the_budget_a_write_is_warned_of_and_counted(cluster: &Cluster, webhook: &Webhook) {
    let multiplying = format!("(s) {{\n{}}}\n. {{\n{}}}\n", "log\n".repeat(4000), "import s\n".repeat(1000));
    let dense = format!(". {{\n{}}}\n", "log\n".repeat(250_000));
    for text in [multiplying, dense] {
        let response = propose_corefile(cluster, &text);
        assert!(response.is_success() && response.warnings()[0].contains("[review-not-checked]"), "{response:?}");
        denial(&propose_corefile(cluster, &format!("{BAD_BLOCK}{text}")));
    }
    assert_eq!(webhook.metric(&["kcp_webhook_reviews_total", r#"code="review-not-checked""#]), 2.0);
    assert!(alert("KcpWebhookAdmitsUnchecked").contains("review-not-checked"));
}

/// Over HTTP/2 they share one connection, on which those that wait must not hold up the others.
fn large_bad_writes_at_once_are_all_denied(cluster: &Cluster, webhook: &Webhook, stock: &str) {
    let text = format!("{stock}{}", format!("# {}\n", "-".repeat(997)).repeat(1000));
    write_corefile(cluster, &text).success();
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| denial(&propose_corefile(cluster, &format!("{text}{BAD_BLOCK}"))));
        }
    });
    let old = cluster.get(paths::COREDNS_CONFIG_MAP);
    let mut new = old.clone();
    new["data"]["Corefile"] = format!("{text}{BAD_BLOCK}").into();
    let review = bytes::Bytes::from(reviews::update(&old, &new).to_string());
    let target = Target::new(webhook.port.address(), "localhost", &webhook.ca, Protocol::Http1);
    let post = async || target.connect().await?.post("/validate?timeout=30s", review.clone()).await;
    for answer in runtime().block_on(join_all((0..24).map(|_| post()))) {
        assert!(String::from_utf8_lossy(&answer.unwrap()).contains(r#""allowed":false"#));
    }
}

fn a_skipped_webhook_moves_the_counter_that_is_alerted_on(cluster: &Cluster, webhook: Webhook) {
    set_on_registrations(cluster, "failurePolicy", "Ignore".into());
    drop(webhook);
    wait_until("the API server to fail open", || set_image(cluster, "v1.9.3").code == 0);
    let metrics = cluster.request("GET", "/metrics", "text/plain", None).text;
    let expression = alert("KcpWebhookSkipped");
    let (_, series) = expression.split_once("increase(").unwrap();
    let (metric, selector) = series.split_once('{').unwrap();
    assert!(selector.starts_with(r#"name=~".+[.]kubectl-kcp"}"#), "{selector}");
    for labels in [
        r#"name="validate.coredns.kubectl-kcp",type="validating""#,
        r#"name="mutate.coredns.kubectl-kcp",type="admit""#,
    ] {
        let moved = metrics.lines().filter(|line| line.contains("fail_open")).collect::<Vec<_>>();
        assert!(moved.iter().any(|line| line.starts_with(&format!("{metric}{{{labels}}} "))), "{moved:?}");
    }
}

#[test]
fn costly_writes_are_judged_or_reported_within_the_memory_limit() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let (webhook, stock) = (Webhook::register(&cluster, &[]), corefile(&cluster));
    many_zones_are_really_judged(&cluster, &stock);
    past_the_budget_a_write_is_warned_of_and_counted(&cluster, &webhook);
    large_bad_writes_at_once_are_all_denied(&cluster, &webhook, &stock);
    let peak = peak_kib(webhook.process.id());
    assert!(peak < MEMORY_CAP_KIB, "{peak} KiB");
    a_skipped_webhook_moves_the_counter_that_is_alerted_on(&cluster, webhook);
}

#[test]
fn a_cache_whose_connections_went_silent_is_not_trusted() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let relay = Relay::start(&cluster);
    let webhook = Webhook::start(&[&format!("--kubeconfig={}", relay.kubeconfig.display())]);
    let target = Target::new(webhook.port.address(), "localhost", &webhook.ca, Protocol::Http1);
    let respond = |review: &Value| {
        let answer = target.post_once("/validate?timeout=6s", review.to_string()).unwrap();
        serde_json::from_slice::<Value>(&answer).unwrap()["response"].take()
    };
    // An edit that needs CoreDNS 1.9.4 or later.
    let mut old = cluster.get(paths::COREDNS_CONFIG_MAP);
    let mut new = old.clone();
    new["data"]["Corefile"] = corefile(&cluster).replace("cache 30", "cache 60").into();
    old["data"]["Corefile"] = corefile(&cluster).replace("disable", "# disable").into();
    let edit = reviews::update(&old, &new);
    assert_eq!(respond(&edit), json!({ "uid": reviews::UID, "allowed": true }));

    relay.silence_open_connections();
    set_image(&cluster, "v1.9.3").success();
    // Far less than a watch takes to time out.
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(respond(&edit)["allowed"], false);

    relay.silence_all_connections();
    let unchecked = respond(&edit);
    assert!(unchecked["allowed"] == true && unchecked["warnings"].to_string().contains("out of reach"), "{unchecked}");
    assert_eq!(webhook.metric(&["reviews_total", r#"code="coredns-not-checked""#]), 1.0);
    assert!(alert("KcpWebhookAdmitsUnchecked").contains("coredns-not-checked"));
    // It stays ready, since it still applies the version rules and says what it did not check.
    assert!(webhook.admin("/readyz").is_success());
    assert_eq!(respond(&reviews::image_change("v1.9.3", "v1.9.2"))["allowed"], false);
}
