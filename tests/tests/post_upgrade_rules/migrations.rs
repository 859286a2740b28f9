//! Each migration's gate, its test of the objects, and whether it must be named.

use kcp_shared::{
    kubernetes::{ObjectRef, Snapshot},
    plan::{Plan, Status},
    post_upgrade::{self, MIGRATIONS, RepairRequest, codes},
};
use kcp_tests::{cluster_api::Site, post_upgrade::*, repository_path};
use serde_json::{Value, json};

use crate::{World, standings};

fn says(plan: &Plan, text: &str) -> bool {
    json!(plan.findings).to_string().contains(text)
}

#[test]
fn a_patch_release_needs_a_binding_that_kcp_never_created() {
    for (running, target, expected) in [
        ("1.34.4", "1.35.5", "planned"),
        ("1.35.4", "1.35.5", "planned"),
        ("1.35.5", "", "planned"),
        ("1.34.4", "1.35", "planned"),
        ("1.33.4", "1.33.12", "planned"),
        ("1.37.0", "", "planned"),
        ("1.34.4", "1.35.4", "held"),
        ("1.36.0", "", "held"),
    ] {
        assert_eq!(
            standings(&World::fresh(running).plan(target, "")),
            format!("kubelet-client {expected}"),
            "{running} {target}"
        );
    }
    assert_eq!(World::fresh("1.32.3").plan("", "").findings, []);
    let step = &World::fresh("1.34.4").apply("1.35.5", "").steps[0];
    assert!(step.description.starts_with("Grant "));
    let subject = [("User", "kube-apiserver-kubelet-client")];
    assert_eq!(
        step.after,
        Some(binding(None, "kubeadm:apiserver-kubelet-client", "system:kubelet-api-admin", &subject))
    );
}

#[test]
fn get_nodes_comes_before_1_18_unless_tokens_are_turned_off() {
    let mut world = World::fresh("1.17.5");
    world.remove("kubeadm:get-nodes");
    assert_eq!(standings(&world.plan("", "")), "");
    let plan = world.plan("1.18.8", "");
    assert_eq!((standings(&plan).as_str(), json!(plan.steps[1].depends_on)), ("get-nodes planned", json!([1])));
    world.remove("kubeadm:kubelet-bootstrap");
    assert_eq!(standings(&world.plan("1.18.8", "")), "kubelet-bootstrap held, get-nodes held");
}

#[test]
fn what_may_be_hardening_comes_back_only_when_named() {
    assert_eq!(standings(&World::fresh("1.28.4").plan("1.29.4", "")), "cluster-admins planned");
    for (object, name) in
        [(APPROVAL, "csr-approval"), (CLUSTER_INFO, "cluster-info"), ("kubeadm:cluster-admins", "cluster-admins")]
    {
        let mut world = World::fresh("1.30.3");
        world.remove(object);
        let plan = world.plan("", "");
        assert_eq!((plan.status, standings(&plan)), (Status::UpToDate, format!("{name} held")));
        assert!(says(&plan, &format!("post-upgrade-apply --only {name}")));
        assert_eq!(json!(world.apply("", name).facts)["migrations"][0]["grantsRights"], true);
        assert_eq!(world.plan("", "").findings, []);
    }
}

#[test]
fn bindings_that_an_admin_changed_stay() {
    let mut world = World::fresh("1.30.3");
    world.put([
        binding(None, APPROVAL, "our-approver", &[("Group", "system:bootstrappers")]),
        token("plain1", true, None),
    ]);
    world.put([binding(None, "kubeadm:get-nodes", "kubeadm:get-nodes", &[])]);
    let plan = world.plan("", "");
    assert_eq!((standings(&plan).as_str(), plan.steps.len()), ("get-nodes held", 0));
    assert!(says(&plan, "our-approver") && world.plan("", "csr-approval").steps.is_empty());
}

#[test]
fn only_tokens_without_groups_get_one_and_only_in_1_7_form() {
    let mut world = World::fresh("1.30.3");
    let both = format!("system:bootstrappers:edge,{NODE_TOKENS}");
    world.put([token("plain1", true, None), token("empty1", true, Some("")), token("signer", false, None)]);
    world.put([token("custom", true, Some("system:bootstrappers:edge")), token("hasall", true, Some(&both))]);
    assert_eq!(world.plan("", "").steps, []);

    world.put(rbac_of_1_7());
    let unreadable = World { forbidden: &["Secret"], ..world.clone() }.apply("", "");
    assert!(standings(&unreadable).starts_with("token-groups not-checked, csr-approval planned"));
    assert!(!json!(unreadable.steps).to_string().contains(NODE_TOKENS), "tokens would lose access");

    let plan = world.apply("", "");
    let groups = ["plain1", "empty1", "signer", "custom", "hasall"]
        .map(|id| groups_of(world.get("Secret", &format!("bootstrap-token-{id}"))).unwrap_or_default());
    assert_eq!(groups, [NODE_TOKENS, NODE_TOKENS, "", "system:bootstrappers:edge", &both]);
    let losers = plan.findings.iter().filter(|finding| finding.code == codes::TOKEN_LOSES_ACCESS);
    assert_eq!(
        Vec::from_iter(losers.map(|finding| &finding.object.as_ref().unwrap().name)),
        ["bootstrap-token-custom"]
    );
}

#[test]
fn an_old_role_that_another_binding_uses_stays() {
    let mut world = World::fresh("1.30.3");
    world.put(rbac_of_1_7());
    world.put([binding(Some("kube-public"), "ours", OLD_ROLE, &[("Group", "edge")])]);
    world.apply("", "");
    assert!(!world.get("Role", OLD_ROLE).is_null());
}

#[test]
fn nodes_never_lack_both_labels_or_both_taints() {
    let world_of = |version| {
        let mut world = World::fresh(version);
        world
            .put([node("old", "v1.24.0", &[MASTER], &["gpu", MASTER]), node("open", "v1.24.0", &[CONTROL_PLANE], &[])]);
        let pod = json!({"nodeSelector": {MASTER: ""}, "tolerations": [{"key": MASTER, "operator": "Exists"}]});
        let metadata = json!({"name": "backup", "namespace": "ops"});
        world.put([json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": {"template": {"spec": pod}}})]);
        world
    };
    let early = world_of("1.23.6").plan("1.25.3", "master-label,master-taint");
    assert_eq!((standings(&early).as_str(), early.steps.len()), ("master-label later, master-taint later", 0));

    for (version, taints) in [("1.24.3", &["gpu", MASTER, CONTROL_PLANE][..]), ("1.25.3", &["gpu", CONTROL_PLANE])] {
        let mut world = world_of(version);
        let plan = world.plan("", "");
        assert_eq!(standings(&plan), "control-plane-label planned, master-label held, master-taint held");
        assert!(says(&plan, "DaemonSet ops/backup selects it") && says(&plan, "DaemonSet ops/backup tolerates only"));
        assert_eq!(world.apply("", "master-label,master-taint").steps.len(), 2);
        assert_eq!(*world.get("Node", "old"), node("old", "v1.24.0", &[CONTROL_PLANE], taints));
        assert_eq!(*world.get("Node", "open"), node("open", "v1.24.0", &[CONTROL_PLANE], &[]));
    }
}

#[test]
fn old_kubelet_settings_go_only_once_nothing_can_need_them() {
    let world_of = |version, kubelet| {
        let mut world = World::fresh(version);
        world.put(kubelet_config_of(9).into_iter().chain(kubelet_config_of(23)).chain([node(
            "worker",
            kubelet,
            &[],
            &[],
        )]));
        world
    };
    assert_eq!(standings(&world_of("1.23.6", "v1.23.6").plan("", "")), "");
    assert_eq!(standings(&world_of("1.25.3", "v1.24.3").plan("", "")), "old-kubelet-config held");
    assert_eq!(world_of("1.25.3", "v1.23.6").plan("", "old-kubelet-config").status, Status::Blocked);

    let mut world = world_of("1.26.1", "v1.26.1");
    world.remove("kubelet-config");
    world.remove("kubeadm:kubelet-config");
    assert_eq!(world.plan("", "old-kubelet-config").status, Status::Blocked);
    assert_eq!(standings(&world.apply("", "")), "kubelet-config planned, old-kubelet-config planned");
    assert_eq!(world.get("ConfigMap", "kubelet-config")["data"]["kubelet"], "maxPods: 123\n");
    assert!(world.objects.keys().all(|object| !object.name.contains("kubelet-config-1.")));
}

#[test]
fn what_was_added_to_old_kubelet_settings_is_not_deleted_unasked() {
    let additions = [
        (0, "/data", json!({"notes": "ours"}), "the key notes"),
        (1, "/rules/0/verbs", json!(["get", "list"]), "get, list on configmaps"),
        (2, "/subjects/0/name", json!("edge-team"), "the Group edge-team"),
    ];
    for (index, pointer, value, said) in additions {
        let (mut world, mut old) = (World::fresh("1.30.3"), kubelet_config_of(23));
        *old[index].pointer_mut(pointer).unwrap() = value;
        world.put(old);
        let plan = world.plan("", "");
        assert!(plan.steps.is_empty() && says(&plan, said), "{plan:?}");
        assert_eq!(world.apply("", "old-kubelet-config").steps.len(), 3);
    }
}

#[test]
fn kubeadm_config_changes_only_in_the_lines_that_are_due() {
    let (old, new) = ("imageRepository: k8s.gcr.io # ours\n", "imageRepository: registry.k8s.io # ours\n");
    let gates = "featureGates:\n  EtcdLearnerMode: true\n  RootlessControlPlane: true\n";
    let off = "featureGates:\n  EtcdLearnerMode: false\n";
    for (running, target, before, after, expected) in [
        ("1.25.3", "", old, new, "image-repository planned"),
        ("1.24.9", "", old, new, "image-repository planned"),
        ("1.24.3", "1.25.3", old, old, "image-repository later"),
        ("1.25.3", "", "imageRepository: mirror.example\n", "imageRepository: mirror.example\n", ""),
        ("1.32.3", "", gates, gates, ""),
        ("1.32.3", "1.33.4", gates, "featureGates:\n  RootlessControlPlane: true\n", "feature-gates planned"),
        ("1.32.3", "1.33.4", off, off, "feature-gates held"),
        ("1.33.4", "", off, "featureGates: {}\n", "feature-gates planned"),
    ] {
        let mut world = World::fresh(running);
        world.configure(before);
        assert_eq!(standings(&world.apply(target, "")).trim_start_matches("kubelet-client held, "), expected);
        assert_eq!(
            world.get("ConfigMap", "kubeadm-config")["data"]["ClusterConfiguration"],
            world.configuration(after)
        );
    }
}

#[test]
fn cluster_status_waits_for_the_last_old_control_plane_node() {
    let mut world = World::fresh("1.22.4");
    let mut config = world.get("ConfigMap", "kubeadm-config").clone();
    config["data"]["ClusterStatus"] = "apiEndpoints: {}\n".into();
    world.put([config, node("a", "v1.21.2", &[CONTROL_PLANE], &[])]);
    assert_eq!(standings(&world.plan("", "")), "cluster-status stopped");
    world.remove("a");
    world.apply("", "");
    assert_eq!(world, World::fresh("1.22.4"));
}

#[test]
fn a_kcps_own_gates_are_reported_with_the_patch_and_never_changed() {
    let mut site = Site::usual("v1.14.0");
    site.edit_config(json!({"clusterConfiguration": {"featureGates": {"EtcdLearnerMode": true}}}));
    let reference = ObjectRef::of(&site.kcp).unwrap();
    let request = RepairRequest {
        kubernetes: "1.33.4".parse().ok(),
        control_plane: Some((&reference, &site.kcp)),
        ..RepairRequest::default()
    };
    let plan = World::fresh("1.32.3").plan_with(&request);
    assert!(plan.steps.is_empty() && says(&plan, "kubectl -n fleet patch kubeadmcontrolplane prod-cp"));
}

#[test]
fn an_object_that_git_owns_is_held_back() {
    let mut world = World::fresh("1.30.3");
    let [_, mut approval, ..] = rbac_of_1_7();
    approval["metadata"]["labels"] = json!({"kustomize.toolkit.fluxcd.io/name": "rbac"});
    world.put([approval]);
    let plan = world.plan("", "");
    assert!(plan.steps.is_empty() && says(&plan, "Flux would undo it"));
}

#[test]
fn what_cannot_be_seen_is_never_called_fine() {
    let world = World::fresh("1.30.3");
    assert_eq!(World { objects: Default::default(), ..world.clone() }.plan("", "").status, Status::Skipped);
    assert_eq!(World { forbidden: &["ClusterRoleBinding"], ..world.clone() }.plan("", "").status, Status::Unknown);
    assert!(says(&world.plan("1.60.0", ""), "post-upgrade-unverified"));
    for (pointer, wrong) in [("/subjects", json!("all")), ("/roleRef", json!(7))] {
        let (mut world, mut binding) = (world.clone(), world.get("ClusterRoleBinding", APPROVAL).clone());
        *binding.pointer_mut(pointer).unwrap() = wrong;
        world.put([binding]);
        assert_eq!(world.plan("", "").status, Status::Unknown);
    }

    let only = ["kubelet-client".to_owned()];
    let request = RepairRequest { kubernetes: "1.35.5".parse().ok(), only: &only, ..RepairRequest::default() };
    let from_files = |more: Option<Value>| {
        post_upgrade::plan(&Snapshot::of_files(world.objects.values().cloned().chain(more)), &request)
    };
    assert_eq!(from_files(None).status, Status::Unknown);
    assert_eq!(from_files(Some(binding(None, "system:basic-user", "system:basic-user", &[]))).status, Status::Ready);
}

#[test]
fn the_docs_list_every_migration() {
    let page = std::fs::read_to_string(repository_path("docs/post-upgrade.md")).unwrap();
    for migration in MIGRATIONS {
        assert!(page.contains(&format!("| `{}` |", migration.name())), "{}", migration.name());
    }
}
