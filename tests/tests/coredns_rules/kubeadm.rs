//! What a plan says about kubeadm's releases, known and not.

use kcp_shared::{
    coredns::CorednsRequest,
    kubernetes::Snapshot,
    plan::{Plan, Status},
    post_upgrade,
    upstream::Upstream,
    yaml,
};

use crate::world::{World, find, finding, request, to};

const UNVERIFIED: &str = "coredns-kubeadm-unverified";
const CANNOT_MIGRATE: &str = "coredns-kubeadm-cannot-migrate";

fn running(kubernetes: &str, coredns: &str) -> World {
    World::new(kubernetes, &format!("registry.k8s.io/coredns/coredns:v{coredns}"))
}

#[test]
fn a_stock_cluster_of_a_late_1_30_patch_has_no_finding() {
    let plan = World(yaml::objects(include_str!("stock-1.30.14.yaml")).unwrap()).plan(&request());
    assert_eq!((plan.status, plan.findings), (Status::UpToDate, Vec::new()));
}

#[test]
fn a_later_patch_or_a_pre_release_is_warned_of_and_never_said_to_fail() {
    let beyond = Upstream::Kubernetes.newest().next_minor().to_string();
    for (kubernetes, coredns) in
        [("1.29.99", "1.11.1"), ("1.34.99", "1.12.1"), ("1.34.0-rc.1", "1.12.1"), (&beyond, "1.14.6")]
    {
        let plan = running(kubernetes, coredns).plan(&request());
        assert!(finding(&plan, UNVERIFIED).message.contains("may ship another CoreDNS"), "{kubernetes}");
        assert_eq!(plan.status, Status::UpToDate);

        let plan = running(kubernetes, coredns).plan(&to("v1.15.0"));
        assert!(finding(&plan, UNVERIFIED).message.contains("can migrate from CoreDNS 1.15.0"), "{kubernetes}");
        assert_eq!((plan.status, find(&plan, CANNOT_MIGRATE)), (Status::Ready, None));
    }
    finding(&running("1.34.3", "1.12.1").plan(&to("v1.15.0")), CANNOT_MIGRATE);
    let ahead = CorednsRequest { kubernetes: Some("1.35.99".parse().unwrap()), ..request() };
    let plan = running("1.34.3", "1.12.1").plan(&ahead);
    assert!(plan.summary.ends_with("(from what kubeadm 1.35.99 most likely ships)"), "{}", plan.summary);
    finding(&plan, UNVERIFIED);
}

#[test]
fn a_later_patch_goes_unmentioned_where_nothing_depends_on_it() {
    assert_eq!(find(&running("1.34.99", "1.11.3").plan(&to("v1.12.0")), UNVERIFIED), None);
    let mut pinned = running("1.34.99", "1.12.0");
    pinned.set_dns("imageTag: v1.12.0");
    assert_eq!(find(&pinned.plan(&request()), UNVERIFIED), None);
}

#[test]
fn no_kubeadm_migrates_from_a_release_that_its_library_skipped() {
    let plan = running("1.37.1", "1.14.2").plan(&to("v1.14.5"));
    assert!(finding(&plan, CANNOT_MIGRATE).message.ends_with("no kubeadm knows that release"));
}

#[test]
fn post_upgrade_migrations_are_unverified_on_a_later_patch() {
    let plan_on = |kubernetes| -> Plan {
        post_upgrade::plan(
            &Snapshot::of_files(running(kubernetes, "1.12.1").0),
            &post_upgrade::RepairRequest::default(),
        )
        .erased()
    };
    assert!(finding(&plan_on("1.34.99"), "post-upgrade-unverified").message.contains("the newest known patch"));
    assert_eq!(find(&plan_on("1.34.3"), "post-upgrade-unverified"), None);
}
