//! Edits that load, judged by the names that would still resolve, on a real API server.

use std::{fs, path::Path};

use kcp_tests::{Kubernetes, Webhook, tools, wait_until};

use super::*;

const SERVICE: &str = "kubernetes.default.svc.cluster.local";
const OUTSIDE: &str = "example.org";
const PLAIN: &str = ".:53 {\n    health\n    ready\n    kubernetes cluster.local\n    forward . 192.0.2.53\n}\n";

/// Each file of `broken/`, with what its denial names and the line.
const BROKEN: [(&str, &str, u32); 13] = [
    ("acl-block-all", SERVICE, 7),
    ("forward-missing-file", "/etc/resolv.cnf", 13),
    ("forward-self-svc", OUTSIDE, 13),
    ("forward-zone-only", OUTSIDE, 1),
    ("hosts-no-fallthrough", SERVICE, 7),
    ("k8s-endpoint", "/etc/coredns/kubeconfig", 9),
    ("no-forward", OUTSIDE, 1),
    ("no-kubernetes", SERVICE, 8),
    ("port-5353", SERVICE, 1),
    ("root-zone-narrowed", SERVICE, 1),
    ("stub-shadows-cluster", SERVICE, 25),
    ("template-nxdomain-all", SERVICE, 7),
    ("wrong-domain", SERVICE, 13),
];

fn corefiles(folder: &Path) -> Vec<(String, String)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn is_silent(response: &Response) -> bool {
    response.is_success() && response.warnings().is_empty()
}

#[track_caller]
fn assert_silent(cluster: &Cluster, text: &str) {
    let response = propose_corefile(cluster, text);
    assert!(is_silent(&response), "{text}\n{response:?}");
}

fn with_lines(lines: &str) -> String {
    PLAIN.replace("    ready\n", &format!("    ready\n{lines}\n"))
}

#[test]
fn edits_that_answer_nothing_are_denied_and_harmless_ones_pass_in_silence() {
    let Some(data) = tools::shared_path("data/dns") else { return };
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    write_corefile(&cluster, &fs::read_to_string(data.join("stock.Corefile")).unwrap()).success();
    let _webhook = Webhook::register(&cluster, &[]);

    let broken = corefiles(&data.join("broken"));
    assert_eq!(broken.len(), BROKEN.len());
    for (name, text) in broken {
        let (_, named, line) = BROKEN.iter().find(|(known, ..)| *known == name).expect(&name);
        let response = propose_corefile(&cluster, &text);
        assert!(!response.is_success(), "{name}: {response:?}");
        let (denied, place) = (denial(&response), format!("  line {line}: "));
        assert!(denied.lines().any(|it| it.starts_with(&place) && it.contains(named)), "{name}: {denied}");
        let code = if named.starts_with('/') { "[corefile-file-missing]" } else { "[coredns-not-serving]" };
        assert!(denied.contains(code), "{name}: {denied}");
    }

    let (to_a_sidecar, others): (Vec<_>, Vec<_>) =
        corefiles(&data.join("harmless")).into_iter().partition(|(name, _)| name == "sidecar");
    assert!(!others.is_empty());
    others.iter().for_each(|(_, text)| assert_silent(&cluster, text));

    let to_a_sidecar = &to_a_sidecar[0].1;
    let denied = denial(&propose_corefile(&cluster, to_a_sidecar));
    assert!(denied.contains("127.0.0.1:5053, where nothing in the pod listens"), "{denied}");
    let sidecar = json!({ "name": "proxy", "image": "registry.example/proxy:1" });
    let addition = json!([{ "op": "add", "path": "/spec/template/spec/containers/-", "value": sidecar }]);
    cluster.json_patch(paths::COREDNS_DEPLOYMENT, &addition);
    wait_until("the sidecar to count", || is_silent(&propose_corefile(&cluster, to_a_sidecar)));
}

fn narrow_rules_pass_in_silence(cluster: &Cluster) {
    for lines in [
        "template ANY AAAA {\n rcode NOERROR\n}",
        "hosts /etc/hosts corp.example {\n 192.0.2.50 registry.corp.example\n}",
        "hosts {\n 192.0.2.50 registry.corp.example\n fallthrough\n}",
        "template ANY ANY ads.example {\n rcode NXDOMAIN\n}",
        "acl example.org {\n block\n}",
    ] {
        assert_silent(cluster, &with_lines(lines));
    }
}

fn an_air_gap_takes_the_token_once(cluster: &Cluster) {
    let closed = PLAIN.replace("    forward . 192.0.2.53\n", "");
    let denied = denial(&write_corefile(cluster, &closed));
    assert!(denied.contains("[coredns-not-serving]") && denied.contains("no outside name"), "{denied}");
    run_override(cluster, &denied);
    let admitted = write_corefile(cluster, &closed);
    assert!(admitted.is_success() && admitted.warnings().concat().contains("[coredns-overridden]"), "{admitted:?}");

    kubectl(cluster, "annotate cm/coredns kubectl-kcp/override-").success();
    assert_silent(cluster, &closed.replace("ready", "ready\n    log"));
    let denied = denial(&propose_corefile(cluster, &closed.replace("kubernetes cluster.local", "log")));
    assert!(denied.contains("no Service name") && !denied.contains("no outside name"), "{denied}");
}

#[test]
fn repairs_and_deliberate_limits_pass() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let without = |line: &str| PLAIN.replace(line, "log");
    write_corefile(&cluster, &without("kubernetes cluster.local").replace("forward . 192.0.2.53", "errors")).success();
    let _webhook = Webhook::register(&cluster, &[]);

    assert_silent(&cluster, &without("kubernetes cluster.local"));
    assert_silent(&cluster, &without("forward . 192.0.2.53"));
    assert!(is_silent(&write_corefile(&cluster, PLAIN)));
    narrow_rules_pass_in_silence(&cluster);
    an_air_gap_takes_the_token_once(&cluster);
}

#[test]
fn the_cluster_domain_is_the_one_in_kubeadm_config() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let settings = json!({ "networking": { "dnsDomain": "corp.internal" } });
    cluster.kubeadm_phase_with(Kubernetes::V1_34, "upload-config kubeadm", &settings).success();
    write_corefile(&cluster, &PLAIN.replace("cluster.local", "corp.internal")).success();
    let _webhook = Webhook::register(&cluster, &[]);

    let denied = denial(&propose_corefile(&cluster, PLAIN));
    assert!(denied.contains("kubernetes.default.svc.corp.internal is sent to 192.0.2.53"), "{denied}");
    assert_silent(&cluster, &PLAIN.replace("cluster.local", "cluster.local corp.internal"));
}
