//! What an apply does when the cluster, its pods or other people get in its way.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering},
};

use kcp_tests::{
    Daemon, Kubernetes, Run,
    http::Response,
    kubelet::Fate,
    paths,
    proxy::{Proxy, refusal},
};
use serde_json::json;

use super::site::{BY_BACKUP, LEASE, NEW_IMAGE, OLD_COREFILE, OLD_IMAGE, ONE_ROLLOUT, RECORD, Site};

fn with<'a>(arguments: &[&'a str], more: &[&'a str]) -> Vec<&'a str> {
    [arguments, more].concat()
}

/// Starts an apply whose new pods stay unready, and returns once it waits for them.
fn held_in_its_wait(site: &Site, arguments: &[&str]) -> Daemon {
    *site.new_pods.lock().unwrap() = Fate::Unready;
    let mut apply = Daemon::start(&mut site.command(arguments, &site.cluster.kubeconfig()));
    kcp_tests::wait_until("the wait", || apply.log().contains(": not ready") || apply.exit_status().is_some());
    assert_eq!(apply.exit_status(), None, "{}", apply.log());
    apply
}

fn let_pods_turn_ready(site: &Site) {
    *site.new_pods.lock().unwrap() = Fate::Ready;
}

#[test]
fn refusals_come_before_the_first_write() {
    let site = Site::new(Kubernetes::V1_34);
    site.reset_with(|object| {
        if object["kind"] == "Deployment" {
            object["metadata"]["labels"] = json!({"addonmanager.kubernetes.io/mode": "Reconcile"});
        }
    });
    site.run(ONE_ROLLOUT).exits(1).says("belongs to the add-on manager");
    // What kubeadm does not install is not pinned in kubeadm-config, which saves a write.
    site.run(&with(ONE_ROLLOUT, &["--force", "--dry-run=server"])).success().says("the server admits 3 of 4 writes");
    assert_eq!((site.image(), site.cluster.try_get(RECORD)), (OLD_IMAGE.to_owned(), None));

    site.reset();
    let before = site.state();
    site.cluster.kcp(ONE_ROLLOUT).exits(2).says("pass --yes");

    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]},
        {"apiGroups": ["", "rbac.authorization.k8s.io", "coordination.k8s.io"], "resources": ["*"], "verbs": ["create", "patch", "delete"]},
    ]);
    let limited = site.cluster.user_kubeconfig("limited", &rules);
    site.command(ONE_ROLLOUT, &limited).run().exits(1).says("patch deployments.apps coredns in kube-system");

    let policy = Proxy::start(&site.cluster, |request| {
        match request.method == "PATCH" && request.path.contains("kubeadm-config") {
            true => refusal(403, "denied by policy"),
            false => request.forward(),
        }
    });
    site.command(ONE_ROLLOUT, &policy.kubeconfig).run().exits(1).says("fails in a dry run: denied by policy");

    let reviewed = site.cluster.kcp(&["coredns-plan", "--to", "v1.8.4", "-o", "json"]).success().stdout;
    let reviewed = site.cluster.write_file("plan.json", reviewed);
    let only_reviewed = ["--plan", reviewed.to_str().unwrap()];
    site.run(&with(BY_BACKUP, &only_reviewed)).exits(1).says("today's plan differs");
    site.run(&with(&["coredns-apply", "--to", "1.6.7"], &only_reviewed)).exits(1).says("today's plan differs");
    assert_eq!(site.state(), before);

    let report = site.run(&with(&with(ONE_ROLLOUT, &only_reviewed), &["-o", "json", "--wait=false"])).success().json();
    let outcomes: Vec<_> =
        report["plans"][0]["steps"].as_array().unwrap().iter().map(|step| &step["outcome"]).collect();
    assert_eq!(outcomes, ["done", "done", "done", "done", "skipped", "done"]);
    assert_eq!((&report["plans"][0]["result"], site.cluster.try_get(LEASE)), (&json!("applied"), None));
}

#[test]
fn a_flaky_or_restarting_server_is_outlasted() {
    let mut site = Site::new(Kubernetes::V1_34);
    site.reset();
    site.run(BY_BACKUP).success();
    let end = site.state();

    // Each write is throttled, then fails, then is made and loses its reply.
    site.reset();
    let attempts = AtomicUsize::new(0);
    let flaky = Proxy::start(&site.cluster, move |request| {
        match request.is_write().then(|| attempts.fetch_add(1, Ordering::SeqCst) % 4) {
            Some(0) => refusal(429, "too many requests"),
            Some(1) => refusal(500, "etcdserver: leader changed"),
            Some(2) => request.forward().and(None),
            _ => request.forward(),
        }
    });
    site.command(BY_BACKUP, &flaky.kubeconfig).run().success();
    assert_eq!(site.state(), end);

    site.reset();
    let mut apply = held_in_its_wait(&site, BY_BACKUP);
    site.cluster.start_api_server(Kubernetes::V1_34);
    let_pods_turn_ready(&site);
    assert!(apply.wait_for_exit().success(), "{}", apply.log());
    assert_eq!(site.state(), end);
}

#[test]
fn other_peoples_edits_are_never_lost() {
    let site = Arc::new(Site::new(Kubernetes::V1_25));
    let edited = OLD_COREFILE.replace("\thealth\n", "\thealth\n\tlog # for the audit\n");

    // The edit lands while the pods are moving to the backup.
    site.reset();
    let (editor, text) = (Arc::downgrade(&site), edited.clone());
    let racing = Proxy::start(&site.cluster, move |request| {
        if request.is_write() && request.path.contains("/deployments/") {
            editor.upgrade()?.set_key("Corefile", &text);
        }
        request.forward()
    });
    site.command(BY_BACKUP, &racing.kubeconfig)
        .run()
        .exits(1)
        .says("someone else changed ConfigMap kube-system/coredns")
        .says("/data/Corefile changed");
    assert_eq!(site.key("Corefile"), edited);
    site.assert_safe();
    site.run(BY_BACKUP).exits(1).says("coredns-edited-since").says("+ \tlog # for the audit");
    site.run(&with(BY_BACKUP, &["--keep", "corefile"])).success();
    assert!(site.key("Corefile").contains("log # for the audit") && site.key("Corefile").contains("max_concurrent"));

    // An edit since the upgrade is migrated down.
    site.set_key("Corefile", &site.key("Corefile").replace("192.0.2.53", "192.0.2.54"));
    site.run(&["coredns-rollback"]).success().says("migrated back instead of restored");
    site.assert_safe();
    assert!(site.key("Corefile").contains("log # for the audit") && site.key("Corefile").contains("192.0.2.54"));
    assert_eq!(site.image(), OLD_IMAGE);

    // KCP stopped before its last write, and left its own rendering of the Corefile.
    site.reset_with(|object| {
        if let Some(key) = object.pointer_mut("/spec/template/spec/volumes/0/configMap/items/0/key") {
            *key = "Corefile-backup".into();
        } else if object["data"]["Corefile"].is_string() {
            let rendered = ".:53 {\n    health\n    ready\n    kubernetes cluster.local {\n        pods insecure\n    }\n    forward . 192.0.2.53 {\n        max_concurrent 1000\n    }\n}\n";
            object["data"] = json!({"Corefile": rendered, "Corefile-backup": OLD_COREFILE});
        }
    });
    site.run(&["coredns-apply", "--to", "1.6.7"]).success().says("coredns-interrupted");
    let mounted = &site.state()["spec"]["template"]["spec"]["volumes"][0]["configMap"]["items"][0]["key"];
    assert_eq!((site.key("Corefile"), mounted), (OLD_COREFILE.to_owned(), &json!("Corefile")));
}

#[test]
fn pods_that_fail_are_named_and_the_upgrade_is_undone() {
    let site = Site::new(Kubernetes::V1_34);
    // There is no kubelet to serve logs.
    let with_logs = Proxy::start(&site.cluster, |request| match request.path.contains("/log?") {
        true => {
            Some(Response { status: 200, headers: Default::default(), text: "plugin/loop: Loop detected\n".to_owned() })
        }
        false => request.forward(),
    });
    let assert_undone = |before: &serde_json::Value| {
        let after = site.state();
        assert_eq!(
            [&after["spec"], &after["kubeadm"], &after["files"]["Corefile"]],
            [&before["spec"], &before["kubeadm"], &before["files"]["Corefile"]]
        );
        site.assert_safe();
    };
    for (fate, arguments, reason) in [
        (
            Fate::CrashLoop,
            BY_BACKUP.to_vec(),
            "CrashLoopBackOff: Error, exit code 1, 3 restarts\n  | plugin/loop: Loop detected",
        ),
        (Fate::CannotPull, with(ONE_ROLLOUT, &["--timeout", "8s"]), "ImagePullBackOff: manifest unknown"),
    ] {
        site.reset();
        let before = site.state();
        *site.new_pods.lock().unwrap() = fate;
        site.command(&arguments, &with_logs.kubeconfig)
            .run()
            .exits(1)
            .says("Pod kube-system/coredns-")
            .says(reason)
            .says("was undone");
        assert_undone(&before);
    }

    site.reset();
    let before = site.state();
    let mut apply =
        Daemon::start(&mut site.command(&with(ONE_ROLLOUT, &["--settle", "60s"]), &site.cluster.kubeconfig()));
    kcp_tests::wait_until("the watch for restarts", || apply.log().contains("watching for restarts"));
    *site.new_pods.lock().unwrap() = Fate::Restarted;
    assert_eq!(apply.wait_for_exit().code(), Some(1));
    assert!(apply.log().contains("OOMKilled"), "{}", apply.log());
    assert_undone(&before);

    site.reset();
    *site.new_pods.lock().unwrap() = Fate::Unschedulable;
    site.run(&with(ONE_ROLLOUT, &["--timeout", "5s", "--no-rollback"]))
        .exits(1)
        .says("Unschedulable: 0/3 nodes are available");
    assert_eq!(site.image(), NEW_IMAGE);
    site.run(&["coredns-rollback"]).success();
    assert_undone(&before);
}

#[test]
fn applies_take_turns_and_go_on_after_an_interruption() {
    let site = Site::new(Kubernetes::V1_21);
    site.reset();
    let mut first = held_in_its_wait(&site, ONE_ROLLOUT);
    let has_written = Arc::new(AtomicBool::new(false));
    let writes = Arc::clone(&has_written);
    let watched = Proxy::start(&site.cluster, move |request| {
        writes.fetch_or(request.is_write(), Ordering::SeqCst);
        request.forward()
    });
    let mut second = Daemon::start(&mut site.command(ONE_ROLLOUT, &watched.kubeconfig));
    kcp_tests::wait_until("the second to queue", || second.log().contains("Waiting for another apply"));
    let_pods_turn_ready(&site);
    assert!(first.wait_for_exit().success() && second.wait_for_exit().success(), "{}\n{}", first.log(), second.log());
    assert!(!has_written.load(Ordering::SeqCst));

    site.reset();
    let mut interrupted = held_in_its_wait(&site, ONE_ROLLOUT);
    interrupted.signal("INT");
    assert_eq!(interrupted.wait_for_exit().code(), Some(1));
    assert!(interrupted.log().contains("Run the same command again"), "{}", interrupted.log());
    assert_eq!(site.cluster.try_get(LEASE), None);

    // A killed run's Lease runs out, and the run after it still goes back if the pods fail.
    drop(held_in_its_wait(&site, ONE_ROLLOUT));
    *site.new_pods.lock().unwrap() = Fate::CrashLoop;
    site.run(ONE_ROLLOUT).exits(1).says("Waiting for another apply").says("was undone");
    assert_eq!((site.image(), site.key("Corefile")), (OLD_IMAGE.to_owned(), OLD_COREFILE.to_owned()));
    assert!(!site.cluster.get(paths::KUBEADM_CONFIG).to_string().contains("v1.8.4"));
}
