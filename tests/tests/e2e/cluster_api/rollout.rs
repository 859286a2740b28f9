//! `rollout-plan` on a live management cluster.

use kcp_tests::cluster_api::{Site, inventory, requests_for, small_crd, usual_config};
use serde_json::json;

use super::*;

fn propose(management: &Cluster, manifest: &Value, flags: &str) -> Output {
    let file = management.write_file("proposed.json", manifest.to_string());
    kcp(management, &format!("rollout-plan --proposed {} {flags}", file.display()))
}

pub fn plans_edits(management: &Cluster, release: &str) {
    let site = Site::usual(release);
    site.create_in(management);
    let stored = management.get(&management.path_of(&site.kcp));
    let unaided = plan_of(&kcp(management, "rollout-plan prod-cp -n fleet --exit-code -o json").success());
    assert_eq!(unaided["facts"]["clusterApi"]["evidence"], "schema");
    management.create(&inventory(release));
    kcp(management, "rollout-plan kcp/prod-cp -n fleet")
        .success()
        .says(&format!("3 of 3 Machines will be kept (Cluster API {release})"));
    kcp(management, "rollout-plan").exits(2).says("no KubeadmControlPlane in the namespace default");
    kcp(management, "rollout-plan prod -n fleet").exits(2).says("use the name of one that is there: prod-cp");

    propose(management, &site.manifest(), "--exit-code").success();
    let mut edited = site.clone();
    edited.edit_config(json!({"clusterConfiguration": {"apiServer": {"certSANs": null}}, "users": [{"name": "ops", "passwd": "hunter2"}]}));
    let output = propose(management, &edited.manifest(), "--exit-code -o json").exits(3);
    let plan = plan_of(&output);
    assert_eq!(
        (&plan["status"], &plan["cluster"], with_code(&plan, "machine-rollout").len()),
        (&json!("ready"), &json!("prod"), 3)
    );
    assert!(output.stdout.contains("certSANs[0]") && !output.stdout.contains("hunter2"), "{output}");
    assert_eq!(management.get(&management.path_of(&site.kcp)), stored);

    kcp(management, "rollout-plan -A --kubernetes-version 1.33.4+vendor.2")
        .success()
        .says("v1.33.4 → v1.33.4+vendor.2");
    kcp(management, "--kubernetes-version v1.35.0 rollout-plan -A").exits(1).says("rollout-version-skip");
    kcp(management, "rollout-plan -A --capi-version v1.14.0 --exit-code").success().says("rollout-controller-upgrade");

    // The live answer and the one from a dump agree.
    let kinds = "get -A -o yaml kubeadmcontrolplanes,machines,kubeadmconfigs,dockermachines,clusters,providers";
    let dump =
        management.write_file("dump.yaml", management.kubectl(&Vec::from_iter(kinds.split(' '))).success().stdout);
    let from_dump = plan_of(&propose(management, &edited.manifest(), &format!("-f {} -o json", dump.display())));
    // Only the hints differ, which lead to the dump.
    assert_eq!(from_dump.to_string().replace(&format!(" -f {}", dump.display()), ""), plan.to_string());
}

/// Only a CRD with a schema refuses anything.
pub fn reports_a_refusal(management: &Cluster, release: &str) {
    let mut site = Site::usual(release);
    site.edit_config(json!({"preKubeadmCommand": ["sync"], "files": [{"path": "/etc/secret", "content": "hunter2"}]}));
    let output = propose(management, &site.manifest(), "")
        .exits(1)
        .says("rollout-refused")
        .says("  unknown field \"spec.kubeadmConfigSpec.preKubeadmCommand\"");
    assert!(!output.to_string().contains("hunter2"), "{output}");
}

pub fn reads_a_fleet_by_lists(management: &Cluster) {
    let mut other = Site::new("v1.12.2", "tenant", "prod", usual_config());
    other.kcp["spec"]["version"] = "v1.33.5".into();
    other.create_in(management);
    // These fill the first page.
    for index in 0..500 {
        let metadata = json!({"name": format!("a-{index}"), "namespace": "fleet", "labels": {"cluster.x-k8s.io/control-plane": ""}});
        management.create(
            &json!({"apiVersion": other.configs[0]["apiVersion"], "kind": "KubeadmConfig", "metadata": metadata}),
        );
    }
    // Another provider gives the shared group a preferred version that does not serve DockerMachines.
    install(management, [small_crd("infrastructure.cluster.x-k8s.io", "OtherMachine", "v1")]);

    let requests = || ["GET", "LIST"].map(|verb| requests_for(management, "kubeadmconfigs", verb));
    let [gets, lists] = requests();
    let output = kcp(management, "rollout-plan -A --exit-code").exits(3);
    output.says("2 KubeadmControlPlanes: 1 up to date, 1 with a rollout. Machines to replace: 3");
    assert_eq!(requests(), [gets, lists + 2]);
    kcp(management, "rollout-plan prod-cp -A").exits(2).says("choose one with -n");
}

pub fn says_unknown_without_rights(management: &Cluster) {
    let reading = |groups: &[&str]| {
        let groups = Vec::from_iter(groups.iter().map(|group| format!("{group}cluster.x-k8s.io")));
        let rules = json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list"]}]);
        format!("--kubeconfig {}", management.user_kubeconfig(&format!("reader-{}", groups.len()), &rules).display())
    };
    let partial = reading(&["", "controlplane.", "infrastructure."]);
    kcp(management, &format!("rollout-plan -n fleet {partial}"))
        .exits(1)
        .says("reading KubeadmConfig prod-cp-a is forbidden");
    kcp(management, &format!("rollout-plan -A {}", reading(&[""]))).exits(2).says("forbidden");

    let mut site = Site::usual("v1.12.2");
    site.edit_config(json!({"verbosity": 3}));
    let full = reading(&["", "controlplane.", "infrastructure.", "bootstrap."]);
    propose(management, &site.manifest(), &format!("--exit-code {full}"))
        .exits(3)
        .says("could not go through a dry run");
}
