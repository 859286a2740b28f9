//! Wherever a run is killed, nobody loses access, and the next run ends in the same place.

use kcp_shared::post_upgrade::MIGRATIONS;
use kcp_tests::post_upgrade::*;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::{World, standings};

fn old_world() -> World {
    let mut world = World::fresh("1.30.3");
    world.remove(CLUSTER_INFO);
    let [bootstrap, mut approval, mut role, mut public] = rbac_of_1_7();
    for binding in [&mut approval, &mut public] {
        binding["subjects"].as_array_mut().unwrap().push(json!({"apiGroup": RBAC, "kind": "Group", "name": "edge"}));
        binding["metadata"]["labels"] = json!({"team": "platform"});
    }
    role["rules"].as_array_mut().unwrap().push(json!({"apiGroups": [""], "resources": ["events"], "verbs": ["list"]}));
    world.put([bootstrap, approval, role, public, token("plain1", true, None)]);
    world
}

/// Whether some binding of this kind, to an approving or cluster-info role, names one of the groups.
fn is_bound(world: &World, kind: &str, groups: &[&str]) -> bool {
    let names = |binding: &Value| {
        binding["subjects"].as_array().unwrap().iter().any(|it| groups.contains(&it["name"].as_str().unwrap()))
    };
    let bindings = world
        .objects
        .iter()
        .filter(|(it, _)| it.kind.kind == kind && (it.name.ends_with(APPROVAL) || it.name.ends_with(CLUSTER_INFO)));
    bindings.map(|(_, binding)| binding).any(names)
}

#[test]
fn no_prefix_of_the_1_7_migrations_loses_access_or_a_subject() {
    let mut whole = old_world();
    let plan = whole.apply("", "");
    assert_eq!(standings(&plan), "token-groups planned, csr-approval planned, cluster-info planned");
    assert_eq!(whole.get("ClusterRoleBinding", APPROVAL)["subjects"][1]["name"], "edge");
    assert_eq!(whole.get("RoleBinding", CLUSTER_INFO)["metadata"]["labels"]["team"], "platform");
    assert_eq!(whole.get("Role", CLUSTER_INFO)["rules"][1]["resources"], json!(["events"]));

    let mut world = old_world();
    for step in &plan.steps {
        world.perform(step);
        let groups = groups_of(world.get("Secret", "bootstrap-token-plain1")).unwrap_or_default();
        assert!(is_bound(&world, "ClusterRoleBinding", &["system:bootstrappers", &groups]), "after {step:?}");
        assert!(is_bound(&world, "ClusterRoleBinding", &["edge"]) && is_bound(&world, "RoleBinding", &["edge"]));
        let mut resumed = world.clone();
        resumed.apply("", "");
        assert_eq!(resumed, whole, "after {step:?}");
    }
}

#[test]
fn subjects_come_back_when_kubeadm_recreated_the_binding_after_a_kill() {
    let mut world = old_world();
    let plan = world.plan("", "csr-approval");
    plan.steps[..2].iter().for_each(|step| world.perform(step));
    assert!(world.get("ClusterRoleBinding", APPROVAL).is_null());
    world.put([World::fresh("1.30.3").get("ClusterRoleBinding", APPROVAL).clone()]);
    world.apply("", "csr-approval");
    assert!(world.get("ClusterRoleBinding", APPROVAL)["subjects"].to_string().contains("edge"));
}

fn any_world() -> impl Strategy<Value = World> {
    let mut old = Vec::from(rbac_of_1_7());
    old.extend(kubelet_config_of(22).into_iter().chain(kubelet_config_of(23)));
    old.extend([token("plain1", true, None), token("custom", true, Some("system:bootstrappers:edge"))]);
    old.extend([node("a", "v1.26.0", &[MASTER], &[MASTER]), node("b", "v1.23.1", &[CONTROL_PLANE], &["x", MASTER])]);
    let size = old.len();
    (20..38u32, proptest::sample::subsequence(old, 0..=size), any::<u32>(), any::<u32>()).prop_map(
        |(minor, old, one, other)| {
            let mut world = World::fresh(&format!("1.{minor}.9"));
            let mut index = 0;
            world.objects.retain(|_, _| {
                index += 1;
                (one | other) >> index & 1 == 1
            });
            world.configure(
                "featureGates:\n  EtcdLearnerMode: true\n  IPv6DualStack: true\nimageRepository: k8s.gcr.io\n",
            );
            world.put(old);
            world
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_cluster_ends_the_same_wherever_it_is_killed(mut world in any_world(), is_named: bool, upgrades: bool, kill: prop::sample::Index) {
        let names: Vec<_> = MIGRATIONS.iter().map(|migration| migration.name()).filter(|_| is_named).collect();
        let (target, only) = (if upgrades { "1.37.1" } else { "" }, names.join(","));
        let mut whole = world.clone();
        let plan = whole.apply(target, &only);
        prop_assert!(!holds_token_secret(&format!("{plan:?}")), "a token's secret is in the plan");
        plan.steps[..kill.index(plan.steps.len() + 1)].iter().for_each(|step| world.perform(step));
        world.apply(target, &only);
        prop_assert_eq!(world, whole);
    }
}
