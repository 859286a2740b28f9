//! CoreDNS plans through a KCP, carried out on objects in memory.

use kcp_shared::{
    cluster_api::{ControlPlanes, SKIP_ANNOTATION, Scope},
    coredns::{self, CorednsRequest, Operation, Wanted},
    coredns_via_kcp::{self, KcpSide, codes, manual_steps},
    corefile::Knowledge,
    kubernetes::{ObjectRef, Snapshot},
    plan::{Plan, Status, Step},
    rollout, yaml,
};
use kcp_tests::cluster_api::{KUBERNETES, Site, usual_config};
use serde_json::{Value, json};

use crate::{NOW, all, first, merge};

const RUNNING: &str = "registry.k8s.io/coredns/coredns:v1.10.1";

/// The objects of both clusters, and what the next command asks for.
#[derive(Clone)]
struct World {
    objects: Vec<Value>,
    release: &'static str,
    request: CorednsRequest<'static>,
    keeps_annotation: bool,
}

impl World {
    fn new(release: &'static str, dns: Value) -> Self {
        let mut config = usual_config();
        merge(&mut config, json!({"clusterConfiguration": {"dns": dns}}));
        let workload = include_str!("../../examples/cluster.yaml")
            .replace("k8s.gcr.io/coredns:1.6.7", RUNNING)
            .replace("v1.22.4", KUBERNETES)
            .replace("            upstream\n", "")
            .replace("node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane")
            .replace(
                "rules:\n",
                "rules:\n  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}\n",
            );
        let objects =
            [Site::new(release, "fleet", "prod", config).objects(), yaml::objects(&workload).unwrap()].concat();
        let request = CorednsRequest { strict: true, ..CorednsRequest::new(Knowledge::builtin()) };
        Self { objects, release, request, keeps_annotation: false }
    }

    fn to(mut self, tag: &str) -> Self {
        self.request.to = Some(Wanted::Tag(tag.parse().unwrap()));
        self
    }

    fn with(mut self, kind: &str, patch: Value) -> Self {
        merge(self.objects.iter_mut().find(|object| object["kind"] == kind).unwrap(), patch);
        self
    }

    fn running(mut self, image: &str) -> Self {
        let deployment = self.objects.iter_mut().find(|object| object["kind"] == "Deployment").unwrap();
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
        self
    }

    fn find(&self, kind: &str) -> &Value {
        self.objects.iter().find(|object| object["kind"] == kind).unwrap()
    }

    fn dns(&self) -> &Value {
        &self.find("KubeadmControlPlane")["spec"]["kubeadmConfigSpec"]["clusterConfiguration"]["dns"]
    }

    fn annotation(&self) -> Option<&str> {
        self.find("KubeadmControlPlane")["metadata"]["annotations"][SKIP_ANNOTATION].as_str()
    }

    fn image(&self) -> &Value {
        &self.find("Deployment")["spec"]["template"]["spec"]["containers"][0]["image"]
    }

    fn plan_to(&self, operation: Operation) -> Plan {
        let (snapshot, scope) = (Snapshot::of_files(self.objects.clone()), Scope::default());
        let control_planes = ControlPlanes::read(&snapshot, &scope).control_planes.into_present().unwrap();
        let management = KcpSide {
            control_plane: &control_planes[0],
            releases: self.release.parse().unwrap(),
            now: NOW.parse().unwrap(),
            keeps_annotation: self.keeps_annotation,
        };
        coredns_via_kcp::plan(operation, management, &snapshot, &self.request).erased()
    }

    fn plan(&self) -> Plan {
        self.plan_to(Operation::Upgrade)
    }

    fn after(&self, steps: &[Step]) -> Self {
        let mut world = self.clone();
        for step in steps.iter().filter(|step| !step.is_wait()) {
            let place = world.objects.iter().position(|object| ObjectRef::of(object).as_ref() == Some(&step.object));
            match place {
                Some(place) => {
                    assert_eq!(Some(&world.objects[place]), step.before.as_ref(), "{}", step.description);
                    world.objects[place] = step.after.clone().unwrap();
                }
                None => world.objects.extend(step.after.clone()),
            }
        }
        world
    }

    /// Carries the plan out, and checks that every prefix holds KCP off and leads to the same end.
    #[track_caller]
    fn finish(&self, operation: Operation) -> Self {
        let plan = self.plan_to(operation);
        assert_eq!(plan.status, Status::Ready, "{plan:#?}");
        let end = self.after(&plan.steps);
        for done in 1..plan.steps.len() {
            let midway = self.after(&plan.steps[..done]);
            assert!(midway.annotation().is_some(), "after step {done}");
            let resumed = midway.after(&midway.plan_to(operation).steps);
            assert_eq!(
                (resumed.image(), resumed.dns(), resumed.annotation()),
                (end.image(), end.dns(), end.annotation()),
                "{done}"
            );
        }
        assert_eq!(end.plan_to(operation).steps, []);
        end
    }
}

fn tag(tag: &str) -> Value {
    json!({"imageTag": tag})
}

fn annotated(value: &str) -> Value {
    json!({"metadata": {"annotations": {SKIP_ANNOTATION: value}}})
}

#[test]
fn an_upgrade_and_its_rollback_hold_the_annotation_and_restore_it() {
    for (release, dns) in
        [("v1.14.0", Value::Null), ("v1.14.0", tag("v1.10.1")), ("v1.10.10", Value::Null), ("v1.7.0", tag("v1.10.1"))]
    {
        let upgraded = World::new(release, dns.clone()).to("v1.12.1").finish(Operation::Upgrade);
        assert_eq!((upgraded.dns(), upgraded.annotation()), (&tag("v1.12.1"), None));
        assert!(upgraded.objects.iter().any(|object| object.to_string().contains("imageTag: v1.12.1")));
        let back = upgraded.finish(Operation::Rollback);
        assert_eq!((back.image(), back.dns(), back.annotation()), (&json!(RUNNING), &dns, None));
    }
}

#[test]
fn the_declared_tag_and_repositories_are_the_target() {
    let world = World::new("v1.14.0", json!({"imageTag": "v1.11.3", "imageRepository": "mirror.example/dns/"}));
    assert!(first(&world.plan(), codes::DRIFT).message.contains("will install mirror.example/dns/coredns:v1.11.3"));
    assert_eq!(world.finish(Operation::Upgrade).image(), "mirror.example/dns/coredns:v1.11.3");

    let general =
        json!({"spec": {"kubeadmConfigSpec": {"clusterConfiguration": {"imageRepository": "mirror.example/k8s"}}}});
    let end = World::new("v1.14.0", Value::Null).with("KubeadmControlPlane", general).finish(Operation::Upgrade);
    assert_eq!((end.image(), end.dns()), (&json!("mirror.example/k8s/coredns:v1.10.1"), &Value::Null));

    let behind = World::new("v1.14.0", tag("v1.9.3")).plan();
    assert_eq!((behind.status, first(&behind, coredns::codes::DOWNGRADE).is_error()), (Status::Blocked, true));
}

#[test]
fn coredns_that_is_left_behind_is_reported_with_the_change_to_commit() {
    let plan = World::new("v1.14.0", Value::Null).plan();
    assert_eq!(
        (plan.status, &json!(plan.facts)["declaredTag"], &json!(plan.facts)["kubeadmVersion"]),
        (Status::UpToDate, &Value::Null, &json!("1.12.0"))
    );
    assert!(first(&plan, coredns::codes::BEHIND).details[0].ends_with("clusterConfiguration.dns.imageTag: v1.12.0"));
}

#[test]
fn an_admins_skip_annotation_is_honoured_and_never_touched() {
    let world = World::new("v1.14.0", tag("v1.11.3")).with("KubeadmControlPlane", annotated("false"));
    assert_eq!((world.plan().status, world.plan().steps.len()), (Status::Skipped, 0));
    let end = world.to("v1.12.1").finish(Operation::Upgrade);
    assert_eq!((end.dns(), end.annotation()), (&tag("v1.12.1"), Some("false")));
}

#[test]
fn a_run_with_no_flags_finishes_or_abandons_what_a_crash_left() {
    let start = World::new("v1.14.0", tag("v1.10.1"));
    let steps = start.clone().to("v1.12.1").plan().steps;
    for done in 1..steps.len() {
        let crashed = start.after(&steps[..done]);
        first(&crashed.plan(), codes::HELD);
        let end = crashed.after(&crashed.plan().steps);
        assert_eq!(end.annotation(), None);
        assert_eq!(
            *end.image(),
            format!("registry.k8s.io/coredns/coredns:{}", end.dns()["imageTag"].as_str().unwrap())
        );
    }
}

#[test]
fn an_image_that_kcp_would_not_compute_blocks_unless_the_annotation_stays() {
    let pinned = World::new("v1.14.0", Value::Null).to(&format!("v1.12.1@sha256:{}", "0".repeat(64)));
    let short_name = World::new("v1.14.0", Value::Null).running("coredns/coredns:1.10.1").to("1.12.1");
    for mut world in [pinned, short_name] {
        let plan = world.plan();
        assert_eq!(
            (plan.status, plan.steps.len(), first(&plan, codes::MISMATCH).is_error()),
            (Status::Blocked, 0, true)
        );
        world.keeps_annotation = true;
        assert_eq!(world.finish(Operation::Upgrade).annotation(), Some("true"));
    }
}

#[test]
fn the_repository_is_declared_where_kcp_would_compute_another() {
    let general =
        json!({"spec": {"kubeadmConfigSpec": {"clusterConfiguration": {"imageRepository": "registry.k8s.io"}}}});
    let dns_under = |release| {
        let world = World::new(release, Value::Null).with("KubeadmControlPlane", general.clone());
        world.running("mirror.example/coredns:v1.10.1").to("v1.11.3").finish(Operation::Upgrade).dns().clone()
    };
    assert_eq!(dns_under("v1.10.10"), tag("v1.11.3"));
    assert_eq!(dns_under("v1.11.0"), json!({"imageTag": "v1.11.3", "imageRepository": "mirror.example"}));
}

#[test]
fn the_plan_says_what_kcp_would_lose_and_whether_it_could_migrate() {
    let extras = json!({"metadata": {"labels": {"team": "dns"}}, "data": {"extra.hosts": "192.0.2.9 printer"}});
    let plan = World::new("v1.14.0", Value::Null).with("ConfigMap", extras).to("v1.12.1").plan();
    let losses = first(&plan, codes::OWN_UPGRADE).details.join("\n");
    assert!(["extra.hosts", "team", "comments"].iter().all(|loss| losses.contains(loss)), "{losses}");
    assert!(first(&plan, codes::MACHINES).message.contains("replaces no Machine"));

    let plan = World::new("v1.9.0", tag("v1.10.1")).to("v1.12.1").plan();
    assert_eq!(plan.status, Status::Ready);
    assert!(first(&plan, kcp_shared::coredns::codes::KCP_CANNOT_MIGRATE).message.contains("only up to 1.11.3"));
}

#[test]
fn the_tag_is_cleared_first_only_for_a_webhook_that_ignores_the_annotation() {
    let clears = |release, target| {
        let plan = World::new(release, tag("v1.10.1")).to(target).plan();
        plan.steps.iter().any(|step| step.description.starts_with("Clear dns.imageTag"))
    };
    assert_eq!(
        [clears("v1.8.4", "v1.12.1"), clears("v1.8.5", "v1.12.1"), clears("v1.8.4", "v1.11.3")],
        [true, false, false]
    );
}

#[test]
fn an_edit_that_replaces_machines_needs_force() {
    let mut world = World::new("v1.6.3", tag("v1.10.1")).to("v1.11.1");
    let plan = world.plan();
    assert_eq!((plan.status, all(&plan, rollout::codes::MACHINE_ROLLOUT).len()), (Status::Blocked, 3));
    assert!(first(&World { release: "v1.6", ..world.clone() }.plan(), codes::MACHINES).message.contains("may replace"));
    world.request.strict = false;
    assert_eq!(world.plan().status, Status::Ready);
}

#[test]
fn the_annotation_outlasts_a_failure_only_where_kcp_would_write() {
    let release_of = |world: World| world.plan().steps.pop().unwrap();
    assert!(release_of(World::new("v1.14.0", tag("v1.10.1")).to("v1.12.1")).always);

    let declared_ahead = World::new("v1.14.0", tag("v1.12.1"));
    let release = release_of(declared_ahead.clone());
    assert!(!release.always);
    let way_back = declared_ahead.plan().steps.into_iter().find_map(|mut step| step.on_failure.pop());
    assert_eq!(way_back.map(|step| (step.action, step.cluster)), Some((release.action, None)));
}

#[test]
fn a_cluster_class_or_a_gitops_tool_gets_the_change_to_make() {
    let labelled = |label: &str| json!({"metadata": {"labels": {label: "fleet"}}});
    let of_class = |dns| {
        World::new("v1.14.0", dns)
            .with("KubeadmControlPlane", labelled("topology.cluster.x-k8s.io/owned"))
            .to("v1.12.1")
    };
    let mut world = of_class(tag("v1.10.1"));
    let plan = world.plan();
    assert_eq!(plan.status, Status::Blocked);
    assert_eq!(
        first(&plan, codes::CLUSTER_CLASS).details,
        ["spec.kubeadmConfigSpec.clusterConfiguration.dns.imageTag: v1.12.1"]
    );
    world.keeps_annotation = true;
    assert_eq!(world.finish(Operation::Upgrade).dns(), &tag("v1.10.1"));
    assert_eq!(of_class(Value::Null).finish(Operation::Upgrade).dns(), &tag("v1.12.1"));

    let of_flux =
        World::new("v1.14.0", Value::Null).with("KubeadmControlPlane", labelled("kustomize.toolkit.fluxcd.io/name"));
    let plan = of_flux.to("v1.12.1").plan();
    assert!(first(&plan, coredns::codes::OWNED).fix.as_ref().unwrap().to_string().contains("Kustomization"));
    assert_eq!(plan.status, Status::Blocked);
}

#[test]
fn a_run_with_no_flags_keeps_the_repository_that_a_crash_left() {
    let mut start = World::new("v1.14.0", json!({"imageTag": "v1.10.1", "imageRepository": "old.example"}));
    start = start.running("old.example/coredns:v1.10.1");
    for target in ["v1.12.4", "v1.10.1"] {
        let mut asked = start.clone().to(target);
        asked.request.image_repository = Some("m.example/k8s".to_owned());
        let steps = asked.plan().steps;
        assert_eq!(*start.after(&steps).image(), format!("m.example/k8s/coredns:{target}"));
        for done in 1..steps.len() {
            let crashed = start.after(&steps[..done]);
            let end = crashed.after(&crashed.plan().steps);
            assert_eq!((end.image(), end.annotation()), (crashed.image(), None), "{target} after {done}");
            assert_eq!(end.plan().steps, []);
        }
    }
}

#[test]
fn a_rollback_keeps_a_later_edit_of_the_repository() {
    let upgraded = World::new("v1.14.0", tag("v1.10.1")).to("v1.12.1").finish(Operation::Upgrade);
    let edited = |repository: &str| {
        let configuration = json!({"clusterConfiguration": {"dns": {"imageRepository": repository}}});
        upgraded.clone().with("KubeadmControlPlane", json!({"spec": {"kubeadmConfigSpec": configuration}}))
    };
    let back = edited("registry.k8s.io/coredns").finish(Operation::Rollback);
    assert_eq!(back.dns(), &json!({"imageTag": "v1.10.1", "imageRepository": "registry.k8s.io/coredns"}));

    let mut elsewhere = edited("m.example");
    assert!(first(&elsewhere.plan_to(Operation::Rollback), codes::MISMATCH).is_error());
    elsewhere.keeps_annotation = true;
    assert_eq!(elsewhere.finish(Operation::Rollback).dns()["imageRepository"], "m.example");
}

#[test]
fn a_pending_rollout_is_not_blamed_on_dns() {
    let pending = |release| {
        let world =
            World::new("v1.6.3", tag("v1.10.1")).with("KubeadmControlPlane", json!({"spec": {"version": "v1.33.5"}}));
        World { release, ..world }.to("v1.11.1").plan()
    };
    let plan = pending("v1.6");
    assert!(first(&plan, codes::MACHINES).message.contains("may replace"));
    assert!(all(&plan, rollout::codes::MACHINE_ROLLOUT).is_empty());
    let plan = pending("v1.6.3");
    let details = &first(&plan, rollout::codes::MACHINE_ROLLOUT).details;
    assert!(details.len() == 1 && details[0].contains("dns.imageTag"), "{details:?}");
}

#[test]
fn releases_that_disagree_on_their_own_upgrade_are_told_apart() {
    let plan = World { release: "v1.10", ..World::new("v1.10.10", Value::Null) }.to("v1.13.1").plan();
    let finding = first(&plan, codes::OWN_UPGRADE);
    assert!(finding.message.ends_with("depends on the Cluster API release"));
    assert!(finding.details[0].starts_with("v1.10.0 to v1.10.7: fails"), "{finding:?}");
    assert!(finding.details[1].starts_with("v1.10.8 to v1.10: installs"), "{finding:?}");
}

#[test]
fn the_writes_to_the_kcp_are_spelt_out_for_its_source() {
    let actions = |world: World| {
        let lines = manual_steps::instructions(&world.plan().steps);
        Vec::from_iter(lines.iter().filter_map(|line| line.split_once(". ")?.1.split([' ', ':']).next())).join(" ")
    };
    let world = |release| World::new(release, tag("v1.10.1"));
    assert_eq!(actions(world("v1.14.0").to("v1.12.1")), "Add Apply Set Remove");
    assert_eq!(actions(world("v1.8.4").to("v1.12.1")), "Add Apply Remove Set Remove");
    assert_eq!(actions(World { keeps_annotation: true, ..world("v1.14.0").to("v1.12.1") }), "Add Apply Set");
    assert_eq!(actions(world("v1.14.0").with("KubeadmControlPlane", annotated("")).to("v1.12.1")), "Apply Set");
    assert_eq!(actions(world("v1.14.0")), "");
}

#[test]
fn a_kubectl_command_says_when_it_is_for_the_workload_cluster() {
    let world = World::new("v1.14.0", Value::Null).with("KubeadmControlPlane", annotated("held-by-kubectl-kcp"));
    let plan = world.with("Deployment", json!({"spec": {"paused": true}})).to("v1.12.1").plan();
    let fixes =
        Vec::from_iter(plan.findings.iter().filter_map(|finding| finding.fix.as_ref().map(ToString::to_string)))
            .join("\n");
    assert!(fixes.contains("kubectl --context WORKLOAD -n kube-system rollout resume"), "{fixes}");
    assert!(fixes.contains("kubectl -n fleet annotate"), "{fixes}");
}

#[test]
fn a_later_patch_of_cluster_api_is_unverified_once_coredns_changes() {
    let world = World::new("v1.14.99", Value::Null);
    assert!(all(&world.plan(), kcp_shared::coredns::codes::KCP_UNVERIFIED).is_empty());
    let plan = world.to("v1.12.1").plan();
    assert!(plan.status == Status::Ready && !first(&plan, kcp_shared::coredns::codes::KCP_UNVERIFIED).is_error());
}
