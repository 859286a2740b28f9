use kcp_tests::cluster_api::{Site, inventory};

use crate::{
    inputs::{BARE_KCP, NEWER_RELEASE, OUTDATED, healthy, pinned_site},
    transcript::Transcript,
};

fn with_clusters() -> Transcript {
    let run = Transcript::new();
    run.write("outdated.yaml", OUTDATED);
    run.write("healthy.yaml", &healthy());
    run
}

#[test]
fn up_to_date() {
    let mut run = with_clusters();
    run.text_and_json("coredns-plan -f healthy.yaml --exit-code");
    run.piped("coredns-plan -f healthy.yaml -o yaml");
    run.piped("coredns-plan -f healthy.yaml -o manifests");
    run.check("coredns_up_to_date");
}

#[test]
fn upgrade() {
    let mut run = with_clusters();
    run.text_and_json("coredns-plan -f outdated.yaml --exit-code");
    run.piped("coredns-plan -f outdated.yaml -o manifests");
    run.text("coredns-plan -f outdated.yaml --to v1.12.1 --new-defaults");
    run.piped("coredns-plan -f healthy.yaml --to v1.12.1 --image-repository mirror.example/dns");
    run.text("coredns-plan -f healthy.yaml --to v1.11.1 --allow-downgrade");
    run.text("coredns-plan -f healthy.yaml --kubernetes-version 1.35");
    run.check("coredns_upgrade");
}

#[test]
fn blocked() {
    let mut run = with_clusters();
    let managed = "labels: {k8s-app: kube-dns, app.kubernetes.io/managed-by: Helm}";
    run.write("helm.yaml", &healthy().replacen("labels: {k8s-app: kube-dns}", managed, 1));
    run.write("typo.yaml", &healthy().replace("cache 30", "cach 30"));
    run.write("custom.yaml", &healthy().replace(":v1.12.0", ":ours"));
    run.write("partial.yaml", OUTDATED.split("---\n").nth(1).unwrap());
    run.text_and_json("coredns-plan -f healthy.yaml --to v1.9.3");
    run.piped("coredns-plan -f healthy.yaml --to v1.9.3 -o manifests");
    run.text("coredns-plan -f healthy.yaml --to v1.12.99");
    for file in ["helm", "typo", "custom", "partial"] {
        run.text(&format!("coredns-plan -f {file}.yaml --to v1.12.1"));
    }
    run.check("coredns_blocked");
}

#[test]
fn through_a_kcp() {
    let mut run = with_clusters();
    run.write_objects("kcp.yaml", &Site::usual("v1.14.0").objects());
    run.write_objects("inventory.yaml", &[inventory("v1.14.0")]);
    run.write_objects("pinned.yaml", &pinned_site("v1.6.3", "v1.12.0").objects());
    let plan = "coredns-plan prod-cp -n fleet -f kcp.yaml -f inventory.yaml";
    run.text_and_json(&format!("{plan} -f healthy.yaml"));
    run.text_and_json(&format!("{plan} -f healthy.yaml --to v1.12.1"));
    run.piped(&format!("{plan} -f healthy.yaml --to v1.12.1 -o manifests"));
    run.text(&format!("{plan} -f outdated.yaml --to v1.12.1"));
    run.text(&format!("{plan} -f healthy.yaml --to v1.9.3"));
    run.text(&format!("{plan} -f healthy.yaml --to v1.15.0"));
    run.text(&format!("{plan} -f healthy.yaml --to v1.15.0 --keep-skip-annotation"));
    run.text(plan);
    run.text("coredns-plan prod-cp -f pinned.yaml -f healthy.yaml --to v1.12.1 --capi-version v1.6.3");
    run.text("coredns-plan prod-cp -f pinned.yaml -f healthy.yaml --unpin --capi-version v1.10.10");
    run.text("coredns-plan other-cp -f kcp.yaml -f healthy.yaml");
    run.check("coredns_through_a_kcp");
}

/// A hint is of use only if it acts on the same cluster and input as the command that printed it.
#[test]
fn hints() {
    let mut run = with_clusters();
    let renamed = healthy()
        .replace("name: coredns\n  namespace: kube-system\n  labels", "name: dns\n  namespace: kube-system\n  labels");
    run.write("renamed.yaml", &renamed.replace("kube-system", "edge"));
    run.write("kcp.yaml", BARE_KCP);
    run.write("data.txt", NEWER_RELEASE);
    run.text("coredns-plan -f renamed.yaml");
    run.text("coredns-plan -f renamed.yaml -n edge --deployment dns --to v1.12.1");
    run.text_and_json("coredns-plan -f renamed.yaml -n edge --deployment dns --to v1.9.3");
    run.text("coredns-plan -f healthy.yaml --to v1.9.3 --context prod");
    run.text("coredns-plan -f healthy.yaml --to v1.99.0");
    run.text("coredns-plan -f healthy.yaml --to v1.99.0 --data data.txt");
    run.text("coredns-plan -f healthy.yaml --to v1.9.3 --data data.txt");
    run.text("coredns-plan cp -f kcp.yaml");
    run.text_and_json("coredns-plan cp -n fleet -f kcp.yaml -f healthy.yaml --to v1.9.3 --capi-version v1.12.2");
    run.text("coredns-plan cp -f kcp.yaml -f healthy.yaml --to v1.99.0 --capi-version v1.12.2 --data data.txt");
    run.text("coredns-plan cp -f kcp.yaml -f outdated.yaml --to v1.12.1");
    run.check("coredns_hints");
}
