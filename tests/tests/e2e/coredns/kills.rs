//! The process is killed after each write in turn, with our own webhook enforcing.

use kcp_tests::{
    Kubernetes, Run, Webhook,
    proxy::{Proxy, kill_after_writes},
};
use serde_json::Value;

use super::site::{BY_BACKUP, LEASE, NEW_IMAGE, OLD_COREFILE, OLD_IMAGE, ONE_ROLLOUT, Site};

/// Returns false if the command ended by itself, with fewer writes.
fn run_and_kill_after(site: &Site, arguments: &[&str], writes: usize) -> bool {
    let was_killed = kill_after_writes(&site.cluster, writes, |proxied| site.command(arguments, proxied));
    // Waiting for it to run out is a test of its own.
    was_killed.then(|| site.cluster.delete(LEASE)).is_some()
}

fn kill_after_each_write(site: &Site, prepare: impl Fn(), arguments: &[&str], expected_writes: usize) -> Value {
    prepare();
    site.run(arguments).success();
    let end = site.state();
    for writes in 1..=expected_writes + 1 {
        prepare();
        assert_eq!(run_and_kill_after(site, arguments, writes), writes <= expected_writes, "write {writes}");
        site.assert_safe();
        site.run(arguments).success();
        site.assert_safe();
        assert_eq!(site.state(), end, "after a kill at write {writes}");

        let no_writes = Proxy::start(&site.cluster, |request| (request.method == "GET").then(|| request.forward())?);
        site.command(arguments, &no_writes.kubeconfig).run().success().says("Nothing to do");
    }
    assert_eq!(end["record"][2]["original"], OLD_COREFILE);
    end
}

#[test]
fn an_upgrade_survives_a_kill_after_any_write() {
    let site = Site::new(Kubernetes::V1_34);
    let webhook = Webhook::register(&site.cluster, &[]);
    // The record, the role, the Corefile, the Deployment and kubeadm-config; the switch adds two.
    for (arguments, writes) in [(ONE_ROLLOUT, 5), (BY_BACKUP, 7)] {
        let end = kill_after_each_write(&site, || site.reset(), arguments, writes);
        assert_eq!((site.image(), &end["files"]["Corefile-backup"]), (NEW_IMAGE.to_owned(), &OLD_COREFILE.into()));
    }
    assert_eq!(webhook.metric(&["reviews_total", "denied"]), 0.0);
}

#[test]
fn a_rollback_survives_a_kill_after_any_write_on_a_volume_with_no_items() {
    let site = Site::new(Kubernetes::V1_25);
    let webhook = Webhook::register(&site.cluster, &[]);
    let upgrade = || {
        site.reset_with(|object| {
            if let Some(Value::Object(source)) = object.pointer_mut("/spec/template/spec/volumes/0/configMap") {
                source.remove("items");
            }
        });
        site.run(BY_BACKUP).success();
    };
    let end = kill_after_each_write(&site, upgrade, &["coredns-rollback"], 4);
    assert_eq!((site.image(), site.key("Corefile")), (OLD_IMAGE.to_owned(), OLD_COREFILE.to_owned()));
    assert_eq!(end["spec"]["template"]["spec"]["volumes"][0]["configMap"].get("items"), None);
    assert!(end["kubeadm"]["ClusterConfiguration"].as_str().unwrap().contains("\ndns: {}\n"));

    site.run(BY_BACKUP).success();
    site.run(&["coredns-apply", "--to", "1.6.7", "--image-repository", "registry.k8s.io"])
        .exits(1)
        .says("coredns-downgrade");
    site.run(&["coredns-apply", "--to", "1.6.7", "--image-repository", "registry.k8s.io", "--allow-downgrade"])
        .success();
    site.assert_safe();
    assert_eq!((site.image(), webhook.metric(&["reviews_total", "denied"])), (OLD_IMAGE.to_owned(), 0.0));
}
