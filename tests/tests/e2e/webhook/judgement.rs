//! What an admin sees through kubectl, with the webhook registered on a real API server.

use kcp_tests::{Cluster, Kubernetes, Run, Webhook, paths, reviews, wait_until};
use serde_json::json;

use super::*;

fn generation(cluster: &Cluster) -> Value {
    cluster.get(paths::COREDNS_DEPLOYMENT)["metadata"]["generation"].clone()
}

fn a_downgrade_is_denied_until_overridden(cluster: &Cluster, webhook: &Webhook) {
    let denied = set_image(cluster, "v1.9.3").exits(1).stderr;
    let (_, message) = denied.split_once("denied the request: ").expect(&denied);
    let lines: Vec<_> = message.lines().collect();
    assert_eq!(
        lines[0],
        "[coredns-downgrade] CoreDNS v1.12.1 → v1.9.3 is a downgrade, and the Corefile would not load on it:"
    );
    assert_eq!(lines[1], "  line 17: `disable` in `cache` needs 1.9.4 or later");
    let [.., fix, way_out] = lines[..] else { panic!("{message}") };
    assert_eq!(fix, "fix:      kubectl kcp coredns-plan --to v1.9.3 --allow-downgrade");
    assert!(way_out.starts_with("override: kubectl -n kube-system annotate deploy/coredns --overwrite kubectl-kcp/"));

    run_override(cluster, message);
    set_image(cluster, "v1.9.2").exits(1).says("[coredns-downgrade]");
    set_image(cluster, "v1.9.3").success().says("Warning: [coredns-overridden]");
    assert_eq!(set_image(cluster, "v1.12.1").success().stderr, "");
    // The token went with the change that it admitted.
    set_image(cluster, "v1.9.3").exits(1).says("[coredns-downgrade]");

    let logged = |verdict: &str| {
        let lines = webhook.log().into_iter().filter(|line| line["verdict"] == verdict);
        lines.map(|line| json!([line["user"], line["code"]])).collect::<Vec<_>>()
    };
    assert_eq!(logged("denied"), vec![json!(["kubernetes-admin", "coredns-downgrade"]); 3]);
    assert_eq!(logged("overridden"), [json!(["kubernetes-admin", "coredns-downgrade"])]);
    assert_eq!(webhook.metric(&["reviews_total", "denied", "coredns-downgrade"]), 3.0);
    assert!(webhook.metric(&["review_duration_seconds_count"]) > 2.0);
}

fn a_typo_is_denied_with_its_line(cluster: &Cluster) {
    let stock = corefile(cluster);
    let broken = stock.replace("forward", "forwrd");
    let denied = denial(&write_corefile(cluster, &broken));
    assert!(
        denied.contains("\n  line 13: ") && denied.contains("`forwrd`") && denied.contains("`forward`"),
        "{denied}"
    );
    assert!(denial(&write_corefile(cluster, &stock.replace("    ready\n", ""))).contains("[coredns-probe]"));

    run_override(cluster, &denied);
    write_corefile(cluster, &broken).success();
    // Broken as it now is, nothing but a further fault is denied.
    wait_until("a restart to be warned of", || {
        let restart = json!({ "spec": { "template": { "metadata": { "annotations": { "restartedAt": "now" } } } } });
        let response = cluster.try_patch(&format!("{}?dryRun=All", paths::COREDNS_DEPLOYMENT), "merge", &restart);
        response.is_success() && response.warnings().concat().contains("[coredns-already-broken]")
    });
    kubectl(cluster, "rollout restart deploy/coredns").success().says("[coredns-already-broken]");
    for line in ["scale deploy/coredns --replicas=3", "label deploy/coredns cm/coredns team=dns"] {
        assert_eq!(kubectl(cluster, line).success().stderr, "");
    }
    write_corefile(cluster, &format!("# to do\n{broken}")).success();
    denial(&write_corefile(cluster, &broken.replace("loadbalance", "loadbalanse")));
    let repaired = write_corefile(cluster, &stock).warnings().concat();
    let (_, removal) = repaired.trim_end_matches('"').split_once("remove it with: kubectl ").expect(&repaired);
    cluster.kubectl_command().args(removal.split(' ')).run().success();
    denial(&write_corefile(cluster, &broken));
}

fn a_toleration_is_added_without_causing_a_rollout(cluster: &Cluster) {
    let mut manifest = cluster.get(paths::COREDNS_DEPLOYMENT);
    manifest["metadata"] = json!({ "name": "coredns", "namespace": "kube-system" });
    manifest["spec"]["template"]["spec"]["containers"][0]["image"] = image("v1.12.2").into();
    manifest["spec"]["template"]["spec"]["tolerations"] = json!([{ "key": MASTER, "effect": "NoSchedule" }]);
    let apply = || cluster.kubectl_command().args(["apply", "-f-"]).run_with_input(manifest.to_string()).success();
    apply().says(&format!("adding the toleration {{key: {CONTROL_PLANE}, effect: NoSchedule}}"));
    assert_eq!(tolerated_keys(&cluster.get(paths::COREDNS_DEPLOYMENT)), [CONTROL_PLANE]);
    let first = generation(cluster);
    apply();
    assert_eq!(generation(cluster), first);

    cluster.create(&json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": { "name": "old", "labels": { MASTER: "" } },
        "spec": { "taints": [{ "key": MASTER, "effect": "NoSchedule" }] },
    }));
    let tolerate_master = json!({ "tolerations": [{ "key": MASTER, "effect": "NoSchedule" }], "hostname": "dns" });
    let patched = cluster.merge_patch(paths::COREDNS_DEPLOYMENT, &pod_patch(tolerate_master));
    assert_eq!(tolerated_keys(&patched), [MASTER, CONTROL_PLANE]);
    cluster.delete("/api/v1/nodes/old");
}

fn warn_mode_only_warns(cluster: &Cluster) {
    let webhook = Webhook::register(cluster, &["--mode=warn"]);
    set_image(cluster, "v1.9.3").success().says("Warning: [coredns-downgrade] would be denied").says("line 17");
    let response = cluster.try_patch(paths::COREDNS_DEPLOYMENT, "merge", &pod_patch(json!({ "tolerations": null })));
    assert!(tolerated_keys(&response.success()).is_empty());
    assert!(response.warnings()[0].contains("[coredns-toleration] would be patched"), "{response:?}");
    assert_eq!(webhook.metric(&["reviews_total", "denied"]), 1.0);

    let _webhook = Webhook::register(cluster, &["--patch-tolerations=false"]);
    assert_eq!(set_image(cluster, "v1.12.1").success().stderr, "");
    assert!(tolerated_keys(&cluster.get(paths::COREDNS_DEPLOYMENT)).is_empty());
    set_image(cluster, "v1.11.1").exits(1);
    kubectl(cluster, "delete deploy/coredns cm/coredns").success();
}

#[test]
fn everyday_edits() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let webhook = Webhook::register(&cluster, &[]);
    a_downgrade_is_denied_until_overridden(&cluster, &webhook);
    a_typo_is_denied_with_its_line(&cluster);
    a_toleration_is_added_without_causing_a_rollout(&cluster);
    warn_mode_only_warns(&cluster);
}

#[test]
fn a_rollout_can_always_be_undone() {
    let cluster = Cluster::seeded(Kubernetes::V1_25);
    // The revision to go back to lacks the tolerations, so patching the undo would make a third.
    let before = pod_patch(json!({ "tolerations": null }));
    cluster.merge_patch(paths::COREDNS_DEPLOYMENT, &before);
    let _webhook = Webhook::register(&cluster, &[]);
    let replica_sets = || cluster.get("/apis/apps/v1/replicasets")["items"].as_array().unwrap().len();
    let controllers = cluster.start_controllers("deployment");
    wait_until("the first revision", || replica_sets() == 1);
    set_image(&cluster, "v1.99.0").success().says("[coredns-unverified]");
    wait_until("the second revision", || replica_sets() == 2);
    drop(controllers);
    let report = |available: &str| {
        let status = json!({ "status": { "conditions": [{ "type": "Available", "status": available }] } });
        cluster.merge_patch(&format!("{}/status", paths::COREDNS_DEPLOYMENT), &status);
    };

    report("True");
    set_image(&cluster, "v1.9.2").exits(1).says("[coredns-downgrade]");
    kubectl(&cluster, "rollout undo deploy/coredns").success().says("the previous revision's image");
    assert_eq!(running_image(&cluster), image("v1.9.3"));
    assert!(tolerated_keys(&cluster.get(paths::COREDNS_DEPLOYMENT)).is_empty());

    report("False");
    set_image(&cluster, "v1.9.2").success().says("the Deployment is unavailable");
    set_image(&cluster, "v1.6.2").exits(1).says("the Corefile would not load");
}

#[test]
fn undoing_an_overridden_change_does_not_bring_its_token_back() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let _webhook = Webhook::register(&cluster, &[]);
    let _controllers = cluster.start_controllers("deployment");
    let replica_sets = || cluster.get("/apis/apps/v1/replicasets")["items"].take();
    run_override(&cluster, &set_image(&cluster, "v1.9.3").exits(1).stderr);
    wait_until("the controller to copy the token", || replica_sets().to_string().contains("kubectl-kcp/override"));
    set_image(&cluster, "v1.9.3").success();
    wait_until("the second revision", || replica_sets()[1].is_object());

    kubectl(&cluster, "rollout undo deploy/coredns").success().says("[coredns-override-spent]");
    assert_eq!(running_image(&cluster), image("v1.12.1"));
    set_image(&cluster, "v1.9.3").exits(1).says("the Corefile would not load");
}

#[test]
fn it_follows_the_api_server_through_an_outage_and_an_upgrade() {
    let mut cluster = Cluster::seeded(Kubernetes::V1_25);
    let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig().display());
    let webhook = Webhook::start(&[&kubeconfig]);
    let stored = cluster.get(paths::COREDNS_CONFIG_MAP);
    let mut edited = stored.clone();
    edited["data"]["Corefile"] = corefile(&cluster).replace("forward", "forwrd").into();
    let respond = |path, review: Value| webhook.post(path, review.to_string()).success()["response"].clone();
    let typo = || respond("/validate", reviews::update(&stored, &edited));
    let tolerations_added = || {
        let response = respond("/mutate", reviews::image_change("v1.9.3", "v1.9.4"));
        assert_eq!(response["auditAnnotations"]["verdict"], "patched");
        response["warnings"].as_array().unwrap().len()
    };
    assert_eq!(typo()["auditAnnotations"]["verdict"], "denied");
    assert_eq!(tolerations_added(), 2);

    cluster.stop_api_server();
    let unchecked = typo();
    assert!(unchecked["allowed"] == true && unchecked["warnings"].to_string().contains("out of reach"), "{unchecked}");
    assert_eq!(respond("/validate", reviews::image_change("v1.9.3", "v1.9.2"))["allowed"], false);
    assert!(webhook.admin("/readyz").is_success());

    let mut late = Webhook::spawn(&[&kubeconfig]);
    late.process.wait_until("it listens", || std::net::TcpStream::connect(late.admin_port.address()).is_ok());
    assert!(late.admin("/readyz").text.contains("waiting for the API server"));
    drop(late);

    let rule = json!({ "level": "Metadata", "verbs": ["patch"] });
    cluster.write_file(
        "policy",
        json!({ "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule] }).to_string(),
    );
    cluster.start_api_server_with(Kubernetes::V1_34, &["--audit-policy-file=policy", "--audit-log-path=audit.log"]);
    assert_eq!(typo()["allowed"], false);
    assert_eq!(tolerations_added(), 1);

    let _registered = Webhook::register(&cluster, &[]);
    set_image(&cluster, "v1.9.2").exits(1);
    wait_until("the denial and the patch to be audited", || {
        let audit = std::fs::read_to_string(cluster.folder().join("audit.log")).unwrap();
        audit.contains(r#""validate.coredns.kubectl-kcp/code":"coredns-downgrade""#)
            && audit.contains(r#""mutate.coredns.kubectl-kcp/verdict":"patched""#)
    });
}
