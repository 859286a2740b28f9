//! What a rollback, or a failed upgrade's way back, restores and what it leaves.

use kcp_shared::{
    coredns::CorednsRequest,
    plan::{Plan, Step},
};
use serde_json::json;

use super::world::{COREFILE, World, find, finding, request, to};

fn running(tag: &str) -> World {
    World::new("1.34.3", &format!("registry.k8s.io/coredns/coredns:{tag}"))
}

fn way_back(plan: &Plan) -> &[Step] {
    &plan.steps.iter().rfind(|step| step.is_wait()).unwrap().on_failure
}

fn roll_back(world: &mut World) -> Plan {
    let plan = world.plan_rollback();
    plan.steps.iter().for_each(|step| world.run(step));
    plan
}

fn stall_at(world: &mut World, generation: i64) {
    world.deployment()["metadata"]["generation"] = generation.into();
    let condition = json!({"type": "Progressing", "status": "True", "reason": "ReplicaSetUpdated"});
    world.deployment()["status"] = json!({"observedGeneration": generation, "conditions": [condition]});
}

#[test]
fn only_our_own_unfinished_rollout_is_waited_for_and_undone() {
    let mut world = running("v1.12.1");
    world.deployment()["metadata"]["generation"] = 7.into();
    world.apply(&to("v1.12.4"));
    stall_at(&mut world, 9);
    assert_eq!(world.plan(&request()).steps, []);

    stall_at(&mut world, 8);
    way_back(&world.plan(&request())).iter().for_each(|step| world.run(step));
    assert_eq!((world.image(), world.dns()), (running("v1.12.1").image(), json!({})));
}

#[test]
fn an_upgrade_that_was_undone_leaves_the_last_good_one_on_record() {
    let mut world = running("v1.12.1");
    world.apply(&to("v1.12.2"));
    let failing = world.plan(&to("v1.12.4"));
    failing.steps.iter().take_while(|step| !step.is_wait()).chain(way_back(&failing)).for_each(|step| world.run(step));
    assert_eq!(world.image(), running("v1.12.2").image());
    roll_back(&mut world);
    assert_eq!(world.image(), running("v1.12.1").image());
}

#[test]
fn kubeadm_config_keeps_a_later_edit_and_a_pin_on_the_bad_release_is_named() {
    let mut world = running("v1.12.1");
    world.apply(&to("v1.12.4"));
    world.configure("dns:\n  imageTag: v1.12.4\n  imageRepository: mirror.example\n");
    roll_back(&mut world);
    assert_eq!(world.dns(), json!({"imageRepository": "mirror.example"}));

    let mut world = running("v1.12.1");
    world.set_dns("imageTag: v1.12.4");
    world.apply(&request());
    assert!(
        finding(&roll_back(&mut world), "coredns-kubeadm-drift")
            .fix
            .as_ref()
            .unwrap()
            .to_string()
            .ends_with("--to v1.12.1")
    );
}

#[test]
fn restoring_the_original_reports_no_migration() {
    let mut world = running("v1.10.1");
    world.files()["Corefile"] = COREFILE.replace("ready", "ready\n    bufsize").into();
    finding(&world.apply(&request()), "corefile-migrated");
    assert_eq!(find(&roll_back(&mut world), "corefile-migrated"), None);
}

/// The webhook would take it off, and the way back would then find the Deployment changed.
#[test]
fn no_write_to_the_pod_template_carries_a_token_over() {
    let token = |world: &mut World| world.deployment()["metadata"]["annotations"]["kubectl-kcp/override"].clone();
    let downgrade = CorednsRequest { allow_downgrade: true, ..to("v1.11.3") };
    let mut world = running("v1.12.1");
    world.apply(&downgrade);
    let own = token(&mut world);
    assert!(own.is_string());

    for request in [downgrade, to("v1.12.4"), request()] {
        let mut world = running("v1.12.1");
        world.pod()["tolerations"] = json!([]);
        world.deployment()["metadata"]["annotations"] = json!({"kubectl-kcp/override": own});
        world.apply(&request);
        assert_eq!(token(&mut world), json!(null));
    }
}
