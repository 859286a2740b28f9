//! The CoreDNS commands through a KCP, with one API server for each cluster.

use std::{fs, path::Path};

use kcp_shared::cluster_api::SKIP_ANNOTATION;
use kcp_tests::{
    Run,
    cluster_api::{Site, usual_config},
    kubelet::Fate,
    paths,
    proxy::kill_after_writes,
};
use serde_json::json;

use super::*;
use crate::coredns::site::{LEASE, NEW_IMAGE, OLD_IMAGE};

const UPGRADE: &str = "coredns-apply --to v1.8.4";

/// A KCP in a namespace of its own, and the workload cluster that its Secret leads to.
pub struct Pair<'a> {
    management: &'a Cluster,
    workload: &'a Workload,
    site: Site,
    path: String,
}

impl<'a> Pair<'a> {
    pub fn new(management: &'a Cluster, workload: &'a Workload, release: &str) -> Self {
        let site = Site::new(release, "dns", "edge", usual_config());
        site.create_in(management);
        let pair = Self { management, workload, path: management.path_of(&site.kcp), site };
        pair.set_secret(&fs::read_to_string(workload.cluster.kubeconfig()).unwrap());
        pair
    }

    fn set_secret(&self, kubeconfig: &str) {
        self.management.apply(&self.site.kubeconfig_secret(kubeconfig));
    }

    fn reset(&self, dns: Value) {
        self.workload.reset();
        let spec = json!({"kubeadmConfigSpec": {"clusterConfiguration": {"dns": dns}}});
        self.management.merge_patch(&self.path, &json!({"metadata": {"annotations": null}, "spec": spec}));
    }

    fn command(&self, line: &str, kubeconfig: &Path) -> std::process::Command {
        self.workload.command(&Vec::from_iter(line.split_whitespace().chain(["edge-cp", "-n", "dns"])), kubeconfig)
    }

    fn apply(&self, line: &str) -> Output {
        self.command(line, &self.management.kubeconfig()).run()
    }

    fn plan(&self, flags: &str) -> Output {
        kcp(self.management, &format!("coredns-plan edge-cp -n dns {flags}"))
    }

    /// The running image, the KCP's tag, and whether it has the skip annotation.
    #[track_caller]
    fn assert_is(&self, image: &str, tag: Option<&str>, is_skipped: bool) {
        let kcp = self.management.get(&self.path);
        let declared = kcp["spec"]["kubeadmConfigSpec"]["clusterConfiguration"]["dns"]["imageTag"].as_str();
        let found = (self.workload.image(), declared, kcp["metadata"]["annotations"][SKIP_ANNOTATION].is_string());
        assert_eq!(found, (image.to_owned(), tag, is_skipped));
    }

    pub fn upgrades_and_rolls_back(&self) {
        self.reset(Value::Null);
        let spec = self.management.get(&self.path)["spec"].clone();
        let plan = self.plan("--to v1.8.4").success().says("coredns-kcp-own-upgrade").says("extra.hosts");
        plan.says("replaces no Machine").says("coredns-apply edge-cp -n dns --to v1.8.4");
        let saved = self.management.write_file("saved.json", self.plan("--to v1.8.4 -o json").success().stdout);
        self.apply(&format!("{UPGRADE} --dry-run=server")).success();
        self.assert_is(OLD_IMAGE, None, false);

        self.apply(&format!("{UPGRADE} --plan {}", saved.display())).success();
        self.assert_is(NEW_IMAGE, Some("v1.8.4"), false);
        assert!(self.workload.key("Corefile").starts_with("# ours\n") && !self.workload.key("extra.hosts").is_empty());
        assert!(self.workload.cluster.get(paths::KUBEADM_CONFIG).to_string().contains("imageTag: v1.8.4"));
        self.plan("--exit-code").success();
        kcp(self.management, "rollout-plan edge-cp -n dns --exit-code").success();

        self.apply("coredns-rollback").success();
        self.assert_is(OLD_IMAGE, None, false);
        assert_eq!(self.management.get(&self.path)["spec"], spec);
    }

    pub fn restores_the_annotation(&self) {
        let old_tag = || json!({"imageTag": "1.6.7"});
        // The management cluster's writes are the annotation, the tag, and the annotation's removal.
        for (writes, image, tag) in [(1, OLD_IMAGE, "1.6.7"), (2, NEW_IMAGE, "v1.8.4")] {
            self.reset(old_tag());
            assert!(kill_after_writes(self.management, writes, |proxied| self.command(UPGRADE, proxied)));
            self.workload.cluster.delete(LEASE);
            self.assert_is(image, Some(tag), true);
            self.apply(UPGRADE).success().says("coredns-kcp-held");
            self.assert_is(NEW_IMAGE, Some("v1.8.4"), false);
        }

        // The record, the role, the Corefile and the Deployment.
        self.reset(old_tag());
        let line = |proxied: &Path| format!("{UPGRADE} --workload-kubeconfig {}", proxied.display());
        assert!(kill_after_writes(&self.workload.cluster, 4, |proxied| self
            .command(&line(proxied), &self.management.kubeconfig())));
        self.workload.cluster.delete(LEASE);
        self.assert_is(NEW_IMAGE, Some("1.6.7"), true);
        self.apply("coredns-apply").success();
        self.assert_is(NEW_IMAGE, Some("v1.8.4"), false);

        self.reset(old_tag());
        *self.workload.new_pods.lock().unwrap() = Fate::CrashLoop;
        self.apply(UPGRADE).exits(1);
        self.assert_is(OLD_IMAGE, Some("1.6.7"), false);
    }

    pub fn blocks_before_any_write(&self) {
        self.reset(Value::Null);
        let state = || (self.workload.state(), self.management.get(&self.path));
        let before = state();
        self.apply(&format!("{UPGRADE}@sha256:{} --force", "0".repeat(64))).exits(1).says("coredns-kcp-mismatch");
        assert_eq!(state(), before);

        // Stands in for a webhook that refuses the tag, annotation or not.
        let rule = json!({"apiGroups": ["controlplane.cluster.x-k8s.io"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["*"]});
        let frozen = json!({"expression": "object.spec == oldObject.spec", "message": "the spec is frozen"});
        let [policy, binding] = [
            ("", json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [frozen]})),
            ("Binding", json!({"policyName": "frozen", "validationActions": ["Deny"]})),
        ]
        .map(|(suffix, spec)| {
            let kind = format!("ValidatingAdmissionPolicy{suffix}");
            self.management.create(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "frozen"}, "spec": spec}))
        });
        let admits = || {
            self.management
                .try_patch(&format!("{}?dryRun=All", self.path), "merge", &json!({"spec": {"replicas": 5}}))
                .is_success()
        };
        kcp_tests::wait_until("the policy to apply", || !admits());
        self.apply(UPGRADE).exits(1).says("the spec is frozen");
        assert_eq!(state(), before);
        [binding, policy].iter().for_each(|object| drop(self.management.delete(&self.management.path_of(object))));
        kcp_tests::wait_until("the policy to go", admits);

        let mut from_class = json!({"apiVersion": self.site.kcp["apiVersion"], "kind": "KubeadmControlPlane", "metadata": {"name": "edge-cp"}});
        from_class["spec"] = json!({"kubeadmConfigSpec": {"clusterConfiguration": {"dns": {"imageTag": "1.6.7"}}}});
        let path = format!("{}?fieldManager=capi-topology&force=true", self.path);
        self.management.request("PATCH", &path, "application/apply-patch+yaml", Some(&from_class)).success();
        self.apply(UPGRADE).exits(1).says("coredns-kcp-cluster-class").says("dns.imageTag: v1.8.4");
        assert_eq!(self.workload.state(), before.0);
        self.apply(&format!("{UPGRADE} --keep-skip-annotation")).success();
        self.assert_is(NEW_IMAGE, Some("1.6.7"), true);
        self.plan("").success().says("Skipped");
    }

    pub fn refuses_a_direct_apply(&self) {
        self.reset(Value::Null);
        let node = |owner: &str| {
            let said = [("owner-kind", "KubeadmControlPlane"), ("owner-name", owner), ("cluster-namespace", "dns")];
            let annotations = Value::from_iter(said.map(|(what, value)| (format!("cluster.x-k8s.io/{what}"), value)));
            let metadata = json!({"name": "first", "labels": {"node-role.kubernetes.io/control-plane": ""}, "annotations": annotations});
            self.workload.cluster.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}))
        };
        node("core-cp");
        self.apply(UPGRADE).exits(1).says("coredns-kcp-wrong-cluster");

        let node = node("edge-cp");
        self.plan("--to v1.8.4").success();
        kcp(&self.workload.cluster, "coredns-plan --to v1.8.4")
            .success()
            .says("kubectl kcp coredns-plan edge-cp -n dns");
        self.workload.run(&["coredns-apply", "--to", "v1.8.4"]).exits(1).says("coredns-kcp-managed");
        self.assert_is(OLD_IMAGE, None, false);
        self.workload.run(&["coredns-apply", "--to", "v1.8.4", "--force"]).success();
        self.plan("--to v1.8.4 --exit-code").exits(3).says("is brought in step");
        self.workload.cluster.delete(&self.workload.cluster.path_of(&node));
    }

    pub fn keeps_a_secret_from_commands_and_files(&self) {
        let workload = &self.workload.cluster;
        let (marker, token) = (workload.folder().join("was-run"), workload.write_file("token", workload.token()));
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [marker]});
        for (field, credentials) in [
            ("exec", json!({"exec": exec})),
            (
                "auth-provider",
                json!({"auth-provider": {"name": "gcp", "config": {"cmd-path": "touch", "cmd-args": marker}}}),
            ),
            ("tokenFile", json!({"tokenFile": token})),
            ("client-key", json!({"client-key": token})),
            ("client-certificate", json!({"client-certificate": token})),
        ] {
            self.set_secret(&fs::read_to_string(workload.write_kubeconfig(field, credentials)).unwrap());
            self.plan("").exits(2).says(&format!("it has `{field}`"));
        }
        self.set_secret(&json!({"clusters": [{"name": "a", "cluster": {"certificate-authority": token}}]}).to_string());
        self.plan("").exits(2).says("it has `certificate-authority`");
        assert!(!marker.exists());

        self.set_secret("users: [{name: a, user: {token: hunter2}}]\nclusters: hunter2");
        assert!(!self.plan("").exits(2).says("not a kubeconfig").to_string().contains("hunter2"));
        self.management.delete("/api/v1/namespaces/dns/secrets/edge-kubeconfig");
        self.plan("").exits(2).says("Secret dns/edge-kubeconfig: it does not exist");
        // The admin's own kubeconfig may.
        let own = workload.write_kubeconfig("own", json!({"tokenFile": token}));
        self.plan(&format!("--workload-kubeconfig {}", own.display())).success();
    }
}
