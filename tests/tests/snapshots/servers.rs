//! The apply commands, and the plans that need a real API server.

use std::fs;

use kcp_tests::{
    Cluster, Daemon, Kubernetes, Webhook,
    cluster_api::{Site, install_small_crds, inventory},
    kubelet::{Fate, Kubelet},
    management::{Management, releases::Releases},
    paths,
    post_upgrade::{CONTROL_PLANE, MASTER, node},
    reviews, wait_until,
};
use serde_json::json;

use crate::{management::use_releases, transcript::Transcript, webhook::ask};

const PROD: &str = "--kubeconfig admin.conf --context prod";

fn write_kubeconfig(run: &Transcript, file: &str, context: &str, cluster: &Cluster) {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": context,
        "clusters": [{"name": context, "cluster": {"server": cluster.url(), "certificate-authority": cluster.ca_file()}}],
        "users": [{"name": "admin", "user": {"token": cluster.token()}}],
        "contexts": [{"name": context, "context": {"cluster": context, "user": "admin"}}],
    });
    run.write(file, &config.to_string());
}

fn against(cluster: &Cluster) -> Transcript {
    let mut run = Transcript::new();
    write_kubeconfig(&run, "admin.conf", "prod", cluster);
    // Which states a wait sees on its way is a matter of timing.
    run.filter(r"(?m)^(\[.* …\n)(  .*\n)+", "$1");
    // So is how many pods have failed by the time that the first is noticed.
    run.filter(r"(?m)^(  Pod .*\n)(  Pod .*\n)+", "$1");
    run.filter(r"127\.0\.0\.1:\d+", "[SERVER]");
    run.filter(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "[UID]");
    run.filter(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[TIME]");
    run.filter(r#"("resourceVersion": |/resourceVersion",\s+"value": )"\d+""#, r#"$1"[NUMBER]""#);
    run.filter(r"coredns-[0-9a-z]{6,10}-[0-9a-z]{5}\b", "coredns-[POD]");
    run
}

/// Has CoreDNS roll out. The pods of v1.12.3 crash.
fn run_pods(cluster: &Cluster) -> (Kubelet, Daemon) {
    let kubelet = Kubelet::start(cluster, |pod| {
        let image = pod["spec"]["containers"][0]["image"].as_str().unwrap();
        if image.ends_with("v1.12.3") { Fate::CrashLoop } else { Fate::Ready }
    });
    let controllers = cluster.start_controllers("deployment,replicaset");
    wait_until("the first pods", || cluster.get(paths::COREDNS_DEPLOYMENT)["status"]["availableReplicas"] == 2);
    (kubelet, controllers)
}

#[test]
fn coredns() {
    let cluster = Cluster::whole(Kubernetes::V1_34);
    let _pods = run_pods(&cluster);
    let mut run = against(&cluster);
    run.text(&format!("coredns-plan {PROD}"));
    run.text(&format!("corefile-check {PROD}"));
    run.text(&format!("corefile-check {PROD} --coredns-version 1.9.3"));
    run.text(&format!("upgrade-plan {PROD}"));
    run.text("upgrade-plan --kubeconfig admin.conf --contexts prod --kubernetes-version 1.35");
    run.text(&format!("coredns-plan {PROD} --to v1.12.4"));
    run.text_and_json(&format!("coredns-plan {PROD} --to v1.9.3"));
    run.text(&format!("coredns-plan {PROD} -n edge --deployment dns"));
    run.text(&format!("coredns-plan {PROD} --as nobody"));
    run.text("coredns-plan --kubeconfig admin.conf --context staging");

    let apply = format!("coredns-apply {PROD} --settle 0");
    let rollback = format!("coredns-rollback {PROD} --settle 0");
    run.piped(&format!("{rollback} --yes"));
    run.piped(&format!("{apply} --yes"));
    run.piped(&format!("{apply} --to v1.9.3 --yes"));
    run.piped(&format!("{apply} --to v1.12.4"));
    run.piped(&format!("{apply} --to v1.12.4 --dry-run=server"));
    run.piped(&format!("{apply} --to v1.12.4 --yes"));
    run.piped(&format!("{rollback} --yes"));
    run.json(&format!("{apply} --to v1.12.4 --yes"));
    run.json(&format!("{rollback} --yes"));
    run.piped(&format!("{apply} --to v1.12.3 --yes"));
    run.check("server_coredns");
}

#[test]
fn coredns_through_a_kcp() {
    let (management, workload) = (Cluster::empty(Kubernetes::V1_34), Cluster::whole(Kubernetes::V1_34));
    let _pods = run_pods(&workload);
    install_small_crds(&management, "v1beta2");
    let site = Site::usual("v1.14.0");
    site.create_in(&management);
    management.create(&inventory("v1.14.0"));
    let mut run = against(&management);
    write_kubeconfig(&run, "workload.conf", "workload", &workload);
    let kcp = format!("prod-cp -n fleet {PROD}");
    let both = format!("{kcp} --workload-kubeconfig workload.conf --capi-version v1.14.0");
    run.text(&format!("coredns-plan {kcp}"));
    run.text(&format!("coredns-plan {both} --to v1.12.4"));
    run.text(&format!("coredns-plan {both} --to v1.9.3"));
    run.text(&format!("post-upgrade-plan {kcp} --workload-kubeconfig workload.conf"));
    run.text(&format!("rollout-plan -A {PROD} --kubernetes-version v1.34.1"));
    run.piped(&format!("coredns-apply {both} --to v1.12.4 --settle 0 --yes"));
    run.piped(&format!("coredns-rollback {both} --settle 0 --yes"));
    management.create(&site.kubeconfig_secret(&fs::read_to_string(workload.kubeconfig()).unwrap()));
    run.text(&format!("upgrade-plan -A {PROD} --kubernetes-version 1.34.1"));
    run.check("server_coredns_through_a_kcp");
}

#[test]
fn post_upgrade() {
    let cluster = Cluster::whole(Kubernetes::V1_34);
    let mut run = against(&cluster);
    run.piped(&format!("post-upgrade-apply {PROD} --yes"));
    cluster.create(&node("second", "v1.34.1", &[MASTER], &[CONTROL_PLANE]));
    cluster.delete("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/kubeadm:get-nodes");
    run.text(&format!("post-upgrade-plan {PROD}"));
    run.piped(&format!("post-upgrade-apply {PROD} --as nobody --yes"));
    run.json(&format!("post-upgrade-apply {PROD} --dry-run=server"));
    run.piped(&format!("post-upgrade-apply {PROD} --yes"));
    run.check("server_post_upgrade");
}

#[test]
fn management() {
    let site = Management::start(Releases::small());
    let mut run = against(&site.cluster);
    use_releases(&mut run, &site.releases);
    let flags = format!("{PROD} --config mirror.yaml");
    site.with_pods(|| {
        run.piped(&format!("cert-manager-apply {flags} --to v1.20.3 --yes"));
        run.text(&format!("cert-manager-plan {flags}"));
        run.piped(&format!("cert-manager-apply {flags} --yes"));
        run.json(&format!("cert-manager-apply {flags} --yes"));
        run.piped(&format!("providers-apply {flags} --core cluster-api:v1.13.5 -b - -c - --yes"));
        run.text(&format!("providers-plan {flags}"));
        run.piped(&format!("providers-apply {flags} --core cluster-api:v1.14.0 --yes"));
        run.json(&format!("providers-apply {flags} --core cluster-api:v1.14.0 --yes"));
        run.piped(&format!("providers-apply {flags} --core cluster-api:v1.13.5 --yes"));
    });
    run.check("server_management");
}

#[test]
fn webhook_that_reads_the_cluster() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let webhook = Webhook::start(&[&format!("--kubeconfig={}", cluster.kubeconfig().display())]);
    let mut run = against(&cluster);
    for (title, path, from, to) in [
        ("a misspelt plugin", paths::COREDNS_CONFIG_MAP, "loadbalance", "loadbalanse"),
        ("a server block that is not closed", paths::COREDNS_CONFIG_MAP, r"loadbalance\n}", "loadbalance"),
        ("a port that the probe does not ask", paths::COREDNS_CONFIG_MAP, "ready", "ready :9191"),
        ("a downgrade on which the Corefile does not load", paths::COREDNS_DEPLOYMENT, "v1.12.1", "v1.9.3"),
    ] {
        let old = cluster.get(path);
        let new = serde_json::from_str(&old.to_string().replace(from, to)).unwrap();
        ask(&mut run, &webhook, title, "/validate", &reviews::update(&old, &new));
    }
    run.check("server_webhook");
}
